// The parts of Cluster that make trouble: what breaks, and what an operator does.

#include <array>

#include "tests/replication/simulation/cluster.h"

namespace lapse::simulation {

enum class Cluster::Fault : uint8_t {
  kCutLink,
  kKill,
  kPowerLoss,
  kFullDisk,
  kFailingSyncs,
  kDiskFailsSoon,
  kClockJump,
  kApplyDelay,
  kApplyPause,
  kMemoryLimit,
  kCompaction,
  kPlannedPromotion,
  kUnplannedPromotion,
  kNewUpstream,
  kCount,
};

// Each run leaves some kinds out, so that the rest come together more often.
void Cluster::DrawFaults() {
  steps_per_fault_ = uint64_t{8} << run_.Below(4);
  faults_ = {Fault::kCutLink, Fault::kNewUpstream};
  for (int kind = 0; kind < static_cast<int>(Fault::kCount); ++kind) {
    faults_.insert(faults_.end(), run_.Below(3), static_cast<Fault>(kind));
  }
}

void Cluster::Inject(Fault fault, Machine& machine) {
  static constexpr std::array kPolicies{"allkeys-lru", "allkeys-lfu", "allkeys-random",
                                        "volatile-ttl"};
  const std::string& name = machine.name();
  MemoryDisk& disk = machine.memory_node().disk();
  const bool replica = machine.upstream() != nullptr;
  switch (fault) {
    case Fault::kCutLink:
      if (replica && machine.link()->connected()) run_.Count(name, "cut link");
      machine.CutLink();
      break;
    case Fault::kKill:
    case Fault::kPowerLoss:
      return Crash(machine, fault == Fault::kPowerLoss);
    case Fault::kFullDisk:
      run_.Count(name, "full disk");
      return disk.FailWrites();
    case Fault::kFailingSyncs:
      run_.Count(name, "failing fsync");
      return disk.FailSyncs();
    case Fault::kDiskFailsSoon:
      run_.Count(name, "disk fails soon");
      return disk.FailAfter(run_.Below(16));
    case Fault::kClockJump:
      run_.Count(name, "clock jump");
      return machine.clock().StepWallClock(absl::Milliseconds(run_.Below(4'000)) -
                                           absl::Seconds(2));
    case Fault::kApplyDelay:
      run_.Count(name, "apply delay");
      machine.Configure("replica-apply-delay-ms", absl::StrCat(run_.Below(200)));
      break;
    case Fault::kApplyPause:
      run_.Trace(name, "paused");
      if (replica) machine.node().applier().faults().Pause();
      break;
    case Fault::kMemoryLimit:
      machine.Configure("maxmemory-policy", run_.Pick(kPolicies));
      machine.Configure("maxmemory", absl::StrCat(machine.node().store().used_bytes() + 100));
      break;
    case Fault::kCompaction:
      machine.node().compactor().Request();
      break;
    case Fault::kPlannedPromotion:
      return BeginHandover(machine);
    case Fault::kUnplannedPromotion:
      if (replica && machine.Follow(nullptr)) run_.Count(name, "unplanned promotion");
      break;
    case Fault::kNewUpstream:
    case Fault::kCount:
      // Seldom one of its own replicas, since nothing is written in a cycle.
      if (Machine& other = run_.Pick(machines_);
          &other != &machine && (PrimaryOf(other) != &machine || run_.OneIn(8))) {
        machine.Follow(&other);
      }
  }
  machine.Check();
}

void Cluster::Crash(Machine& machine, bool loses_power) {
  run_.Count(machine.name(), loses_power ? "power loss" : "kill");
  for (Machine& other : machines_) {
    if (other.upstream() == &machine) other.CutLink();
  }
  // An operator may give it another role while it is down.
  Machine* upstream = machine.upstream();
  if (run_.OneIn(8)) upstream = &run_.Pick(machines_);
  machine.Crash(loses_power, upstream == &machine ? nullptr : upstream);
}

// As `lapse promote` does it.
void Cluster::BeginHandover(Machine& replica) {
  Machine* primary = replica.upstream();
  if (handover_ || primary == nullptr) return;
  if (!primary->node().admission().PauseWrites(absl::Milliseconds(run_.Below(500))).ok()) return;
  run_.Trace(primary->name(), "pauses writes for ", replica.name());
  handover_ = {primary, &replica, {primary->newest_epoch_id(), primary->place().sequence}};
}

void Cluster::ContinueHandover() {
  const auto [from, to, last] = *handover_;
  if (!from->node().admission().writes_paused() || to->upstream() != from) return handover_.reset();
  run_.Require(from->place().sequence == last.sequence, from->name(), "wrote during a pause");
  if (to->node().loading() || to->newest_epoch_id() != last.epoch_id ||
      to->place().sequence < last.sequence) {
    return;
  }
  handover_.reset();
  if (!to->Follow(nullptr) || !from->Follow(to)) return;
  run_.Count(to->name(), "planned promotion");
  run_.Require(chronicle_.Holds(to->place(), last), to->name(), "lost writes in a planned switch");
}

void Cluster::Heal(Machine& machine) {
  run_.Trace(machine.name(), "healed");
  machine.memory_node().disk().Mend();
  machine.node().applier().faults().Resume();
  machine.Configure("maxmemory", "0");
  machine.Configure("replica-apply-delay-ms", "0");
}

Machine* Cluster::PrimaryOf(Machine& machine) const {
  Machine* top = &machine;
  for (size_t hops = 0; hops < machines_.size(); ++hops) {
    if (top->upstream() == nullptr) return top;
    top = top->upstream();
  }
  return nullptr;
}

}  // namespace lapse::simulation
