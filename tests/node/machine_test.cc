// What a node learns of its container, and the limit that it derives.
#include "node/config/machine.h"

#include <filesystem>
#include <fstream>
#include <string>

#include "client/lab/os/temp_dir.h"

#include "node/config/options.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

class CgroupTest : public testing::Test {
 protected:
  void Write(const std::string& path, const std::string& text) {
    const std::filesystem::path whole = root_ + path;
    std::filesystem::create_directories(whole.parent_path());
    std::ofstream(whole) << text << "\n";
  }

  const lab::TempDir dir_ = ValueOf(lab::TempDir::Create());
  const std::string root_ = dir_.path();
};

TEST_F(CgroupTest, Version2GivesTheTightestLimitsOnThePath) {
  Write("/proc/self/mountinfo", "46 36 0:42 / /my\\040cgroups rw shared:4 - cgroup2 cgroup2 rw");
  Write("/proc/self/cgroup", "0::/pods/pod:1/node");
  Write("/my cgroups/pods/pod:1/node/memory.max", "max");
  Write("/my cgroups/pods/pod:1/node/cpu.max", "max 100000");
  Write("/my cgroups/other/memory.max", "1");
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, std::nullopt);
  EXPECT_EQ(ReadCgroupLimits(root_).cores, std::nullopt);

  Write("/my cgroups/pods/memory.max", "3000");
  Write("/my cgroups/pods/pod:1/cpu.max", "150000 100000");
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, 3000);
  EXPECT_EQ(ReadCgroupLimits(root_).cores, 2);

  Write("/my cgroups/pods/pod:1/memory.high", "2000");
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, 2000);
}

TEST_F(CgroupTest, Version1IsReadWhereAContainerMountsOnlyItsOwn) {
  Write("/proc/self/mountinfo",
        "37 36 0:33 /docker/a /cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "40 36 0:36 /docker/a /memory ro - cgroup cgroup rw,memory\n"
        "41 36 0:36 /docker/b /other ro - cgroup cgroup rw,memory");
  Write("/proc/self/cgroup", "4:memory:/docker/a\n1:cpu,cpuacct:/docker/a\n0::/");
  Write("/other/memory.limit_in_bytes", "1");
  Write("/memory/memory.limit_in_bytes", "5000");
  Write("/cpu/cpu.cfs_quota_us", "-1");
  Write("/cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, 5000);
  EXPECT_EQ(ReadCgroupLimits(root_).cores, std::nullopt);

  Write("/memory/memory.stat", "cache 1\nhierarchical_memory_limit 4000");
  Write("/cpu/cpu.cfs_quota_us", "25000");
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, 4000);
  EXPECT_EQ(ReadCgroupLimits(root_).cores, 1);
}

TEST(DerivedLimitTest, ItLeavesRoomAndIsNeverNoLimit) {
  Options options;
  options.machine_memory_bytes = 248 << 20;
  EXPECT_EQ(options.max_memory_bytes(), 120 << 20);
  options.machine_memory_bytes = 32 << 20;
  EXPECT_EQ(options.max_memory_bytes(), 4 << 20);
  options.given_max_memory_bytes = 0;
  EXPECT_EQ(options.max_memory_bytes(), 0);
}

}  // namespace
}  // namespace lapse
