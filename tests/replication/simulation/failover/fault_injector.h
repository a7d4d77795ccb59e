#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include <vector>

#include "tests/replication/simulation/failover/elected_cluster.h"
#include "tests/replication/simulation/failover/fault_sequences.h"

namespace lapse::simulation {

// Draws what breaks in a cluster and what its operator does, and when.
class FaultInjector {
 public:
  FaultInjector(Run& run, ElectedCluster& cluster);
  FaultInjector(const FaultInjector&) = delete;
  FaultInjector& operator=(const FaultInjector&) = delete;
  ~FaultInjector();

  // Runs the cluster under faults until that time.
  void Play(absl::Duration until);

 private:
  struct Pending {
    Fault fault;
    Host* host;
    absl::Duration until;
  };

  void OnStep();
  void OnCall(Host& caller);
  absl::Duration DrawDuration();
  absl::Duration DrawEnd() { return run_.now() + DrawDuration(); }
  void StrikeAtSync(Host& replica);
  void StrikeAtCommit(Host& primary);
  void PlanSequence(Host& primary);
  void PlanSequel(absl::Duration until);
  void Inject(Fault fault, Host& host, absl::Duration until);
  void BreakNetwork(Fault fault, Host& host, absl::Duration until);
  void BreakEtcd(Fault fault, Host& host, absl::Duration until);
  void BreakHost(Fault fault, Host& host, absl::Duration until);
  void Operate(Fault fault, Host& host, absl::Duration until);
  void Interrupt(Fault fault, Host& host, absl::Duration until);
  void TroubleAll();
  void WithdrawUnsafeForce(Host& host);

  Run& run_;
  ElectedCluster& cluster_;
  std::vector<Fault> faults_;
  absl::Duration longest_calm_;
  uint64_t calls_per_strike_;
  absl::Duration next_at_;
  absl::Duration struck_until_;
  absl::Duration sync_cut_until_;
  std::multimap<absl::Duration, Pending> sequels_;
  // A node cannot be destroyed inside its own call, so faults that end one wait here.
  std::deque<Pending> postponed_;
};

}  // namespace lapse::simulation
