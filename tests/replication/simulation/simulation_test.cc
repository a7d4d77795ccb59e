// A cluster of real nodes under seeded work and faults, in one thread.
//
// LAPSE_SEED=N runs that seed alone, and prints what happens in it.
// LAPSE_SEEDS=N runs the first N, for a longer hunt.

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "tests/replication/simulation/cluster.h"

namespace lapse::simulation {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr uint64_t kSeeds = 40;
#else
constexpr uint64_t kSeeds = 1'000;
#endif
// Fewer seeds may miss the rare events.
constexpr uint64_t kSeedsForEveryEvent = 1'000;
constexpr int kSteps = 1'500;

// clang-format off
constexpr std::array kEvents{
    "write acknowledged", "reply held for the log", "write refused by a failing log",
    "write parked", "read parked", "token met", "staleness limit met", "WAIT confirmed",
    "LOST", "STALE", "BEHIND", "LOADING", "expiry", "eviction", "apply delay", "step while paused",
    "cut link", "resume", "full sync", "interrupted full sync", "fell behind the backlog", "chain",
    "cycle found", "wipe refused", "kill", "power loss", "unsynced writes lost", "failed start",
    "restart with appendonly no", "full disk", "failing fsync", "failed fsync healed", "clock jump",
    "compaction", "compaction in slices", "failed compaction", "rotation", "log trimmed",
    "unnamed backlog trimmed", "verification under faults", "planned promotion",
    "unplanned promotion", "promotion during a full sync", "demotion", "failed change of role"};
// clang-format on

std::optional<uint64_t> FromEnvironment(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  return text == nullptr ? std::nullopt : std::optional<uint64_t>(std::stoull(text));
}

std::string& ReplayHint() {
  static std::string hint;
  return hint;
}

// A broken invariant in the server aborts, and so does a seed that hangs. Both must name the seed.
void PrintReplayHint(int /*signal*/) {
  std::ignore = write(STDERR_FILENO, ReplayHint().data(), ReplayHint().size());
}

Run Simulate(uint64_t seed, bool traced) {
  ReplayHint() = absl::StrCat("Replay it with: LAPSE_SEED=", seed, " simulation_test\n");
  const auto old_handler = std::signal(SIGABRT, PrintReplayHint);
  constexpr unsigned kHangSeconds = 120;
  std::ignore = std::signal(SIGALRM, [](int) { std::abort(); });
  alarm(kHangSeconds);
  Run run(seed, traced);
  {
    Cluster cluster(run);
    for (int step = 0; step < kSteps && run.failure().empty(); ++step) cluster.Step();
    if (run.failure().empty()) cluster.Converge();
  }
  alarm(0);
  std::ignore = std::signal(SIGABRT, old_handler);
  return run;
}

TEST(SimulationTest, EveryPromiseHoldsWhateverTheSeed) {
  constexpr int kMostFailures = 20;
  const std::optional<uint64_t> only = FromEnvironment("LAPSE_SEED");
  const uint64_t count = only ? 1 : FromEnvironment("LAPSE_SEEDS").value_or(kSeeds);
  Tally total;
  int failures = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t seed = only.value_or(i);
    const auto run = Simulate(seed, only.has_value());
    EXPECT_TRUE(run.failure().empty()) << "Seed " << seed << ": " << run.failure() << "\n"
                                       << ReplayHint();
    if (!run.failure().empty() && ++failures == kMostFailures) return;
    for (const auto& [event, times] : run.tally()) total[event] += times;
  }
  if (count < kSeedsForEveryEvent) return;
  for (const char* event : kEvents) {
    std::cout << total[event] << " x " << event << "\n";
    EXPECT_GT(total[event], 0) << "no seed led to this: " << event;
  }
}

TEST(SimulationTest, SeedReplaysTheSameEvents) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    EXPECT_EQ(Simulate(seed, false).tally(), Simulate(seed, false).tally()) << seed;
  }
}

}  // namespace
}  // namespace lapse::simulation
