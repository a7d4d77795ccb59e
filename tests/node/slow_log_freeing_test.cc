// The sanitizers are this test's main check.

#include <array>
#include <string>
#include <thread>

#include "node/threads.h"
#include "tests/node/cache_fixture.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using SlowLogFreeingTest = CacheFixture;

TEST_F(SlowLogFreeingTest, EntriesShareNothingWithValuesThatAnotherThreadFrees) {
  ASSERT_OK(node_.Restart(kPrimary, {"--appendonly", "no", "--slowlog-log-slower-than", "0",
                                     "--slowlog-max-len", "10000"}));
  const auto work = [&](bool resets) {
    NodeClient client(node_.node());
    for (int round = 0; round < 10; ++round) {
      for (int i = 0; i < 100; ++i) {
        client.Run({"SET", Key("k", i), std::string(i % 10 == 0 ? 100'000 : 50, 'v')});
      }
      client.Run({"FLUSHALL", "ASYNC"});
      client.Run({"SLOWLOG", resets ? "RESET" : "GET"});
    }
  };
  {
    const std::array threads{
        StartThread("free", [&](const auto& stop) { node_->store().reclaimer().Run(stop); }),
        std::jthread(work, true), std::jthread(work, false)};
  }
  Ask({"SET", "last", std::string(100'000, 'w')});
  Ask({"FLUSHALL", "ASYNC"});
  node_->store().reclaimer().Drain();
  EXPECT_THAT(Ask({"SLOWLOG", "GET", "2"}), testing::HasSubstr("last " + std::string(100, 'w')));
  EXPECT_EQ(Info("used_memory"), 0);
  EXPECT_EQ(Info("lazyfree_pending_bytes"), 0);
  EXPECT_GT(Info("lazyfreed_objects"), 0);
}

}  // namespace
}  // namespace lapse
