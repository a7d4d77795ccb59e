// A primary and a replica whose parts run in threads, for ThreadSanitizer to watch.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "node/core/threads.h"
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
                             StartSteps("apply", replica->applier().faults().wakeup(),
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
