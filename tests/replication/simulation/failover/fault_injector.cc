#include "tests/replication/simulation/failover/fault_injector.h"

#include <algorithm>
#include <array>
#include <utility>

namespace lapse::simulation {

// Each run leaves some kinds out, so that the rest come together more often.
FaultInjector::FaultInjector(Run& run, ElectedCluster& cluster)
    : run_(run),
      cluster_(cluster),
      faults_{Fault::kCutPair, Fault::kCutFromPeers, Fault::kSwitch, Fault::kFlakyEtcd},
      longest_calm_(absl::Seconds(uint64_t{2} << run.Below(3))),
      calls_per_strike_(run.OneIn(2) ? 8 : 100),
      next_at_(run.OneIn(6) ? absl::ZeroDuration() : absl::Seconds(4)) {
  for (int kind = 0; kind < static_cast<int>(Fault::kCount); ++kind) {
    const auto fault = static_cast<Fault>(kind);
    // Little else happens while all are down.
    const bool ends_all = fault == Fault::kBlackout || fault == Fault::kRollingStop;
    if (run_.OneIn(2)) faults_.insert(faults_.end(), ends_all ? 1 : 1 + run_.Below(3), fault);
  }
  for (const Host& from : cluster.hosts()) {
    for (const Host& to : cluster.hosts()) {
      if (run.OneIn(3)) {
        cluster.network()[{from.name, to.name}].latency = absl::Milliseconds(run.Below(120));
      }
    }
  }
  cluster_.SetHook([this](Host* caller) { caller != nullptr ? OnCall(*caller) : OnStep(); });
}

FaultInjector::~FaultInjector() { cluster_.SetHook(); }

void FaultInjector::Play(absl::Duration until) {
  while (run_.now() < until && run_.failure().empty()) {
    cluster_.Step();
    for (; !postponed_.empty(); postponed_.pop_front()) {
      const auto [fault, host, back_at] = postponed_.front();
      cluster_.checker().OnTrouble(host->name);
      Interrupt(fault, *host, std::max(back_at, run_.now()));
    }
  }
}

absl::Duration FaultInjector::DrawDuration() {
  return absl::Milliseconds(run_.Below(uint64_t{1'000} << run_.Below(4)));
}

void FaultInjector::OnStep() {
  if (run_.OneIn(600)) {
    Host& host = run_.Pick(cluster_.hosts());
    host.old_files = host.memory.disk().image();
  }
  for (Host& host : cluster_.hosts()) {
    if (std::exchange(host.began_sync, false) && host.loaded() &&
        host.node().journal().in_full_sync() && run_.now() >= sync_cut_until_) {
      StrikeAtSync(host);
    }
  }
  while (!sequels_.empty() && sequels_.begin()->first <= run_.now()) {
    const auto [fault, host, until] = sequels_.extract(sequels_.begin()).mapped();
    Inject(fault, *host, until);
  }
  for (Host& host : cluster_.hosts()) WithdrawUnsafeForce(host);
  if (run_.now() < next_at_) return;
  const bool is_whole = cluster_.InSync().size() == cluster_.hosts().size();
  if (Host* primary = cluster_.Leader(); primary != nullptr && is_whole && !run_.OneIn(3)) {
    return PlanSequence(*primary);
  }
  // Faults come in bursts, between which the replicas have time to get back in sync.
  const absl::Duration longest = run_.OneIn(4)   ? longest_calm_
                                 : run_.OneIn(2) ? absl::Milliseconds(1'500)
                                                 : absl::Milliseconds(200);
  next_at_ = run_.now() + absl::Milliseconds(run_.Below(absl::ToInt64Milliseconds(longest)));
  const Fault fault = run_.Pick(faults_);
  Host* primary = fault < Fault::kSwitch && run_.OneIn(2) ? cluster_.Leader() : nullptr;
  const absl::Duration until = DrawEnd();
  Inject(fault, primary != nullptr ? *primary : run_.Pick(cluster_.hosts()), until);
  if (run_.OneIn(2)) PlanSequel(until);
}

void FaultInjector::PlanSequence(Host& primary) {
  using Target = PlannedFault::Target;
  run_.Count(primary.name, "sequence of faults");
  Host* one = &primary;
  while (one == &primary) one = &run_.Pick(cluster_.hosts());
  absl::Duration time = run_.now();
  for (const PlannedFault& planned : run_.Pick(FaultSequences())) {
    time += absl::Milliseconds(planned.after_ms + run_.Below(planned.spread_ms + 1));
    const absl::Duration until =
        time + absl::Milliseconds(planned.length_ms + run_.Below(planned.length_ms / 2 + 1));
    for (Host& host : cluster_.hosts()) {
      const bool is_hit = planned.target == Target::kEachReplica
                              ? &host != &primary
                              : &host == (planned.target == Target::kOneReplica ? one : &primary);
      if (is_hit) sequels_.emplace(time, Pending{planned.fault, &host, until});
    }
  }
  next_at_ = time + absl::Seconds(1) + DrawDuration();
}

// The docs say that --force cannot stop a primary that has lost etcd and does not know of the node.
void FaultInjector::WithdrawUnsafeForce(Host& host) {
  if (!host.wish || host.node().failover().wish() != v1::WISH_FORCE) return;
  for (Host& other : cluster_.hosts()) {
    if (&other == &host || !other.running || other.node().is_replica()) continue;
    const auto is_host = [&](const v1::ClusterMember& member) {
      return &cluster_.HostAt(member.address()) == &host;
    };
    if (std::ranges::none_of(other.node().failover().Read().members(), is_host)) {
      return host.wish.reset();
    }
  }
}

// Most is at stake if the primary goes while another fault lasts, or just after it has ended.
void FaultInjector::PlanSequel(absl::Duration until) {
  Host* primary = cluster_.Leader();
  if (primary == nullptr) return;
  constexpr std::array kEnds{Fault::kKill,        Fault::kPowerLoss, Fault::kWipe,
                             Fault::kStop,        Fault::kStop,      Fault::kFreeze,
                             Fault::kCutFromEtcd, Fault::kCutFromAll};
  const absl::Duration span = until - run_.now() + absl::Milliseconds(300);
  const absl::Duration time = run_.now() + span * (1 + run_.Below(100)) / 100;
  sequels_.emplace(time, Pending{run_.Pick(kEnds), primary, time + DrawDuration()});
  next_at_ = std::max(next_at_, time);
}

void FaultInjector::OnCall(Host& caller) {
  if (caller.line.committing() && caller.running && !caller.node().is_replica() &&
      run_.now() >= struck_until_ && run_.OneIn(calls_per_strike_)) {
    return StrikeAtCommit(caller);
  }
  if (!run_.OneIn(2'000)) return;
  run_.Count(caller.name, "freeze inside a call to etcd");
  Inject(Fault::kFreeze, caller, DrawEnd());
}

// These syncs are too short to be broken off by chance.
void FaultInjector::StrikeAtSync(Host& replica) {
  Host* primary = cluster_.Leader();
  const bool listed = primary != nullptr && cluster_.InSync().contains(replica.name);
  if (!listed && !run_.OneIn(12)) return;
  sync_cut_until_ = DrawEnd();
  Inject(Fault::kCutFromPeers, replica, sync_cut_until_);
  // One with files then misses the election, and one without stands in it with no data.
  if (replica.durable) Inject(Fault::kCutFromEtcd, replica, sync_cut_until_ + absl::Seconds(4));
  if (!listed) return PlanSequel(sync_cut_until_);
  run_.Count(replica.name, "full sync of a listed replica broken off");
  cluster_.ResetStreams(replica);
  Inject(Fault::kKill, *primary, DrawEnd() + absl::Seconds(2));
  next_at_ = sync_cut_until_ + absl::Seconds(3);
}

// The moments in which a change of the in-sync list is in doubt are too short to be met by chance.
void FaultInjector::StrikeAtCommit(Host& primary) {
  run_.Count(primary.name, "fault during a commit");
  const absl::Duration until = run_.now() + absl::Milliseconds(1'000 + run_.Below(2'500));
  struck_until_ = next_at_ = until + absl::Seconds(1);
  Inject(Fault::kCutFromPeers, primary, struck_until_);
  switch (run_.Below(3)) {
    case 0:
      return Inject(Fault::kPowerLoss, primary, until);
    case 1:
      return Inject(Fault::kCutFromEtcd, primary, struck_until_ + DrawDuration());
    default:
      Inject(Fault::kLateCommits, primary, until);
      sequels_.emplace(until - absl::Milliseconds(run_.Below(100)),
                       Pending{Fault::kKill, &primary, until + absl::Seconds(3) + DrawDuration()});
  }
}

void FaultInjector::Inject(Fault fault, Host& host, absl::Duration until) {
  if (fault < Fault::kCutOneWay) return void(postponed_.push_back({fault, &host, until}));
  run_.Trace(host.name, "has a fault until ", until);
  if (fault < Fault::kCutFromEtcd) return BreakNetwork(fault, host, until);
  cluster_.checker().OnTrouble(host.name);
  if (fault < Fault::kFreeze) return BreakEtcd(fault, host, until);
  fault < Fault::kPriority ? BreakHost(fault, host, until) : Operate(fault, host, until);
}

void FaultInjector::BreakNetwork(Fault fault, Host& host, absl::Duration until) {
  Network& network = cluster_.network();
  const Host* other = &host;
  while (other == &host) other = &run_.Pick(cluster_.hosts());
  Path& out = network[{host.name, other->name}];
  Path& in = network[{other->name, host.name}];
  const bool outward = run_.OneIn(2);
  Path& either = outward ? out : in;
  if (fault < Fault::kCutFromPeers || fault == Fault::kSlowPath) {
    run_.Trace(host.name, outward ? "to " : "from ", other->name);
  }
  switch (fault) {
    case Fault::kCutOneWay:
      run_.Count(host.name, "link cut one way");
      either.cut = until;
      break;
    case Fault::kCutPair:
      run_.Count(host.name, "link cut both ways");
      out.cut = in.cut = until;
      break;
    case Fault::kCutFromPeers:
      run_.Count(host.name, "cut from peers");
      for (const Host& peer : cluster_.hosts()) {
        network[{host.name, peer.name}].cut = network[{peer.name, host.name}].cut = until;
      }
      if (run_.OneIn(3)) cluster_.ResetStreams(host);
      break;
    case Fault::kSlowPath:
      run_.Count(host.name, "slow link");
      either.slow = until + DrawDuration();
      either.slow_delay = absl::Milliseconds(run_.Below(uint64_t{250} << run_.Below(4)));
      break;
    case Fault::kOverrunBacklog:
      cluster_.ResetStreams(host);
      if (host.leads() && host.awake() && !host.stopping) host.OverrunBacklog();
      break;
    default:
      run_.Count(host.name, "streams reset");
      cluster_.ResetStreams(host);
  }
}

void FaultInjector::TroubleAll() {
  for (const Host& host : cluster_.hosts()) cluster_.checker().OnTrouble(host.name);
}

void FaultInjector::BreakEtcd(Fault fault, Host& host, absl::Duration until) {
  EtcdModel& etcd = cluster_.etcd();
  switch (fault) {
    case Fault::kCutFromEtcd:
      run_.Count(host.name, "cut from etcd");
      host.line.faults().cut = until;
      break;
    case Fault::kCutFromAll:
      run_.Count(host.name, "cut from etcd and peers");
      host.line.faults().cut = until;
      return BreakNetwork(Fault::kCutFromPeers, host, until);
    case Fault::kFlakyEtcd:
      run_.Count("etcd", "flaky etcd");
      for (Host& each : cluster_.hosts()) each.line.faults().flaky = until + (until - run_.now());
      return TroubleAll();
    case Fault::kLateCommits:
      run_.Count(host.name, "late commits");
      host.line.faults().late_commits = until;
      break;
    case Fault::kEtcdOutage:
      run_.Count("etcd", "etcd outage that extends leases");
      etcd.LoseLeader(until - run_.now());
      return TroubleAll();
    case Fault::kEtcdUnreachable:
      run_.Count("etcd", "etcd outage in which leases lapse");
      etcd.BecomeUnreachable(until - run_.now());
      // Some find it again later than others.
      if (run_.OneIn(2)) host.line.faults().cut = until + DrawDuration();
      return TroubleAll();
    case Fault::kDeposedEtcdLeader:
      etcd.LoseLeader(absl::ZeroDuration());
      host.line.faults().misled = until;
      break;
    default:
      if (host.running) etcd.RevokeEarly(host.node().id());
  }
}

void FaultInjector::BreakHost(Fault fault, Host& host, absl::Duration until) {
  MemoryDisk& disk = host.memory.disk();
  switch (fault) {
    case Fault::kFreeze:
      run_.Count(host.name, "freeze");
      host.faults.frozen = until;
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
    case Fault::kStalledApplier:
      run_.Count(host.name, "stalled applier");
      host.faults.stalled_applier = until;
      break;
    default:
      host.clock_rate = run_.Pick(kClockRates);
  }
}

void FaultInjector::Operate(Fault fault, Host& host, absl::Duration until) {
  if (fault == Fault::kPriority) {
    host.priority = static_cast<int>(run_.Below(4));
    return host.Configure();
  }
  if (fault == Fault::kApplyDelay) {
    host.apply_delay_ms = run_.OneIn(4) ? 0 : absl::ToInt64Milliseconds(until - run_.now());
    return host.Configure();
  }
  // It asks more than `lapse promote` would let through, which must do no harm either.
  if (!host.running) return;
  const bool force = fault == Fault::kForce;
  run_.Trace(host.name, force ? "is to be promoted by force" : "is to be promoted");
  if (force) cluster_.checker().OnForce(host.name);
  host.Wish(force ? v1::WISH_FORCE : v1::WISH_SWITCH, until);
  WithdrawUnsafeForce(host);
  // A switch is over too soon to meet with other faults by chance.
  if (Host* primary = cluster_.Leader(); primary != nullptr && run_.OneIn(2)) {
    primary->line.faults().flaky = until;
  }
}

void FaultInjector::Interrupt(Fault fault, Host& host, absl::Duration until) {
  run_.Trace(host.name, "is down until ", until);
  switch (fault) {
    case Fault::kStop:
      cluster_.Stop(host, until);
      host.old_files = host.memory.disk().image();  // Its manifest says that the log is whole.
      break;
    case Fault::kWipe:
      run_.Count(host.name, "lost disk");
      cluster_.Crash(host, false, until);
      return cluster_.ReplaceFiles(host, {});
    case Fault::kRestore:
      run_.Count(host.name, "disk restored from an older copy");
      run_.OneIn(2) ? cluster_.Crash(host, false, until) : cluster_.Stop(host, until);
      return cluster_.ReplaceFiles(host, host.old_files);
    case Fault::kBlackout:
      run_.Count("all", "restart of all");
      TroubleAll();
      for (Host& each : cluster_.hosts()) {
        cluster_.Crash(each, run_.OneIn(2), DrawEnd());
      }
      break;
    case Fault::kRollingStop:
      run_.Count("all", "stop of one after another");
      for (Host& each : cluster_.hosts()) {
        cluster_.Stop(each, absl::InfiniteDuration());
        for (int step = 0; step < 40; ++step) cluster_.Step();
      }
      for (Host& each : cluster_.hosts()) each.faults.down = DrawEnd();
      break;
    default:
      run_.Count(host.name, fault == Fault::kKill ? "kill" : "power loss");
      cluster_.Crash(host, fault == Fault::kPowerLoss, until);
  }
}

}  // namespace lapse::simulation
