// The parts of ElectedCluster that make trouble: what breaks, and what an operator does.

#include <algorithm>

#include "tests/replication/simulation/failover/elected_cluster.h"

namespace lapse::simulation {

enum class ElectedCluster::Fault : uint8_t {
  // These end a run of a node.
  kKill,
  kPowerLoss,
  kWipe,
  kStop,
  kBlackout,
  kRollingStop,

  kFreeze,
  kCutFromEtcd,
  kCutFromPeers,
  kCutFromBoth,
  kFlakyEtcd,
  kEtcdOutage,
  kDeposedEtcdLeader,
  kFailingDisk,
  kHungDisk,
  kDrift,
  kPriority,
  kApplyDelay,
  // These are an operator's wishes.
  kSwitch,
  kForce,
  kCount,
};

// Each run leaves some kinds out, so that the rest come together more often.
void ElectedCluster::DrawFaults() {
  steps_per_fault_ = uint64_t{40} << run_.Below(4);
  faults_begin_at_ = run_.OneIn(4) ? absl::ZeroDuration() : absl::Seconds(3);
  faults_ = {Fault::kCutFromPeers, Fault::kSwitch, Fault::kSwitch, Fault::kFlakyEtcd};
  for (int kind = 0; kind < static_cast<int>(Fault::kCount); ++kind) {
    const auto fault = static_cast<Fault>(kind);
    // Little else happens while all are down.
    const bool ends_all = fault == Fault::kBlackout || fault == Fault::kRollingStop;
    if (run_.OneIn(2)) faults_.insert(faults_.end(), ends_all ? 1 : 1 + run_.Below(3), fault);
  }
}

absl::Duration ElectedCluster::DrawDuration() {
  return absl::Milliseconds(run_.Below(uint64_t{1'000} << run_.Below(4)));
}

void ElectedCluster::InjectSomeFault() {
  const Fault fault = run_.Pick(faults_);
  Host* primary = fault < Fault::kSwitch && run_.OneIn(2) ? Leader() : nullptr;
  Host& host = primary != nullptr ? *primary : run_.Pick(hosts_);
  if (fault < Fault::kFreeze) {
    postponed_.emplace_back(fault, &host);
  } else {
    Inject(fault, host);
  }
}

void ElectedCluster::WaitInCall(Host& host, absl::Duration time) {
  if (calm_) return;
  const absl::Duration until = run_.now() + time;
  if (run_.OneIn(8)) Step();
  if (run_.OneIn(2'000)) {
    run_.Count(host.name, "freeze inside a call to etcd");
    Inject(Fault::kFreeze, host);
  }
  while (run_.now() < std::max(until, host.faults.frozen)) Step();
}

void ElectedCluster::Inject(Fault fault, Host& host) {
  const absl::Duration time = DrawDuration();
  const absl::Duration until = run_.now() + time;
  MemoryDisk& disk = host.memory.disk();
  run_.Trace(host.name, "has a fault until ", until);
  switch (fault) {
    case Fault::kFreeze:
      run_.Count(host.name, "freeze");
      host.faults.frozen = until;
      break;
    case Fault::kCutFromEtcd:
      run_.Count(host.name, "cut from etcd");
      host.line.faults().cut = until;
      break;
    case Fault::kCutFromPeers:
      run_.Count(host.name, "cut from peers");
      host.faults.cut_from_peers = until;
      if (run_.OneIn(2)) CutLinksTo(host);
      break;
    case Fault::kCutFromBoth:
      run_.Count(host.name, "cut from both");
      host.line.faults().cut = host.faults.cut_from_peers = until;
      break;
    case Fault::kFlakyEtcd:
      for (Host& each : hosts_) each.line.faults().flaky = until + time;
      break;
    case Fault::kEtcdOutage:
      run_.Count("etcd", "etcd outage");
      return etcd_.LoseLeader(time);
    case Fault::kDeposedEtcdLeader:
      etcd_.LoseLeader(absl::ZeroDuration());
      host.line.faults().misled = until;
      break;
    case Fault::kFailingDisk:
      run_.Count(host.name, "failing disk");
      host.faults.failing_disk = until;
      if (run_.OneIn(2)) return disk.FailAfter(run_.Below(12));
      return run_.OneIn(3) ? disk.FailSyncs() : disk.FailWrites();
    case Fault::kHungDisk:
      run_.Count(host.name, "hung disk");
      host.faults.hung_disk = until;
      break;
    case Fault::kDrift:
      host.clock_rate = run_.Pick(kClockRates);
      break;
    case Fault::kPriority:
      host.priority = static_cast<int>(run_.Below(4));
      return host.Configure("replica-priority", host.priority);
    case Fault::kApplyDelay:
      return host.Configure("replica-apply-delay-ms",
                            run_.OneIn(4) ? 0 : absl::ToInt64Milliseconds(time));
    default:
      // It asks more than `lapse promote` would let through, which must do no harm either.
      if (!host.running) break;
      host.wish.emplace(host.node().failover(),
                        fault == Fault::kForce ? v1::WISH_FORCE : v1::WISH_SWITCH);
      host.wish_until = until;
      // A switch is over too soon to meet with other faults by chance.
      if (Host* primary = Leader(); primary != nullptr && run_.OneIn(2)) {
        primary->line.faults().flaky = until;
      }
      host.WakeElector();
  }
}

void ElectedCluster::Interrupt(Fault fault, Host& host, absl::Duration until) {
  switch (fault) {
    case Fault::kStop:
      return Stop(host, until);
    case Fault::kWipe:
      run_.Count(host.name, "wipe");
      Crash(host, false, until);
      host.memory.disk().Restore({});
      host.stored_origin = 0;
      return ledger_.OnWiped(host);
    case Fault::kBlackout:
      run_.Count("all", "restart of all");
      ledger_.OnBlackout(etcd_.roster(), election_wait_ / kClockRates.back());
      for (Host& each : hosts_) Crash(each, run_.OneIn(2), run_.now() + DrawDuration());
      break;
    case Fault::kRollingStop:
      // Each is elected in its turn, so the last epoch has one member.
      for (Host& each : hosts_) {
        Stop(each, absl::InfiniteDuration());
        for (int step = 0; step < 40; ++step) Step();
      }
      for (Host& each : hosts_) each.faults.down = run_.now() + DrawDuration();
      break;
    default:
      run_.Count(host.name, fault == Fault::kKill ? "kill" : "power loss");
      Crash(host, fault == Fault::kPowerLoss, until);
  }
}

void ElectedCluster::Crash(Host& host, bool loses_power, absl::Duration until) {
  CutLinksTo(host);
  host.Kill();
  if (loses_power) host.memory.disk().LosePowerAndTear(run_.random());
  host.faults.down = until;
  host.faults.frozen = {};
}

void ElectedCluster::Stop(Host& host, absl::Duration until) {
  if (!host.awake()) return Crash(host, false, until);
  run_.Count(host.name, "stop");
  host.node().log().Flush().IgnoreError();
  for (Host& replica : hosts_) {
    for (int i = 0; i < 10 && replica.upstream == &host && replica.awake(); ++i) Stream(replica);
  }
  CutLinksTo(host);
  host.faults.down = absl::InfiniteDuration();
  host.Stop();
  host.faults.down = until;
}

void ElectedCluster::CutLinksTo(const Host& host) {
  for (Host& replica : hosts_) {
    if (replica.upstream == &host) replica.link->Cut();
  }
}

}  // namespace lapse::simulation
