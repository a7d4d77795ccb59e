#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include "tests/replication/simulation/failover/etcd_model.h"
#include "tests/replication/simulation/failover/host.h"
#include "tests/replication/simulation/failover/ledger.h"

namespace lapse::simulation {

// Two to four hosts and their etcd, and the scheduler that decides what happens to them next.
// While a host waits for etcd, further steps are taken inside its call.
class ElectedCluster {
 public:
  explicit ElectedCluster(Run& run);
  ElectedCluster(const ElectedCluster&) = delete;
  ElectedCluster& operator=(const ElectedCluster&) = delete;
  ~ElectedCluster();

  // Runs clients and faults for that long.
  void Play(absl::Duration time);
  // Ends all faults. The hosts must come to agree, and then replace a primary in good time.
  void Converge();

 private:
  enum class Fault : uint8_t;

  void Step();
  void OnEtcdChange(const Roster& before, const Roster& after);
  // Whether a thread gets its turn.
  bool Likely() { return calm_ || !run_.OneIn(3); }
  void TakeTurn(Host& host);
  void Upkeep(Host& host);
  void KeepRole(Host& host);
  void Stream(Host& replica);
  void Connect(Host& replica);
  void Deliver(Host& replica);
  void Serve(Host& host, Host::Connection& connection);
  void Answer(Host& host, Host::Connection& connection);
  Host* Leader();
  bool Agree();
  void ReplacePrimary(Host& primary);
  void StepUntil(absl::Duration patience, const std::function<bool()>& done, const char* failure);

  // These are in elected_faults.cc.
  void DrawFaults();
  void InjectSomeFault();
  void WaitInCall(Host& host, absl::Duration time);
  void Inject(Fault fault, Host& host);
  void Interrupt(Fault fault, Host& host, absl::Duration until);
  void Crash(Host& host, bool loses_power, absl::Duration until);
  void Stop(Host& host, absl::Duration until);
  void CutLinksTo(const Host& host);
  absl::Duration DrawDuration();

  Run& run_;
  const absl::Duration election_wait_;
  EtcdModel etcd_;
  std::deque<Host> hosts_;
  Ledger ledger_{run_, hosts_};
  std::vector<Fault> faults_;
  uint64_t steps_per_fault_ = 0;
  absl::Duration faults_begin_at_;
  // A node cannot be destroyed inside its own call, so faults that end one wait here.
  std::deque<std::pair<Fault, Host*>> postponed_;
  bool calm_ = false;
  uint64_t steps_ = 0;
  uint64_t keys_ = 0;
  uint64_t checked_epoch_ = 0;
};

}  // namespace lapse::simulation
