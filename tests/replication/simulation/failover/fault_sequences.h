#pragma once

#include <cstdint>
#include <vector>

namespace lapse::simulation {

// FaultInjector relies on the order of the groups.
enum class Fault : uint8_t {
  // These end a run of a node.
  kKill,
  kPowerLoss,
  kWipe,
  kRestore,
  kStop,
  kBlackout,
  kRollingStop,

  kCutOneWay,
  kCutPair,
  kCutFromPeers,
  kSlowPath,
  kResetStreams,
  kOverrunBacklog,

  kCutFromEtcd,
  kCutFromAll,
  kFlakyEtcd,
  kLateCommits,
  kEtcdOutage,
  kEtcdUnreachable,
  kDeposedEtcdLeader,
  kEarlyRevocation,

  kFreeze,
  kFailingDisk,
  kHungDisk,
  kStalledApplier,
  kDrift,

  // These are an operator's doing.
  kPriority,
  kApplyDelay,
  kSwitch,
  kForce,
  kCount,
};

// One fault of a sequence. Its time and length are drawn.
struct PlannedFault {
  enum class Target : uint8_t { kPrimary, kOneReplica, kEachReplica };

  Fault fault;
  Target target;
  // After the fault before it. It may come up to `spread_ms` later.
  int after_ms;
  int spread_ms;
  // It may last up to half as long again.
  int length_ms;
};

// Combinations that chance would seldom bring together. Each begins in a cluster with a primary.
const std::vector<std::vector<PlannedFault>>& FaultSequences();

}  // namespace lapse::simulation
