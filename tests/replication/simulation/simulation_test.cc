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
#include <span>

#include "tests/replication/simulation/cluster.h"
#include "tests/replication/simulation/failover/elected_cluster.h"
#include "tests/replication/simulation/failover/fault_injector.h"
#include "tests/replication/simulation/failover/healing.h"

namespace lapse::simulation {
namespace {

#ifdef LAPSE_SANITIZED
constexpr uint64_t kSlowdown = 25;
#else
constexpr uint64_t kSlowdown = 1;
#endif

// clang-format off
constexpr std::array kReplicationEvents{
    "write acknowledged", "reply held for the log", "write refused by a failing log",
    "script undone", "write parked", "read parked", "token met", "staleness limit met", "WAIT confirmed",
    "LOST", "STALE", "BEHIND", "LOADING", "expiry", "eviction", "apply delay", "step while paused",
    "cut link", "resume", "full sync", "interrupted full sync", "fell behind the backlog", "chain",
    "cycle found", "wipe refused", "kill", "power loss", "unsynced writes lost", "failed start",
    "restart with appendonly no", "full disk", "failing fsync", "failed fsync healed", "clock jump",
    "compaction", "compaction in slices", "failed compaction", "rotation", "log trimmed",
    "rename behind a primary's snapshot", "rename behind a replica's snapshot",
    "unnamed backlog trimmed", "verification under faults", "planned promotion",
    "unplanned promotion", "role kept over a restart", "promotion during a full sync", "demotion", "failed change of role"};
constexpr std::array kFailoverEvents{
    "first election", "election on a lapse", "election on a resignation", "election on a restart",
    "planned switch", "forced election", "election of the longest log", "write acknowledged",
    "write confirmed by every replica", "write parked", "synchronous write",
    "write held for a slow replica", "read held for a replica", "request left unanswered",
    "READONLY", "MASTERDOWN", "script undone", "whole script seen",
    "read on a primary", "read with a token", "read with a staleness limit",
    "write lost within the bound", "write lost with an excuse", "acknowledged write set aside",
    "replica listed", "replica taken off the list", "election waits for a listed node",
    "lease kept by promises", "writes throughout an outage of etcd", "handover from a failing disk",
    "resume", "full sync", "full sync dropped", "wipe refused", "kill", "power loss", "lost disk",
    "disk restored from an older copy", "stop", "clean stop of the primary", "restart of all",
    "stop of one after another", "freeze", "freeze inside a call to etcd", "link cut one way",
    "link cut both ways", "cut from peers", "slow link", "streams reset", "cut from etcd",
    "cut from etcd and peers", "etcd outage that extends leases",
    "etcd outage in which leases lapse", "lease revoked early", "answer of etcd lost",
    "failed commit made late", "commit refused", "renewal by a deposed leader", "failing disk",
    "sequence of faults", "backlog overrun", "full sync of a listed replica broken off",
    "rename behind a primary's snapshot", "rename behind a replica's snapshot",
    "late commits", "fault during a commit", "hung disk", "stalled applier",
    "disk hangs throughout an election", "disk of the winner hangs"};
// clang-format on

using Scenario = void(Run&);

void SetRolesByHand(Run& run) {
  constexpr int kSteps = 1'500;
  Cluster cluster(run);
  for (int step = 0; step < kSteps && run.failure().empty(); ++step) cluster.Step();
  if (run.failure().empty()) cluster.Converge();
}

void ElectThroughEtcd(Run& run) {
  ElectedCluster cluster(run);
  FaultInjector(run, cluster).Play(absl::Seconds(28));
  if (run.failure().empty()) RequireHealing(run, cluster);
}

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

Run Simulate(Scenario& scenario, uint64_t seed, bool traced) {
  ReplayHint() =
      absl::StrCat("Replay it with: LAPSE_SEED=", seed, " simulation_test --gtest_filter='*.",
                   testing::UnitTest::GetInstance()->current_test_info()->name(), "'\n");
  const auto old_handler = std::signal(SIGABRT, PrintReplayHint);
  constexpr unsigned kHangSeconds = 120;
  std::ignore = std::signal(SIGALRM, [](int) { std::abort(); });
  alarm(kHangSeconds);
  Run run(seed, traced);
  scenario(run);
  alarm(0);
  std::ignore = std::signal(SIGABRT, old_handler);
  return run;
}

// Between them, the first `seeds` must lead to each of `events`.
void Explore(Scenario& scenario, uint64_t seeds, std::span<const char* const> events) {
  constexpr int kMostFailures = 20;
  const std::optional<uint64_t> only = FromEnvironment("LAPSE_SEED");
  const uint64_t count = only ? 1 : FromEnvironment("LAPSE_SEEDS").value_or(seeds / kSlowdown);
  Tally total;
  int failures = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t seed = only.value_or(i);
    const auto run = Simulate(scenario, seed, only.has_value());
    EXPECT_TRUE(run.failure().empty()) << "Seed " << seed << ": " << run.failure() << "\n"
                                       << ReplayHint();
    if (!run.failure().empty() && ++failures == kMostFailures) return;
    for (const auto& [event, times] : run.tally()) total[event] += times;
  }
  if (count < seeds) return;
  for (const char* event : events) {
    std::cout << total[event] << " x " << event << "\n";
    EXPECT_GT(total[event], 0) << "no seed led to this: " << event;
  }
}

TEST(SimulationTest, EveryPromiseHoldsWhateverTheSeed) {
  Explore(SetRolesByHand, 1'000, kReplicationEvents);
}

TEST(SimulationTest, ElectionsKeepTheirPromisesWhateverTheSeed) {
  Explore(ElectThroughEtcd, 250, kFailoverEvents);
}

TEST(SimulationTest, SeedReplaysTheSameEvents) {
  for (Scenario* scenario : {SetRolesByHand, ElectThroughEtcd}) {
    for (uint64_t seed = 0; seed < 3; ++seed) {
      EXPECT_EQ(Simulate(*scenario, seed, false).tally(), Simulate(*scenario, seed, false).tally())
          << seed;
    }
  }
}

}  // namespace
}  // namespace lapse::simulation
