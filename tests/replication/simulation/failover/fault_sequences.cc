#include "tests/replication/simulation/failover/fault_sequences.h"

namespace lapse::simulation {

const std::vector<std::vector<PlannedFault>>& FaultSequences() {
  using enum Fault;
  constexpr auto kLeader = PlannedFault::Target::kPrimary;
  constexpr auto kOne = PlannedFault::Target::kOneReplica;
  constexpr auto kEach = PlannedFault::Target::kEachReplica;
  // clang-format off
  static const std::vector<std::vector<PlannedFault>> sequences{
      // The primary stops while replicas that lack its last writes are still listed.
      {{kCutFromPeers, kLeader, 0, 0, 2'000},
       {kResetStreams, kLeader, 0, 0, 0},
       {kStop, kLeader, 100, 400, 700}},
      // It goes on alone, and is then away for long.
      {{kCutFromPeers, kLeader, 0, 0, 4'000},
       {kKill, kLeader, 1'500, 1'500, 4'000}},
      // etcd revokes a lease that was renewed after the replicas' last promises.
      {{kCutFromPeers, kLeader, 0, 0, 4'000},
       {kLateCommits, kLeader, 0, 0, 4'000},
       {kCutFromEtcd, kLeader, 500, 2'500, 3'000},
       {kEarlyRevocation, kLeader, 0, 0, 0}},
      // The replicas restart and find etcd, while the primary leads by their promises.
      {{kCutFromEtcd, kLeader, 0, 0, 6'000},
       {kCutFromEtcd, kEach, 0, 0, 2'500},
       {kKill, kEach, 3'000, 0, 50},
       {kCutFromEtcd, kEach, 0, 0, 0}},
      // Only the replicas find etcd again, and the last promises are slow to arrive.
      {{kCutFromEtcd, kLeader, 0, 0, 7'000},
       {kCutFromEtcd, kEach, 0, 0, 2'500},
       {kSlowPath, kEach, 1'500, 1'000, 3'000}},
      // A replica that is no longer listed is forced while the primary lives.
      {{kCutFromPeers, kLeader, 0, 0, 5'000},
       {kCutFromEtcd, kLeader, 1'300, 300, 4'000},
       {kForce, kOne, 0, 0, 4'000}},
      {{kCutFromPeers, kLeader, 0, 0, 5'000},
       {kCutFromEtcd, kLeader, 2'300, 300, 4'000},
       {kEarlyRevocation, kLeader, 0, 0, 0},
       {kForce, kOne, 0, 0, 4'000}},
      // Listed replicas lose records just as the primary goes.
      {{kPowerLoss, kEach, 0, 0, 100},
       {kKill, kLeader, 0, 300, 4'000}},
      {{kStop, kEach, 0, 0, 100},
       {kRestore, kEach, 2'500, 1'500, 100},
       {kKill, kLeader, 0, 300, 4'000}},
      // The primary's disk fails while it has no replica.
      {{kCutFromPeers, kLeader, 0, 0, 3'000},
       {kFailingDisk, kLeader, 1'300, 300, 2'000},
       {kKill, kLeader, 500, 500, 300}},
      // A switch to a replica that gets the last records late.
      {{kSlowPath, kEach, 0, 0, 2'000},
       {kSwitch, kOne, 0, 300, 3'000}},
      // Listed replicas need a full sync.
      {{kOverrunBacklog, kLeader, 0, 0, 0}},
      {{kCutFromPeers, kOne, 0, 0, 4'000},
       {kOverrunBacklog, kLeader, 1'500, 0, 0}},
      // A replica may be in its full sync while one with less is forced.
      {{kCutFromPeers, kOne, 0, 0, 1'500},
       {kOverrunBacklog, kLeader, 1'000, 0, 0},
       {kForce, kOne, 400, 0, 5'000}}};
  // clang-format on
  return sequences;
}

}  // namespace lapse::simulation
