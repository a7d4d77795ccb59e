#include "node/failover/etcd_version.h"

#include <gtest/gtest.h>

#include <string>

namespace lapse {
namespace {

TEST(EtcdVersionTest, AReleaseThatRevokesRenewedLeasesIsNamed) {
  for (const std::string version : {"3.3.27", "3.4.9", "3.4.30", "3.5.0-rc.1", "3.5.2", "3.5.12"}) {
    EXPECT_TRUE(WarningAboutEtcd(version).starts_with("etcd " + version + " may")) << version;
  }
}

TEST(EtcdVersionTest, OtherVersionsGetNoWarning) {
  for (const char* version : {"3.4.31", "3.4.100", "3.5.13", "3.6.0", "3.10.1", "4.0.0-alpha.0", "",
                              "3.4", "3.4.x", "unknown"}) {
    EXPECT_EQ(WarningAboutEtcd(version), "") << version;
  }
}

}  // namespace
}  // namespace lapse
