// The rules of failover, one at a time. The simulation runs them together.

#include "node/failover/election.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "node/failover/in_sync_list.h"
#include "replication/format/history.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The primary of epoch 3 is gone, and was durable.
class ElectionTest : public testing::Test {
 protected:
  static constexpr uint64_t kOrigin = 77;

  ElectionTest() {
    roster_.members.reserve(8);  // So that references last.
    v1::Election& last = *roster_.epoch.add_elections();
    last.set_epoch_number(3);
    last.set_winner("old");
    roster_.epoch.set_origin(kOrigin);
    v1::EpochMember& old = *roster_.epoch.add_members();
    old.set_address("old");
    old.set_durable(true);
  }

  Roster::Member& Live(const std::string& address, uint64_t sequence, uint64_t epoch = 3) {
    Roster::Member& member = roster_.members.emplace_back();
    member.lease = static_cast<int64_t>(roster_.members.size());
    member.registration.set_peer_host(address);
    member.registration.mutable_member()->set_host(address);
    member.registration.mutable_member()->set_address(address);
    member.registration.mutable_member()->set_priority(100);
    v1::Ballot& ballot = *member.registration.mutable_ballot();
    ballot.set_after_epoch(roster_.epoch_number());
    ballot.mutable_received()->set_epoch_number(epoch);
    ballot.mutable_received()->set_sequence(sequence);
    ballot.set_newest_epoch(epoch);
    ballot.set_origin(kOrigin);
    ballot.set_was_live(true);
    return member;
  }

  Roster::Member& Restarted(const std::string& address, uint64_t sequence) {
    Roster::Member& member = Live(address, sequence);
    member.registration.mutable_ballot()->set_was_live(false);
    return member;
  }

  // The winner, or why there is none.
  std::string Outcome(bool waited = false) const {
    const Verdict verdict = Decide(roster_, waited);
    return verdict.winner == nullptr ? verdict.reason : verdict.winner->address();
  }

  Roster roster_;
};

TEST_F(ElectionTest, LaterEpochCountsBeforeLongerLogAndThatBeforePriority) {
  Live("a", 90, 2);
  Live("b", 50).registration.mutable_member()->set_priority(1);
  Live("c", 51);
  EXPECT_EQ(Outcome(), "c");
  Live("d", 51).registration.mutable_member()->set_priority(99);
  EXPECT_EQ(Outcome(), "d");
}

TEST_F(ElectionTest, PriorityZeroTroubleAndAnotherClustersDataNeverWin) {
  Live("a", 90).registration.mutable_member()->set_priority(0);
  Live("b", 90).registration.mutable_ballot()->set_trouble("has a full disk");
  Live("c", 90, 8).registration.mutable_ballot()->set_origin(kOrigin + 1);
  EXPECT_THAT(Outcome(true), AllOf(HasSubstr("a has replica-priority 0"),
                                   HasSubstr("b has a full disk"), HasSubstr("c holds another")));
  Live("d", 1);
  EXPECT_EQ(Outcome(), "d");
  EXPECT_EQ(Decide(roster_, false).epoch_number, 9);
}

TEST_F(ElectionTest, FullDiskLosesATieButLeavesNoClusterWithoutAPrimary) {
  Live("old", 50).registration.set_disk_full(true);
  EXPECT_EQ(Outcome(), "old");
  Live("b", 50).registration.mutable_member()->set_priority(200);
  EXPECT_EQ(Outcome(), "b");
}

TEST_F(ElectionTest, BallotOfAnEarlierElectionIsWaitedForUnlessItsNodeIsLoading) {
  Live("a", 5);
  Roster::Member& late = Live("b", 9);
  late.registration.mutable_ballot()->set_after_epoch(2);
  EXPECT_EQ(Outcome(true), "waiting for b to publish a position");
  late.registration.set_loading(true);
  EXPECT_EQ(Outcome(), "a");
}

TEST_F(ElectionTest, RestartedNodesWaitAWhileForTheAbsentAndAlwaysForTheLoading) {
  Restarted("a", 5);
  EXPECT_THAT(Outcome(), HasSubstr("waiting for old to return"));
  EXPECT_EQ(Outcome(true), "a");
  Roster::Member& old = Restarted("old", 0);
  old.registration.clear_ballot();
  old.registration.set_loading(true);
  EXPECT_EQ(Outcome(true), "waiting for old to finish loading");
}

TEST_F(ElectionTest, EmptyNodeWinsOverAnAbsentDiskOnlyByForce) {
  Roster::Member& empty = Restarted("a", 0);
  EXPECT_THAT(Outcome(true), HasSubstr("a is empty, and may not win over the data of old"));
  empty.registration.set_wish(v1::WISH_FORCE);
  EXPECT_EQ(Outcome(), "a");
}

TEST_F(ElectionTest, EmptyNodeDoesNotWinOverOneThatFailedToReadItsFiles) {
  Restarted("a", 0);
  Roster::Member& old = Restarted("old", 0);
  old.registration.set_durable(true);
  old.registration.set_loading(true);
  old.registration.mutable_ballot()->set_trouble("has a full disk");
  EXPECT_THAT(Outcome(true), HasSubstr("may not win over the data of old"));
}

TEST_F(ElectionTest, ReplicaOfAnEmptyClusterWinsUnlessACandidateHasData) {
  Restarted("a", 0);
  Live("b", 0);
  EXPECT_EQ(Outcome(), "a");
  Live("c", 4).registration.mutable_member()->set_priority(0);
  EXPECT_THAT(Outcome(true), HasSubstr("may not win over the data of c"));
}

TEST_F(ElectionTest, DiskOfAnEarlierEpochIsWaitedForOnlyByAnEmptyNode) {
  v1::Election election;
  election.set_epoch_number(4);
  roster_ = ValueOf(Roster::Parse({roster_.Appoint(Live("a", 5), election, kOrigin, {}).puts}, {}));
  Roster::Member& restarted = Restarted("a", 5);
  EXPECT_EQ(Outcome(), "a");
  restarted.registration.mutable_ballot()->clear_received();
  EXPECT_THAT(Outcome(true), HasSubstr("may not win over the data of old"));
}

class InSyncElectionTest : public ElectionTest {
 protected:
  InSyncElectionTest() { AddToList("old"); }

  uint64_t AddToList(const std::string& address) {
    v1::InSyncNode& listed = *roster_.epoch.add_in_sync();
    listed.set_address(address);
    listed.set_copy_id(roster_.epoch.in_sync_size());
    return listed.copy_id();
  }

  Roster::Member& Listed(Roster::Member& member) {
    member.registration.mutable_ballot()->add_copy_ids(AddToList(member.address()));
    return member;
  }
};

TEST_F(InSyncElectionTest, UnlistedNodesWaitForAListedOneForEverUnlessForced) {
  Roster::Member& behind = Live("a", 5);
  EXPECT_THAT(Outcome(true), AllOf(HasSubstr("waiting for old"), HasSubstr("promote --force")));
  EXPECT_THAT(Decide(roster_, true).awaited, testing::ElementsAre("old"));
  behind.registration.set_wish(v1::WISH_FORCE);
  EXPECT_EQ(Outcome(), "a");
}

TEST_F(InSyncElectionTest, ListedNodeWinsWithoutWaitingForAnUnlistedOne) {
  Live("a", 90, 2).registration.mutable_ballot()->mutable_received()->set_epoch_id(2);
  Live("b", 50).registration.clear_ballot();
  Listed(Live("c", 40));
  EXPECT_EQ(Outcome(), "c");
}

TEST_F(InSyncElectionTest, UnlistedNodeWinsOnlyWithAllThatAListedOneHas) {
  Listed(Live("a", 50)).registration.mutable_member()->set_priority(0);
  Roster::Member& unlisted = Live("b", 49);
  EXPECT_THAT(Outcome(true), HasSubstr("waiting for old"));
  unlisted.registration.mutable_ballot()->mutable_received()->set_sequence(50);
  EXPECT_EQ(Outcome(), "b");
}

TEST_F(InSyncElectionTest, LongestLogWinsOnceEveryListedNodeIsBackAndNoneCanVouch) {
  AddToList("a");
  Restarted("a", 7);
  Live("b", 9);
  EXPECT_THAT(Outcome(true), HasSubstr("waiting for old"));
  Restarted("old", 8);
  EXPECT_EQ(Outcome(), "b");
  EXPECT_EQ(Decide(roster_, false).cause, v1::ELECTION_CAUSE_LONGEST_LOG);
}

TEST_F(InSyncElectionTest, ListedNodeWinsAtANewAddress) {
  Restarted("moved", 5).registration.mutable_ballot()->add_copy_ids(1);
  EXPECT_EQ(Outcome(), "moved");
}

TEST_F(InSyncElectionTest, ShorterLogWinsOnlyByForceIfTheLongestCannot) {
  Restarted("old", 7);
  Roster::Member& shorter = Live("a", 8);
  Live("b", 9).registration.mutable_member()->set_priority(0);
  EXPECT_THAT(Outcome(true), AllOf(HasSubstr("a has less history than b"), HasSubstr("--force")));
  shorter.registration.mutable_ballot()->mutable_received()->set_sequence(9);
  EXPECT_EQ(Outcome(), "a");
  shorter.registration.mutable_ballot()->mutable_received()->set_sequence(8);
  shorter.registration.set_wish(v1::WISH_FORCE);
  EXPECT_EQ(Outcome(), "a");
}

TEST_F(InSyncElectionTest, RestartedListedNodeWaitsAWhileForTheLastPrimary) {
  Roster::Member& listed = Listed(Restarted("a", 5));
  EXPECT_EQ(Outcome(), "a");  // It has only lost its lease.
  listed.registration.mutable_ballot()->add_copy_ids(99);
  EXPECT_THAT(Outcome(), HasSubstr("waiting for old to return, for up to election-wait"));
  EXPECT_EQ(Outcome(true), "a");
}

TEST_F(ElectionTest, ReplicaBindsThePrimaryWhileItsAdditionMayYetBeCommitted) {
  constexpr uint64_t kReplicaId = 7;
  ManualClock clock;
  MemoryNode primary(clock, kPrimary);
  InSyncSet& in_sync = primary->in_sync();
  in_sync.Configure(absl::Seconds(1), 0);
  roster_.primary_lease = Live("primary", 0).lease;
  Live("replica", 0).registration.set_node_id(kReplicaId);
  roster_.epoch.add_in_sync()->set_address("primary");
  roster_.epoch.set_in_sync_version(1);
  v1::Receipt receipt;
  receipt.set_copy_id(kReplicaId);
  in_sync.OnReceipt(kReplicaId, receipt, clock.Monotonic());
  InSyncList list(primary->journal());
  ASSERT_THAT(list.Update(roster_), testing::Optional(testing::SizeIs(2)));

  primary.Run({"SET", "key", "value"});
  for (int review = 0; review < 5; ++review) {
    clock.Advance(absl::Seconds(1));
    EXPECT_TRUE(list.Update(roster_).has_value());
  }
  EXPECT_FALSE(in_sync.Allows(1));

  roster_.epoch.set_in_sync_version(2);
  EXPECT_FALSE(list.Update(roster_).has_value());
  EXPECT_TRUE(in_sync.Allows(1));
}

// Each pair is an epoch's id and where it begins.
v1::History HistoryOfEpochs(const std::vector<std::pair<uint64_t, uint64_t>>& epochs) {
  v1::History history;
  for (const auto& [id, start] : epochs) {
    v1::Epoch& epoch = *history.add_epochs();
    epoch.set_id(id);
    epoch.set_start_sequence(start);
  }
  return history;
}

TEST(SharedRecordsTest, EndWhereTheFirstOfTwoHistoriesBranches) {
  const v1::History history = HistoryOfEpochs({{1, 0}, {2, 10}, {3, 30}});
  EXPECT_EQ(SharedRecords(history, history), UINT64_MAX);
  EXPECT_EQ(SharedRecords(history, HistoryOfEpochs({{1, 0}})), 10);
  EXPECT_EQ(SharedRecords(history, HistoryOfEpochs({{1, 0}, {2, 10}, {4, 20}})), 20);
  EXPECT_EQ(SharedRecords(history, HistoryOfEpochs({{1, 0}, {2, 10}, {4, 40}})), 30);
  EXPECT_EQ(SharedRecords(history, HistoryOfEpochs({{5, 0}})), 0);
  EXPECT_EQ(SharedRecords(history, {}), 0);
}

}  // namespace
}  // namespace lapse
