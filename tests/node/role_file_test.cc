// Without etcd, a restart never undoes a change of role that the node was told of.

#include "node/core/role_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "replication/tools/backup.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

class RoleFileTest : public testing::Test {
 protected:
  absl::Status Follow(const std::string& host) {
    return node_->roles().Change(PrimaryAddress{host, 7379, 6379});
  }

  // The host that it then follows, or "primary".
  std::string RoleAfterRestart(MemoryNode::Role setting, const Words& flags = {}) {
    EXPECT_OK(node_.Restart(setting, flags));
    const std::optional<PrimaryAddress> primary = node_->options().primary;
    EXPECT_EQ(node_->is_replica(), primary.has_value());
    return primary ? primary->host : "primary";
  }

  ManualClock clock_;
  MemoryNode node_{clock_, kPrimary};
};

TEST_F(RoleFileTest, DemotionOutlastsAPowerCutAndEveryLaterRestart) {
  ASSERT_OK(Follow("new"));
  node_.disk().LosePower();
  EXPECT_EQ(RoleAfterRestart(kPrimary), "new");
  EXPECT_EQ(RoleAfterRestart(kPrimary), "new");
  EXPECT_THAT(node_.Run({"SET", "key", "value"}), testing::StartsWith("-READONLY"));
  ASSERT_OK(node_->roles().Change(std::nullopt));
  node_.disk().LosePower();
  EXPECT_EQ(RoleAfterRestart(kPrimary), "primary");
}

TEST_F(RoleFileTest, PromotionOutlastsAPowerCut) {
  ASSERT_OK(node_.Restart(kReplica, {}));
  ASSERT_OK(node_->roles().Change(std::nullopt));
  node_.disk().LosePower();
  EXPECT_EQ(RoleAfterRestart(kReplica), "primary");
  EXPECT_EQ(node_.Run({"SET", "key", "value"}), "+OK");
}

TEST_F(RoleFileTest, ChangedSettingWinsAndTheOldSettingDoesNotBringTheRoleBack) {
  ASSERT_OK(Follow("new"));
  EXPECT_EQ(RoleAfterRestart(kPrimary, {"--replicaof", "other", "6379"}), "other");
  EXPECT_EQ(RoleAfterRestart(kPrimary), "primary");
}

TEST_F(RoleFileTest, RoleOutlastsAChangeOfAppendOnlyOrOfADurableNodesPort) {
  ASSERT_OK(Follow("new"));
  EXPECT_EQ(RoleAfterRestart(kPrimary, {"--appendonly", "no"}), "new");
  EXPECT_EQ(RoleAfterRestart(kPrimary), "new");
  EXPECT_EQ(RoleAfterRestart(kPrimary, {"--port", "7000"}), "new");
}

TEST_F(RoleFileTest, NodesThatShareADirKeepTheirOwnRoles) {
  const Words first = {"--appendonly", "no", "--port", "7001"};
  const Words second = {"--appendonly", "no", "--port", "7002"};
  ASSERT_OK(Follow("durable"));
  EXPECT_EQ(RoleAfterRestart(kPrimary, first), "primary");
  ASSERT_OK(Follow("first"));
  EXPECT_EQ(RoleAfterRestart(kPrimary, second), "primary");
  ASSERT_OK(Follow("second"));
  EXPECT_EQ(RoleAfterRestart(kPrimary, first), "first");
  EXPECT_EQ(RoleAfterRestart(kPrimary, second), "second");
  EXPECT_EQ(RoleAfterRestart(kPrimary), "durable");
}

TEST_F(RoleFileTest, EtcdEndsARoleThatWasSetByHand) {
  ASSERT_OK(Follow("new"));
  EXPECT_EQ(
      RoleAfterRestart(kPrimary, {"--etcd-endpoints", "http://etcd:2379", "--cluster-name", "a"}),
      "");
  EXPECT_EQ(RoleAfterRestart(kPrimary), "primary");
}

TEST_F(RoleFileTest, BackupCarriesNoRole) {
  node_.Run({"SET", "key", "value"});
  ASSERT_OK(Follow("new"));
  MemoryDisk copy;
  ASSERT_OK(BackUp(node_.disk(), copy).status());
  node_.disk().Restore(copy.image());
  EXPECT_EQ(RoleAfterRestart(kPrimary), "primary");
  EXPECT_EQ(node_.Run({"GET", "key"}), "value");
}

TEST_F(RoleFileTest, AnswerSaysWhatARestartDoesWhereverTheDiskFails) {
  ASSERT_OK(node_.Restart(kReplica, {}));
  size_t changes = 0;
  for (bool promoted = false; !promoted; ++changes) {
    node_.disk().FailAfter(changes);
    promoted = node_->roles().Change(std::nullopt).ok();
    EXPECT_EQ(node_->is_replica(), !promoted);
    node_.disk().Mend();
    if (!promoted) node_.Maintain();
    node_.disk().LosePower();
    ASSERT_EQ(RoleAfterRestart(kReplica), promoted ? "primary" : "primary.invalid") << changes;
  }
  EXPECT_GT(changes, 5);
}

TEST_F(RoleFileTest, DamagedFileStopsTheStartAndIsNamed) {
  ASSERT_OK(Follow("new"));
  MemoryDisk::Image image = node_.disk().image();
  image.at("role.lapse").pop_back();
  node_.disk().Restore(image);
  EXPECT_THAT(node_.Restart(), IsError(absl::StatusCode::kDataLoss, "role.lapse is damaged"));
}

}  // namespace
}  // namespace lapse
