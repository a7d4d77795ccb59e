#include "tests/replication/simulation/cluster.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"

namespace lapse::simulation {

Cluster::Cluster(Run& run) : run_(run) {
  machines_.emplace_back(run, chronicle_, "A", nullptr);
  for (const char* name : {"B", "C", "D"}) {
    if (machines_.size() == 3 && run.OneIn(2)) break;
    machines_.emplace_back(run, chronicle_, name, &run.Pick(machines_));
  }
  DrawFaults();
}

Cluster::~Cluster() {
  for (Machine& machine : machines_) machine.CutLink();
}

void Cluster::Advance(absl::Duration time) {
  run_.Advance(time);
  for (Machine& machine : machines_) machine.clock().Advance(time);
}

void Cluster::Step() {
  Advance(absl::Microseconds(1 + run_.Below(run_.OneIn(100) ? 100'000 : 500)));
  Machine& machine = run_.Pick(machines_);
  if (run_.OneIn(steps_per_fault_)) return Inject(run_.Pick(faults_), machine);
  if (run_.OneIn(60)) return Heal(machine);
  if (handover_ && run_.OneIn(10)) return ContinueHandover();
  if (run_.OneIn(4)) return Work(machine);
  if (machine.upstream() == nullptr || run_.OneIn(5)) return clients_.Step(machine);
  Stream(machine);
}

void Cluster::Expire(Machine& machine) {
  const uint64_t before = machine.place().sequence;
  machine.memory_node().ExpireDueKeys();
  machine.Check();
  const uint64_t expired = machine.place().sequence;
  if (expired > before) run_.Count(machine.name(), "expiry");
  if (machine.clients().empty() || !run_.OneIn(2)) return;
  machine.clients().front().connection.gate().Evict();
  if (machine.place().sequence > expired) run_.Count(machine.name(), "eviction");
}

void Cluster::Work(Machine& machine) {
  switch (run_.Below(machine.upstream() == nullptr ? 5 : 6)) {
    case 0:
    case 1:
      machine.SyncLog();
      break;
    case 2:
      machine.Compact();
      break;
    case 3:
      machine.node().Maintain();
      machine.node().store().reclaimer().Drain();
      break;
    case 4:
      Expire(machine);
      break;
    default:
      if (machine.Verify()) run_.Count(machine.name(), "verification under faults");
  }
  machine.Check();
}

// The errors of a link are judged by the machine, and lead to a new one.
void Cluster::Stream(Machine& replica) {
  MemoryLink& link = *replica.link();
  const auto likely = [this] { return !run_.OneIn(3); };
  if (!link.connected()) {
    const absl::Status status = run_.OneIn(3) ? replica.Connect() : absl::OkStatus();
    if (absl::StrContains(status.message(), "cycle")) run_.Count(replica.name(), "cycle found");
    if (absl::StrContains(status.message(), "wiped")) run_.Count(replica.name(), "wipe refused");
  }
  if (link.probing() && run_.OneIn(3)) link.SendProbe();
  if (link.connected() && likely()) link.DeliverProbe();
  if (link.connected() && likely()) replica.Send().IgnoreError();
  for (int i = 0; i < 3 && link.connected() && likely(); ++i) {
    replica.Deliver(run_.OneIn(4) ? size_t{16} << run_.Below(14) : SIZE_MAX).IgnoreError();
    // A full sync may have begun and ended within this turn.
    if (replica.node().journal().in_full_sync()) replica.Check();
  }
  if (likely()) replica.Apply();
  replica.Check();
}

bool Cluster::Settle(Machine& machine, Machine& primary) {
  machine.SyncLog();
  machine.node().Maintain();
  machine.Compact();
  const bool idle = clients_.Finish(machine) && !machine.node().log().failing();
  if (&machine == &primary) return idle;
  // An operator steps in only where the nodes are meant to wait for one.
  if (PrimaryOf(machine) != &primary && !machine.Follow(&primary)) return false;
  MemoryLink& link = *machine.link();
  if (!link.connected() && absl::StrContains(machine.Connect().message(), "wiped")) {
    machine.Follow(machine.upstream());
    return false;
  }
  if (link.probing()) link.SendProbe();
  for (int i = 0; i < 8; ++i) {
    if (link.connected()) link.DeliverProbe();
    if (link.connected() && machine.Send().ok()) machine.Deliver(SIZE_MAX).IgnoreError();
    machine.Apply();
    machine.Check();
  }
  return idle && machine.place().sequence == primary.place().sequence &&
         machine.newest_epoch_id() == primary.newest_epoch_id() && machine.Verify();
}

void Cluster::Converge() {
  constexpr int kMostRounds = 200;
  run_.Trace("all", "faults end");
  handover_.reset();
  for (Machine& machine : machines_) Heal(machine);
  Machine* primary = PrimaryOf(run_.Pick(machines_));
  if (primary == nullptr) primary = &machines_.front();
  std::set<const Machine*> settled;
  for (int round = 0; round < kMostRounds && run_.failure().empty(); ++round) {
    Advance(absl::Milliseconds(250));
    const uint64_t sequence = primary->place().sequence;
    const bool leads = primary->Follow(nullptr);
    for (Machine& machine : machines_) {
      if ((leads || &machine == primary) && Settle(machine, *primary)) settled.insert(&machine);
    }
    if (!leads || primary->place().sequence != sequence) settled.clear();
    if (settled.size() == machines_.size()) return;
  }
  for (const Machine& machine : machines_) {
    run_.Require(settled.contains(&machine), machine.name(), "does not converge on ",
                 primary->name());
  }
}

}  // namespace lapse::simulation
