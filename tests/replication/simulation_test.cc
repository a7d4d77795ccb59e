// A primary and a replica under random writes and faults. The seed replays a failure.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "node/threads.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/random_command.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

// Whether a reply to MGET twin:a twin:b shows no half of a command.
bool IsWhole(const std::string& reply) {
  const size_t blank = reply.rfind(' ');
  return reply.starts_with("-LOADING") || reply.substr(0, blank) == "*2" + reply.substr(blank);
}

class SimulationTest : public testing::TestWithParam<uint64_t> {
 protected:
  static Words FlagsFor(bool durable, const char* io_threads) {
    return {"--appendonly", durable ? "yes" : "no", "--io-threads",
            io_threads,     "--repl-backlog-size",  "1mb"};
  }

  bool OneIn(uint64_t times) { return random_.Below(times) == 0; }

  void RunPrimary() {
    primary_.RunWithoutFlush(RandomCommand(random_));
    clock_.Advance(absl::Microseconds(random_.Below(2'000)));
    // It fails while the disk does, and is retried.
    if (OneIn(2)) primary_->log().Flush().IgnoreError();
    if (OneIn(30)) primary_.ExpireDueKeys();
    if (OneIn(100)) primary_.Maintain();
  }

  // The stream may end only because a disk failed, or the replica fell behind the backlog.
  static void ExpectOnlyInjectedErrors(const absl::Status& status) {
    EXPECT_TRUE(status.ok() || absl::IsResourceExhausted(status) || absl::IsOutOfRange(status))
        << status;
  }

  void RunLink() {
    if (!link_.connected()) {
      if (OneIn(20)) ExpectOnlyInjectedErrors(link_.Connect());
    } else if (OneIn(10)) {
      link_.Probe();
    } else if (OneIn(4)) {
      ExpectOnlyInjectedErrors(link_.Send().status());
    } else {
      ExpectOnlyInjectedErrors(link_.Deliver(size_t{16} << random_.Below(18)).status());
    }
  }

  void RunReplica() {
    Applier& applier = replica_->applier();
    if (OneIn(3)) applier.RunSlice();
    if (OneIn(400)) applier.Pause();
    if (OneIn(40)) applier.Resume();
    if (applier.state().paused && !applier.loading()) {
      EXPECT_OK(applier.Step(random_.Below(3), {}));
    }
    if (OneIn(300)) applier.SetDelay(absl::Milliseconds(random_.Below(50)));
    if (OneIn(100)) replica_.Maintain();
    replica_.ExpireDueKeys();
    // A record that did not fit would be mended by a full sync, and so go unseen.
    ASSERT_OK(applier.state().error);
    ASSERT_PRED1(IsWhole, replica_.Run({"MGET", "twin:a", "twin:b"}));
  }

  void InjectFault() {
    MemoryNode& node = OneIn(2) ? primary_ : replica_;
    if (OneIn(3)) {
      link_.Cut();
    } else if (OneIn(2)) {
      node.disk().FailWrites();
    } else {
      link_.Cut();
      node.disk().Mend();
      if (OneIn(2)) node.disk().LosePower();
      ASSERT_OK(node.Restart());
    }
  }

  void MendDisks() {
    primary_.disk().Mend();
    replica_.disk().Mend();
  }

  void Converge() {
    MendDisks();
    ASSERT_OK(primary_->log().Flush());
    replica_->applier().Resume();
    replica_->applier().SetDelay(absl::ZeroDuration());
    ExpectOnlyInjectedErrors(link_.CatchUp());
    ASSERT_OK(link_.CatchUp());
    ASSERT_FALSE(replica_->loading());
    ASSERT_EQ(replica_->Header().position().DebugString(),
              primary_->Header().position().DebugString());
    ASSERT_TRUE(SameKeyspace(replica_.Contents(), primary_.Contents()));
  }

  Random random_{GetParam()};
  ManualClock clock_;
  // The low bits of the seed go through the kinds of node. Their stripes differ in number.
  MemoryNode primary_{clock_, kPrimary, FlagsFor((GetParam() & 1) != 0, "2"), GetParam()};
  MemoryNode replica_{clock_, kReplica, FlagsFor((GetParam() & 2) != 0, "4"), GetParam()};
  MemoryLink link_{primary_, replica_};
};

TEST_P(SimulationTest, ReplicaEndsEqualToItsPrimary) {
  // So that the first sync takes many responses.
  for (int i = 0; i < 1'000; ++i) RunPrimary();
  int writes_during_syncs = 0;
  for (int step = 1; step <= 6'000 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    const uint64_t before = primary_->applied_sequence();
    RunPrimary();
    writes_during_syncs += replica_->loading() && primary_->applied_sequence() != before;
    RunLink();
    RunReplica();
    if (OneIn(200)) InjectFault();
    if (OneIn(40)) MendDisks();
    if (step % 750 == 0) Converge();
  }
  EXPECT_GT(writes_during_syncs, 0);
  EXPECT_GT(link_.resumes(), 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, SimulationTest, testing::Range<uint64_t>(0, 8));

class ThreadedStreamTest : public testing::TestWithParam<const char*> {};

// Each part has a thread of its own, as in lapsed.
TEST_P(ThreadedStreamTest, ReplicaThatJoinsUnderWritesShowsWholeCommandsAndEndsEqual) {
  ManualClock clock;
  MemoryNode primary(clock, kPrimary, {"--appendonly", GetParam()});
  MemoryNode replica(clock, kReplica, {"--appendonly", GetParam()});
  MemoryLink link(primary, replica);
  std::atomic<int> commands = 0;
  std::atomic<int> writing = 2;
  const auto write = [&](uint64_t seed) {
    NodeClient client(primary.node());
    Random random(seed);
    for (int i = 0; i < 3'000; ++i, ++commands) client.Run(RandomCommand(random));
    --writing;
  };
  {
    Wakeup never;
    const std::array threads{std::jthread(write, 1), std::jthread(write, 2),
                             StartSteps("apply", replica->applier().wakeup(),
                                        [&] { return replica->applier().RunSlice(); }),
                             StartSteps("others", never, [&] {
                               clock.Advance(absl::Milliseconds(20));
                               primary.ExpireDueKeys();
                               primary.Maintain();
                               replica.Maintain();
                               EXPECT_PRED1(IsWhole, replica.Run({"MGET", "twin:a", "twin:b"}));
                               return absl::Microseconds(200);
                             })};
    while (commands < 1'000) std::this_thread::yield();
    for (int turn = 1; writing > 0; ++turn) {
      ASSERT_OK(link.Transfer());
      link.Probe();
      if (turn % 50 == 0 && !replica->loading()) link.Cut();
      std::this_thread::yield();
    }
  }
  ASSERT_OK(link.CatchUp());
  EXPECT_TRUE(SameKeyspace(replica.Contents(), primary.Contents()));
  EXPECT_EQ(link.full_syncs(), 1);
}

INSTANTIATE_TEST_SUITE_P(Appendonly, ThreadedStreamTest, testing::Values("yes", "no"));

}  // namespace
}  // namespace lapse
