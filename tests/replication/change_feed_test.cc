// What a watcher is told, and when it is told that it has missed something.

#include "replication/stream/change_feed.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/random.h"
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

constexpr ChangeFeed::Limits kFeedLimits{
    .watch_bytes = 16 << 20, .overhead_bytes = 1024, .event_bytes = 1 << 20};

class Watcher : public ChangeFeed::Watch {
 public:
  Watcher(ChangeFeed& feed, const std::string& wanted_prefix, const v1::Position& after = {},
          uint32_t wanted_database = 0)
      : feed_(feed) {
    v1::WatchRequest request;
    request.set_prefix(wanted_prefix);
    request.set_database(wanted_database);
    *request.mutable_after() = after;
    status = feed.Add(*this, request, unread_.emplace());
    added_ = status.ok();
  }
  ~Watcher() {
    if (added_) feed_.Remove(*this);
  }

  // What a node's thread does in one step. False if it would rest.
  static bool Step(ChangeFeed& feed) {
    feed.Read();
    const std::vector<Watch*> ready = feed.TakeReady();
    for (Watch* watch : ready) {
      Watcher& watcher = *static_cast<Watcher*>(watch);
      absl::StatusOr<std::string> response = feed.TakeResponse(watcher);
      watcher.status = response.status();
      if (response.ok()) watcher.unread_ = *std::move(response);
    }
    return feed.behind() || !ready.empty();
  }

  // Reads the response that has been sent, if there is one.
  bool Receive() {
    if (!added_ || !unread_) return false;
    v1::WatchResponse response;
    EXPECT_TRUE(response.ParseFromString(*unread_));
    largest_response = std::max(largest_response, unread_->size());
    events.insert(events.end(), response.events().begin(), response.events().end());
    position = response.header().position();
    unread_.reset();
    feed_.OnSent(*this);
    return true;
  }

  // Each further event as its kind and key, such as "EXPIRED a".
  std::vector<std::string> Drain() {
    events.clear();
    for (bool busy = true; busy;) {
      busy = Step(feed_);
      busy = Receive() || busy;
    }
    std::vector<std::string> lines;
    for (const v1::Event& event : events) {
      const std::string kind = v1::EventKind_Name(event.kind());
      lines.push_back(kind.substr(sizeof("EVENT_KIND")) + " " + event.key().substr(0, 20));
    }
    return lines;
  }

  absl::Status status;
  std::vector<v1::Event> events;
  v1::Position position;
  size_t largest_response = 0;

 private:
  ChangeFeed& feed_;
  bool added_ = false;
  std::optional<std::string> unread_;
};

class ChangeFeedTest : public testing::Test {
 protected:
  std::unique_ptr<ChangeFeed> FeedOf(MemoryNode& node) {
    return std::make_unique<ChangeFeed>(node->journal(), node->applier(), node->pacing().readers(),
                                        clock_, kFeedLimits);
  }
  // The primary's. Restart it only before the first call.
  ChangeFeed& feed() {
    if (feed_ == nullptr) feed_ = FeedOf(primary_);
    return *feed_;
  }
  void Settle() {
    while (Watcher::Step(feed())) {
    }
  }

  v1::Position PrimaryPosition() { return primary_->Header().position(); }
  void WriteKeys(int count, size_t key_bytes, const Words& options = {}) {
    Words command{"SET", "", "v"};
    command.insert(command.end(), options.begin(), options.end());
    for (int i = 0; i < count; ++i) {
      command[1] = absl::StrCat("key:", i, std::string(key_bytes, '.'));
      primary_.Run(command);
    }
  }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};

 private:
  std::unique_ptr<ChangeFeed> feed_;
};

TEST_F(ChangeFeedTest, TellsOfEachChangeUnderThePrefixFromNowOn) {
  primary_.Run({"SET", "a:old", "v"});
  Watcher watcher(feed(), "a:");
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
  Watcher watcher(feed(), "");
  primary_.Run({"RENAME", "a", "b"});
  primary_.Run({"COPY", "b", "c", "DB", "1"});
  EXPECT_THAT(watcher.Drain(), ElementsAre("WRITTEN b", "DELETED a"));
  EXPECT_EQ(watcher.events.at(0).deadline_unix_ms(), clock_.UnixMillis() + 100);
}

TEST_F(ChangeFeedTest, KeepsToItsDatabase) {
  Watcher watcher(feed(), "", {}, 3);
  primary_.Run({"SET", "k", "v"});
  primary_.Run({"MOVE", "k", "3"});
  primary_.Run({"FLUSHDB"});
  primary_.Run({"FLUSHALL"});
  EXPECT_THAT(watcher.Drain(), ElementsAre("WRITTEN k", "FLUSHED "));
}

TEST_F(ChangeFeedTest, TellsAnEvictionFromADeletion) {
  Watcher watcher(feed(), "victim");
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
  Watcher whole(feed(), "", start);
  const std::vector<std::string> all = whole.Drain();
  ASSERT_THAT(all, ElementsAre("WRITTEN a", "WRITTEN b", "WRITTEN c", "DELETED a"));
  auto rest = all.begin();
  for (const v1::Event& event : whole.events) {
    EXPECT_EQ(Watcher(feed(), "", event.position()).Drain(), std::vector(++rest, all.end()));
  }
}

TEST_F(ChangeFeedTest, AResponseStaysSmallWhateverTheKeysAndValues) {
  Watcher watcher(feed(), "");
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
  Watcher slow(feed(), "");
  const v1::Position start = PrimaryPosition();
  for (int i = 0; i < 300; ++i) {
    primary_.Run({"SET", std::string(50'000, 'k'), "v"});
    Watcher::Step(feed());
    primary_.Maintain();
  }
  slow.Drain();
  EXPECT_THAT(slow.status, IsError(StatusCode::kOutOfRange, "TRIMMED"));
  EXPECT_THAT(Watcher(feed(), "", start).status,
              IsError(StatusCode::kOutOfRange, "repl-backlog-size"));
}

TEST_F(ChangeFeedTest, RefusesAPositionOutsideItsHistoryAndAnOverlongPrefix) {
  v1::Position ahead = PrimaryPosition();
  ahead.set_sequence(99);
  EXPECT_THAT(Watcher(feed(), "", ahead).status, IsError(StatusCode::kDataLoss, "LOST"));
  v1::Position foreign = PrimaryPosition();
  foreign.set_epoch_id(foreign.epoch_id() + 1);
  EXPECT_THAT(Watcher(feed(), "", foreign).status, IsError(StatusCode::kDataLoss, "LOST"));
  EXPECT_THAT(Watcher(feed(), std::string(70'000, 'k')).status,
              IsError(StatusCode::kInvalidArgument, "64 KiB"));
}

TEST_F(ChangeFeedTest, AReplicaTellsOfWhatItHasAppliedAndNoMore) {
  MemoryNode replica(clock_, kReplica);
  MemoryLink link(primary_, replica);
  const auto its_feed = FeedOf(replica);
  EXPECT_THAT(Watcher(*its_feed, "").status, IsError(StatusCode::kUnavailable, "LOADING"));
  ASSERT_OK(link.CatchUp());
  Watcher watcher(*its_feed, "");
  primary_.Run({"SET", "k", "v"});
  ASSERT_OK(link.Transfer());
  EXPECT_THAT(watcher.Drain(), IsEmpty());
  EXPECT_THAT(Watcher(*its_feed, "", PrimaryPosition()).status,
              IsError(StatusCode::kUnavailable, "BEHIND"));
  replica.Apply();
  EXPECT_THAT(watcher.Drain(), ElementsAre("WRITTEN k"));
}

TEST_F(ChangeFeedTest, TenThousandWatchesReadEachRecordOnceAndOnlyThoseThatMatchAreWoken) {
  std::list<Watcher> idle;
  for (int i = 0; i < 10'000; ++i) {
    ASSERT_TRUE(idle.emplace_back(feed(), absl::StrCat("key:", i, "!")).Receive());
  }
  Watcher matching(feed(), "key:7.");
  matching.Receive();
  WriteKeys(500, 1);
  feed().Read();
  EXPECT_EQ(feed().records_read(), 500);
  EXPECT_THAT(feed().TakeReady(), ElementsAre(&matching));
}

TEST(PrefixIndexTest, FindsExactlyThePrefixesOfAKey) {
  struct Prefix {
    uint64_t id() const { return number; }
    uint32_t database() const { return number % 2; }
    std::string_view prefix() const { return text; }
    uint64_t number;
    std::string text;
  };
  Random random(1);
  const auto word = [&] {
    std::string text(random.Below(6), '\0');
    for (char& letter : text) letter = "\0a\xff"[random.Below(3)];
    return text;
  };
  std::list<Prefix> prefixes;
  PrefixIndex<Prefix> index;
  for (uint64_t i = 0; i < 200; ++i) index.Add(prefixes.emplace_back(Prefix{i, word()}));
  for (uint32_t i = 0; i < 300; ++i) {
    const std::string key = word();
    std::vector<uint64_t> found;
    std::vector<uint64_t> expected;
    index.VisitMatches(i % 2, key, [&](const Prefix& match) {
      found.push_back(match.id());
      return true;
    });
    for (const Prefix& each : prefixes) {
      if (each.database() == i % 2 && key.starts_with(each.text)) expected.push_back(each.id());
    }
    std::ranges::sort(found);
    ASSERT_EQ(found, expected);
  }
}

TEST_F(ChangeFeedTest, WatchesThatResumeFromManyPositionsShareTheirReading) {
  std::vector<v1::Position> positions;
  for (int i = 0; i < 100; ++i) {
    positions.push_back(PrimaryPosition());
    WriteKeys(20, 1);
  }
  std::list<Watcher> watchers;
  for (const v1::Position& position : positions) watchers.emplace_back(feed(), "key:3.", position);
  Settle();
  size_t expected = positions.size();
  for (Watcher& watcher : watchers) EXPECT_EQ(watcher.Drain().size(), expected--);
  EXPECT_LE(feed().records_read(), 3 * 2000);
}

TEST_F(ChangeFeedTest, OneThatResumesFromFarBackDoesNotDelayThoseThatKeepUp) {
  const v1::Position start = PrimaryPosition();
  WriteKeys(300, 4000);
  Watcher resuming(feed(), "", start);
  Watcher live(feed(), "");
  live.Receive();
  primary_.Run({"SET", "new", "v"});
  Watcher::Step(feed());
  live.Receive();
  EXPECT_EQ(live.events.size(), 1);
  EXPECT_EQ(resuming.Drain().size(), 301);
}

TEST_F(ChangeFeedTest, WatchersOfAnyPaceThatComeAndGoMissNothingAndRepeatNothing) {
  struct Reader {
    std::string prefix;
    std::unique_ptr<Watcher> watcher;
    std::vector<std::string> heard;

    void Collect() {
      for (const v1::Event& event : std::exchange(watcher->events, {})) {
        heard.push_back(event.key());
      }
    }
  };
  const v1::Position start = PrimaryPosition();
  std::vector<Reader> readers(24);
  for (size_t i = 0; i < readers.size(); ++i) {
    readers[i].prefix = std::string(i % 3, 'a');
    readers[i].watcher = std::make_unique<Watcher>(feed(), readers[i].prefix, start);
  }
  Random random(2);
  std::vector<std::string> written;
  for (int step = 0; step < 600; ++step) {
    Words command{"MSET"};
    for (size_t keys = 1 + random.Below(4); keys > 0; --keys) {
      written.push_back(absl::StrCat(std::string(random.Below(3), 'a'), written.size(),
                                     std::string(random.Below(3000), '.')));
      command.insert(command.end(), {written.back(), "v"});
    }
    primary_.Run(command);
    if (random.Below(2) == 0) Watcher::Step(feed());
    ASSERT_LE(feed().event_bytes(), kFeedLimits.event_bytes + 4096);  // With the headers.
    for (size_t i = 0; i < readers.size(); ++i) {
      Reader& reader = readers[i];
      if (random.Below(1 + i * i / 2) != 0 || !reader.watcher->Receive()) continue;
      reader.Collect();
      if (random.Below(10) != 0) continue;
      reader.watcher = std::make_unique<Watcher>(feed(), reader.prefix, reader.watcher->position);
    }
  }
  for (bool busy = true; busy;) {
    busy = Watcher::Step(feed());
    for (Reader& reader : readers) busy = reader.watcher->Receive() || busy;
  }
  for (Reader& reader : readers) {
    reader.Collect();
    std::vector<std::string> expected = written;
    std::erase_if(expected,
                  [&](const std::string& key) { return !key.starts_with(reader.prefix); });
    EXPECT_TRUE(reader.heard == expected) << reader.heard.size() << " of " << expected.size();
  }
  EXPECT_EQ(feed().event_bytes(), 0);
}

TEST_F(ChangeFeedTest, StalledWatchesThatFillTheMemoryAreDroppedAndTheOthersHearAll) {
  std::list<Watcher> stalled;
  for (int i = 0; i < 40; ++i) stalled.emplace_back(feed(), "").Receive();
  Watcher reading(feed(), "");
  WriteKeys(10, 30'000);
  size_t heard = reading.Drain().size();
  EXPECT_THAT(feed().Maintain(), IsEmpty());
  for (int i = 0; i < 10 && heard < 10; ++i) {
    EXPECT_LE(feed().event_bytes(), kFeedLimits.event_bytes + 4096);
    clock_.Advance(absl::Seconds(2));
    for (ChangeFeed::Watch* dropped : feed().Maintain()) {
      ASSERT_EQ(stalled.remove_if([&](const Watcher& each) { return &each == dropped; }), 1);
    }
    heard += reading.Drain().size();
  }
  EXPECT_EQ(heard, 10);
  EXPECT_LT(stalled.size(), 40);
}

TEST_F(ChangeFeedTest, PrefixesCountTowardsTheMemoryOfWatches) {
  std::list<Watcher> watchers;
  const std::string prefix(63 << 10, 'p');
  for (int i = 0; i < 256; ++i) ASSERT_OK(watchers.emplace_back(feed(), prefix).status);
  EXPECT_THAT(Watcher(feed(), "").status, IsError(StatusCode::kResourceExhausted, "16 MiB"));
  watchers.pop_back();
  EXPECT_OK(Watcher(feed(), prefix).status);
}

TEST_F(ChangeFeedTest, AnIdleWatchIsToldItsPositionWithinASecond) {
  Watcher watcher(feed(), "none");
  primary_.Run({"SET", "k", "v"});
  watcher.Drain();
  clock_.Advance(Milliseconds(900));
  feed().Maintain();
  EXPECT_THAT(watcher.Drain(), IsEmpty());
  EXPECT_EQ(watcher.position.sequence(), PrimaryPosition().sequence());
}

TEST_F(ChangeFeedTest, AWatchGoesOnWhenItsReplicaIsPromoted) {
  MemoryNode replica(clock_, kReplica, {}, 2);
  MemoryLink link(primary_, replica);
  ASSERT_OK(link.CatchUp());
  const auto its_feed = FeedOf(replica);
  Watcher watcher(*its_feed, "");
  WriteKeys(100, 4000);
  ASSERT_OK(link.CatchUp());
  Watcher::Step(*its_feed);
  link.Cut();
  ASSERT_OK(replica->roles().Change(std::nullopt));
  replica.Run({"SET", "new", "v"});
  const std::vector<std::string> heard = watcher.Drain();
  ASSERT_EQ(heard.size(), 101);
  EXPECT_EQ(heard.back(), "WRITTEN new");
}

class WatchPacingTest : public ChangeFeedTest {
 protected:
  // Their removals take several times the backlog.
  static constexpr int kKeys = 4000;

  void SetUp() override {
    ASSERT_OK(primary_.Restart(
        kPrimary, {"--appendonly", "no", "--repl-backlog-size", "1mb", "--io-threads", "1"}));
    WriteKeys(kKeys, 1500, {"PX", "100"});
    clock_.Advance(absl::Seconds(1));
  }

  // As an I/O thread and the feed's do side by side.
  void ExpireSome() {
    primary_.expirer().RunSlice({}, absl::ZeroDuration());
    primary_->log().Flush().IgnoreError();
    primary_.Maintain();
    Settle();
  }
};

TEST_F(WatchPacingTest, AMassExpiryWaitsForAWatchThatReads) {
  Watcher watcher(feed(), "");
  for (int turn = 0; turn < 1000 && watcher.status.ok() && watcher.events.size() < kKeys; ++turn) {
    for (int i = 0; i < 4; ++i) ExpireSome();
    watcher.Receive();
  }
  EXPECT_OK(watcher.status);
  EXPECT_EQ(watcher.events.size(), kKeys);
}

TEST_F(WatchPacingTest, ButNotForLongForOneThatHasStalled) {
  Watcher watcher(feed(), "");
  for (int i = 0; i < 200; ++i) ExpireSome();
  EXPECT_NE(primary_.Run({"DBSIZE"}), ":0");
  clock_.Advance(Backpressure::kMaxCredit);
  for (int i = 0; i < 200; ++i) ExpireSome();
  EXPECT_EQ(primary_.Run({"DBSIZE"}), ":0");
}

}  // namespace
}  // namespace lapse
