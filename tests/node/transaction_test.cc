// What needs a clock, a disk or a snapshot that the test controls. tests/system has the rest.

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "node/commands/all_commands.h"
#include "replication/snapshot/snapshot_writer.h"
#include "tests/node/cache_fixture.h"
#include "tests/support/memory_link.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// Returns the reply to EXEC.
template <typename Client>
std::string Transact(Client& client, const std::vector<Words>& commands) {
  EXPECT_EQ(client.Run({"MULTI"}), "+OK");
  for (const Words& command : commands) EXPECT_EQ(client.Run(command), "+QUEUED") << command[0];
  return client.Run({"EXEC"});
}

class MultiTest : public CacheFixture {
 protected:
  static constexpr const char* kRan = "*1 +PONG";
  static constexpr const char* kAborted = "(nil)";

  static std::string Probe(NodeClient& client) { return Transact(client, {{"PING"}}); }

  NodeClient client_{node_.node()};
  MemoryNode replica_{clock_, kReplica};
  MemoryLink link_{node_, replica_};
  NodeClient replica_client_{replica_.node()};
};

TEST_F(MultiTest, TimeStandsStill) {
  clock_.set_tick(absl::Seconds(1));
  EXPECT_EQ(Transact(client_, {{"SET", "a", "1", "PX", "5"}, {"PTTL", "a"}, {"GET", "a"}}),
            "*3 +OK :5 1");
  EXPECT_EQ(Ask({"GET", "a"}), "(nil)");
}

TEST_F(MultiTest, AWatchedKeyThatFallsDueAbortsWhetherOrNotItIsRemoved) {
  for (const bool removed : {false, true}) {
    Ask({"SET", "a", "1", "PX", "10"});
    client_.Run({"WATCH", "a"});
    clock_.Advance(absl::Milliseconds(11));
    if (removed) node_.ExpireDueKeys();
    EXPECT_EQ(Probe(client_), kAborted) << removed;
  }
}

TEST_F(MultiTest, RemovingAKeyThatWasAlreadyDueAbortsOnNeitherNode) {
  Ask({"SET", "a", "1", "PX", "10"});
  ASSERT_OK(link_.CatchUp());
  clock_.Advance(absl::Milliseconds(11));
  client_.Run({"WATCH", "a"});
  replica_client_.Run({"WATCH", "a"});
  node_.ExpireDueKeys();
  ASSERT_OK(link_.CatchUp());
  ASSERT_EQ(replica_.Run({"DBSIZE"}), ":0");
  EXPECT_EQ(Probe(client_), kRan);
  EXPECT_EQ(Probe(replica_client_), kRan);
}

TEST_F(MultiTest, AFullSyncAbortsAndLeavesWatchingSound) {
  replica_client_.Run({"WATCH", "a"});
  ASSERT_OK(link_.CatchUp());  // It brings another hash seed.
  ASSERT_EQ(link_.full_syncs(), 1);
  EXPECT_EQ(Probe(replica_client_), kAborted);
  for (const auto& [key, outcome] : {std::pair{"other", kRan}, {"a", kAborted}}) {
    replica_client_.Run({"WATCH", "a"});
    Ask({"SET", key, "1"});
    ASSERT_OK(link_.CatchUp());
    EXPECT_EQ(Probe(replica_client_), outcome) << key;
  }
}

TEST_F(MultiTest, ItWaitsWholeForAValueThatHasChangedMuchWhileASnapshotReadsIt) {
  Ask({"SET", "large", std::string(2'000'000, 'v')});
  SnapshotWriter writer(node_->applier());
  ByteBuffer frames;
  while (!writer.holds_pins()) writer.WriteFrame(frames);
  Ask({"SETRANGE", "large", "0", std::string(1'000'000, 'w')});
  EXPECT_EQ(Transact(client_, {{"INCR", "n"}, {"APPEND", "large", "!"}}), "");
  EXPECT_EQ(Ask({"EXISTS", "n"}), ":0");
  while (writer.holds_pins()) writer.WriteFrame(frames);
  EXPECT_EQ(client_.Run({"EXEC"}), "*2 :1 :2000001");
}

TEST_F(MultiTest, ASnapshotThatIsAbandonedWakesThoseWhoWaitForItsValue) {
  Ask({"SET", "large", std::string(2'000'000, 'v')});
  bool woken = false;
  WaitSignals::Listener listener(node_->log().signals(), [&woken] { woken = true; });
  {
    SnapshotWriter writer(node_->applier());
    ByteBuffer frames;
    while (!writer.holds_pins()) writer.WriteFrame(frames);
    Ask({"SETRANGE", "large", "0", std::string(1'000'000, 'w')});
    EXPECT_EQ(Transact(client_, {{"APPEND", "large", "!"}}), "");
    listener.Arm(WaitReason::kPin);
  }
  EXPECT_TRUE(woken);
  EXPECT_EQ(client_.Run({"EXEC"}), "*1 :2000001");
}

TEST_F(MultiTest, ItWaitsWholeForAPauseAndThenLooksAtItsWatches) {
  Ask({"SET", "a", "1", "PX", "10"});
  client_.Run({"WATCH", "a"});
  ASSERT_OK(node_->admission().PauseWrites(absl::Seconds(1)));
  EXPECT_EQ(Transact(client_, {{"INCR", "n"}}), "");
  NodeClient reader(node_.node());
  EXPECT_EQ(Transact(reader, {{"GET", "a"}, {"GET", "n"}}), "*2 1 (nil)");
  clock_.Advance(absl::Seconds(2));
  EXPECT_EQ(client_.Run({"EXEC"}), kAborted);
  EXPECT_FALSE(client_.session().parking);
}

TEST_F(MultiTest, ALogThatFailsAfterTheQueueingRefusesItWhole) {
  client_.Run({"MULTI"});
  client_.Run({"INCR", "n"});
  node_.disk().FailWrites();
  Ask({"SET", "other", "1"});
  EXPECT_THAT(client_.Run({"EXEC"}),
              StartsWith("-EXECABORT Transaction discarded because of: MISCONF"));
  EXPECT_EQ(client_.Run({"GET", "n"}), "(nil)");
}

TEST_F(MultiTest, OnlyTheStripesOfItsKeysAreTaken) {
  Store& store = node_->store();
  const size_t own = store.StripeOf(store.hasher()("a"));
  Accessor accessor = Accessor::ForReplay(store);
  const Transaction others(accessor, StripeSet{~StripeSet::Of(own).bits});
  std::string reply;
  std::jthread([&] {
    client_.Run({"WATCH", "a"});
    reply = Transact(client_, {{"INCR", "a"}, {"PING"}, {"SELECT", "1"}, {"INCR", "a"}});
  }).join();
  EXPECT_EQ(reply, "*4 :1 +PONG +OK :1");
}

TEST_F(MultiTest, ASwapIsMergedIntoASnapshotAtAnyPoint) {
  Fill("a", 3'000);
  Ask({"SET", "large", std::string(2'000'000, 'v')});
  ASSERT_OK(link_.Connect());
  for (int turn = 0; turn < 3 || replica_->loading(); ++turn) {
    Ask({"SWAPDB", "0", std::to_string(1 + turn % 3)});
    Fill("b" + std::to_string(turn), 20);
    Ask({"APPEND", Key("a", turn), "!"});
    ASSERT_OK(link_.Send().status());
    ASSERT_OK(link_.Deliver().status());
  }
  ASSERT_OK(link_.CatchUp());
  EXPECT_TRUE(SameKeyspace(replica_.Contents(), node_.Contents()));
}

// ThreadSanitizer also reports any pair of locks that this takes in the wrong order.
TEST_F(MultiTest, NoCommandAboutTheNodeNeedsALockThatExecHolds) {
  size_t ran = 0;
  for (const Command& command : AllCommands().rows()) {
    if (command.keys != Command::Keys::kNone || command.Has(Command::kNotQueued)) continue;
    for (const char* argument : {"1", "get", "info", "list", "resetstat", "reset"}) {
      Words words(std::abs(command.arity), argument);
      words[0] = command.name;
      NodeClient client(node_.node());
      client.Run({"MULTI"});
      client.Run({"DBSIZE"});
      const bool queued = client.Run(words) == "+QUEUED";
      EXPECT_EQ(queued, !command.Has(Command::kNoMulti)) << command.name;
      EXPECT_THAT(client.Run({"EXEC"}), StartsWith(queued ? "*2 :0 " : "-EXECABORT"))
          << command.name;
      ran += queued;
    }
  }
  EXPECT_GT(ran, 80);
}

TEST_F(MultiTest, ThreadsThatWatchLoseNoUpdateWhileOthersSwapAndConfigure) {
  constexpr int kThreads = 3;
  constexpr int kUpdates = 300;
  Ask({"MSET", "a", "0", "b", "0"});
  std::atomic<int> running = kThreads;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      NodeClient client(node_.node());
      for (int done = 0; done < kUpdates;) {
        client.Run({"WATCH", "a"});
        const std::string next = std::to_string(std::stoi(client.Run({"GET", "a"})) + 1);
        done += Transact(client, {{"SET", "a", next}, {"ROLE"}, {"INCR", "b"}}) != kAborted;
      }
      --running;
    });
  }
  for (int turn = 0; running > 0; ++turn) {
    EXPECT_THAT(
        Transact(client_, {{"CONFIG", "SET", "notify-keyspace-events", turn % 2 ? "" : "KA"},
                           {"SWAPDB", "1", "2"},
                           {"INFO", "keyspace"}}),
        HasSubstr("db0:keys=2"));
    const std::string both = Transact(client_, {{"GET", "a"}, {"GET", "b"}}).substr(3);
    EXPECT_EQ(both.substr(0, both.size() / 2), both.substr(both.size() / 2 + 1));
  }
  EXPECT_EQ(Ask({"MGET", "a", "b"}), "*2 900 900");
}

}  // namespace
}  // namespace lapse
