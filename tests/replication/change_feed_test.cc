// What a watcher is told, and when it is told that it has missed something.

#include "replication/stream/change_feed.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using absl::Milliseconds;
using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

class Watcher {
 public:
  Watcher(MemoryNode& node, const std::string& prefix, const v1::Position& after = {},
          uint32_t database = 0) {
    v1::WatchRequest request;
    request.set_prefix(prefix);
    request.set_database(database);
    *request.mutable_after() = after;
    feed_ = std::make_unique<ChangeFeed>(node->journal(), node->applier(), request);
    v1::WatchResponse response;
    status = feed_->Begin(response);
  }

  // Each event so far as its kind and key, such as "EXPIRED a".
  std::vector<std::string> Drain() {
    std::vector<std::string> lines;
    events.clear();
    for (bool behind = true; behind && status.ok();) {
      v1::WatchResponse response;
      const absl::StatusOr<bool> next = feed_->Next(response);
      status = next.status();
      if (!next.ok()) break;
      behind = *next;
      largest_response = std::max(largest_response, response.ByteSizeLong());
      for (const v1::Event& event : response.events()) {
        events.push_back(event);
        const std::string kind = v1::EventKind_Name(event.kind());
        lines.push_back(kind.substr(sizeof("EVENT_KIND")) + " " + event.key().substr(0, 20));
      }
    }
    return lines;
  }

  absl::Status status;
  std::vector<v1::Event> events;
  size_t largest_response = 0;

 private:
  std::unique_ptr<ChangeFeed> feed_;
};

class ChangeFeedTest : public testing::Test {
 protected:
  v1::Position PrimaryPosition() { return primary_->Header().position(); }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};
};

TEST_F(ChangeFeedTest, TellsOfEachChangeUnderThePrefixFromNowOn) {
  primary_.Run({"SET", "a:old", "v"});
  Watcher watcher(primary_, "a:");
  primary_.Run({"SET", "a:1", "v", "PX", "100"});
  primary_.Run({"SET", "b:1", "v"});
  primary_.Run({"RPUSH", "a:list", "x", "y"});
  primary_.Run({"PEXPIRE", "a:list", "900"});
  primary_.Run({"RENAME", "a:old", "b:new"});
  const int64_t deadline_ms = clock_.UnixMillis() + 100;
  clock_.Advance(Milliseconds(101));
  primary_.ExpireDueKeys();
  primary_.Run({"FLUSHDB"});
  EXPECT_THAT(watcher.Drain(),
              ElementsAre("WRITTEN a:1", "WRITTEN a:list", "DEADLINE_CHANGED a:list",
                          "DELETED a:old", "EXPIRED a:1", "FLUSHED "));
  EXPECT_EQ(watcher.events.at(0).deadline_unix_ms(), deadline_ms);
  EXPECT_EQ(watcher.events.at(4).deadline_unix_ms(), deadline_ms);
  EXPECT_THAT(watcher.Drain(), IsEmpty());
  EXPECT_OK(watcher.status);
}

TEST_F(ChangeFeedTest, TellsOfARenameByNameAsOfOneByValue) {
  primary_.Run({"SET", "a", std::string(10'000, 'v'), "PX", "100"});
  Watcher watcher(primary_, "");
  primary_.Run({"RENAME", "a", "b"});
  primary_.Run({"COPY", "b", "c", "DB", "1"});
  EXPECT_THAT(watcher.Drain(), ElementsAre("WRITTEN b", "DELETED a"));
  EXPECT_EQ(watcher.events.at(0).deadline_unix_ms(), clock_.UnixMillis() + 100);
}

TEST_F(ChangeFeedTest, KeepsToItsDatabase) {
  Watcher watcher(primary_, "", {}, 3);
  primary_.Run({"SET", "k", "v"});
  primary_.Run({"MOVE", "k", "3"});
  primary_.Run({"FLUSHDB"});
  primary_.Run({"FLUSHALL"});
  EXPECT_THAT(watcher.Drain(), ElementsAre("WRITTEN k", "FLUSHED "));
}

TEST_F(ChangeFeedTest, TellsAnEvictionFromADeletion) {
  Watcher watcher(primary_, "victim");
  primary_.Run({"SET", "victim", std::string(3 << 20, 'v'), "EX", "100"});
  primary_.Run({"CONFIG", "SET", "maxmemory-policy", "volatile-lru", "maxmemory", "2mb"});
  primary_.Run({"SET", "other", "v"});
  EXPECT_THAT(watcher.Drain(), ElementsAre("WRITTEN victim", "EVICTED victim"));
}

TEST_F(ChangeFeedTest, ResumesAfterAnyEventEvenAcrossARestart) {
  const v1::Position start = PrimaryPosition();
  primary_.Run({"MSET", "a", "1", "b", "2", "c", "3"});
  ASSERT_OK(primary_.Restart());
  primary_.Run({"DEL", "a"});
  Watcher whole(primary_, "", start);
  const std::vector<std::string> all = whole.Drain();
  ASSERT_THAT(all, ElementsAre("WRITTEN a", "WRITTEN b", "WRITTEN c", "DELETED a"));
  auto rest = all.begin();
  for (const v1::Event& event : whole.events) {
    EXPECT_EQ(Watcher(primary_, "", event.position()).Drain(), std::vector(++rest, all.end()));
  }
}

TEST_F(ChangeFeedTest, AResponseStaysSmallWhateverTheKeysAndValues) {
  Watcher watcher(primary_, "");
  primary_.Run({"SET", "value", std::string(8 << 20, 'v')});
  primary_.Run({"SET", std::string(1 << 20, 'k'), "v"});
  for (int i = 0; i < 5000; ++i) primary_.Run({"SET", absl::StrCat("key:", i), "v"});
  ASSERT_EQ(watcher.Drain().size(), 5002);
  EXPECT_TRUE(watcher.events[1].key_truncated());
  EXPECT_EQ(watcher.events[1].key().size(), 64 << 10);
  EXPECT_LT(watcher.largest_response, 140 << 10);
}

TEST_F(ChangeFeedTest, AWatcherThatFallsOutOfTheLogIsToldSoAndHoldsNothingBack) {
  ASSERT_OK(primary_.Restart(kPrimary, {"--appendonly", "no", "--repl-backlog-size", "1mb"}));
  Watcher slow(primary_, "");
  const v1::Position start = PrimaryPosition();
  for (int i = 0; i < 300; ++i) {
    primary_.Run({"SET", "k", std::string(100'000, 'v')});
    primary_.Maintain();
  }
  slow.Drain();
  EXPECT_THAT(slow.status, IsError(StatusCode::kOutOfRange, "TRIMMED"));
  EXPECT_THAT(Watcher(primary_, "", start).status,
              IsError(StatusCode::kOutOfRange, "repl-backlog-size"));
}

TEST_F(ChangeFeedTest, RefusesAPositionOutsideItsHistoryAndAnOverlongPrefix) {
  v1::Position ahead = PrimaryPosition();
  ahead.set_sequence(99);
  EXPECT_THAT(Watcher(primary_, "", ahead).status, IsError(StatusCode::kDataLoss, "LOST"));
  v1::Position foreign = PrimaryPosition();
  foreign.set_epoch_id(foreign.epoch_id() + 1);
  EXPECT_THAT(Watcher(primary_, "", foreign).status, IsError(StatusCode::kDataLoss, "LOST"));
  EXPECT_THAT(Watcher(primary_, std::string(70'000, 'k')).status,
              IsError(StatusCode::kInvalidArgument, "64 KiB"));
}

TEST_F(ChangeFeedTest, AReplicaTellsOfWhatItHasAppliedAndNoMore) {
  MemoryNode replica(clock_, kReplica);
  MemoryLink link(primary_, replica);
  EXPECT_THAT(Watcher(replica, "").status, IsError(StatusCode::kUnavailable, "LOADING"));
  ASSERT_OK(link.CatchUp());
  Watcher watcher(replica, "");
  primary_.Run({"SET", "k", "v"});
  ASSERT_OK(link.Transfer());
  EXPECT_THAT(watcher.Drain(), IsEmpty());
  EXPECT_THAT(Watcher(replica, "", PrimaryPosition()).status,
              IsError(StatusCode::kUnavailable, "BEHIND"));
  replica.Apply();
  EXPECT_THAT(watcher.Drain(), ElementsAre("WRITTEN k"));
}

}  // namespace
}  // namespace lapse
