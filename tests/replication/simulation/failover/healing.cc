#include "tests/replication/simulation/failover/healing.h"

#include <algorithm>
#include <functional>

#include "absl/strings/match.h"

namespace lapse::simulation {
namespace {

constexpr const char* kHealing = "Healing:";
// How long a promise binds a replica, on the slowest clock.
constexpr absl::Duration kLongestPromise = absl::Milliseconds(3'400);

class Healing {
 public:
  Healing(Run& run, ElectedCluster& cluster) : run_(run), cluster_(cluster) {}

  void Converge() {
    cluster_.SetWriting(false);
    // It must last, since a commit may still be on its way.
    absl::Duration differed_at = run_.now();
    const absl::Duration force_at = run_.now() + absl::Seconds(15);
    const auto have_agreed = [&] {
      if (run_.now() > force_at) ForceIfDataIsGone();
      if (!Agree()) differed_at = run_.now();
      return run_.now() > differed_at + kLeaseTime;
    };
    StepUntil(absl::Seconds(25), have_agreed, "the cluster does not converge");
    if (!run_.failure().empty()) return;
    Host& primary = *cluster_.Leader();
    cluster_.ShowKeys(primary);
    const Keyspace data = primary.memory.Contents();
    for (Host& host : cluster_.hosts()) {
      run_.Require(host.memory.Contents() == data, kHealing, host.name, " differs from ",
                   primary.name);
      cluster_.checker().OnConverged(host.name, host.DumpSetAside());
    }
    cluster_.SetWriting(true);
  }

  void WriteWithoutEtcd() {
    constexpr absl::Duration kOutage = absl::Seconds(6);
    Host& primary = *cluster_.Leader();
    const absl::Duration began_at = run_.now();
    EtcdModel& etcd = cluster_.etcd();
    run_.OneIn(2) ? etcd.LoseLeader(kOutage) : etcd.BecomeUnreachable(kOutage);
    cluster_.SetHook([&](Host*) {
      const absl::Duration written_at =
          std::max(began_at, cluster_.checker().last_acknowledged_at());
      const bool goes_on = primary.leads() && run_.now() < written_at + absl::Seconds(1);
      run_.Require(goes_on || etcd.reachable(), kHealing, "writes stop in an outage of etcd alone");
    });
    while (run_.failure().empty() && !etcd.reachable()) cluster_.Step();
    cluster_.SetHook();
    run_.Count(primary.name, "writes throughout an outage of etcd");
  }

  void WriteWithoutReplica() {
    Host* primary = cluster_.Leader();
    Host* replica = primary;
    while (replica == primary) replica = &run_.Pick(cluster_.hosts());
    const absl::Duration began_at = run_.now();
    cluster_.Crash(*replica, true, absl::InfiniteDuration());
    // That is before its lease lapses.
    StepUntil(
        absl::Milliseconds(1'600), [&] { return !cluster_.InSync().contains(replica->name); },
        "a dead replica stays in sync");
    const auto has_written = [&] {
      return cluster_.checker().last_acknowledged_at() > began_at + absl::Seconds(3);
    };
    StepUntil(absl::Seconds(3), has_written, "writes stop for a dead replica");
    run_.Require(primary->leads(), kHealing, "the primary goes with a dead replica");
  }

  // It keeps running, and is in touch with its replicas.
  void ReplaceLivePrimary() {
    Host& primary = *cluster_.Leader();
    // One that keeps nothing needs no disk.
    if (run_.OneIn(2) || !primary.durable) {
      primary.line.faults().cut = absl::InfiniteDuration();
    } else {
      primary.faults.failing_disk = absl::InfiniteDuration();
      primary.memory.disk().FailWrites();
    }
    const auto is_replaced = [&] {
      return cluster_.Leader() != nullptr && cluster_.Leader() != &primary;
    };
    StepUntil(kLongestPromise + absl::Seconds(1), is_replaced,
              "a primary that has lost etcd or its disk is not replaced");
    if (run_.failure().empty()) cluster_.ShowKeys(*cluster_.Leader());
  }

  void ReplaceDeadPrimary() {
    const auto has_leader = [&] { return cluster_.Leader() != nullptr; };
    const char* failure = "the cluster does not replace its primary";
    const Roster& roster = cluster_.etcd().roster();
    const uint64_t epoch = roster.epoch_number();
    // The last writes are still on their way.
    for (int step = 0; step < 20; ++step) cluster_.Step();
    cluster_.Crash(*cluster_.Leader(), true, absl::InfiniteDuration());
    const absl::Duration patience = kLongestPromise + absl::Seconds(1);
    Host& replica = run_.Pick(cluster_.hosts());
    if (cluster_.hosts().size() == 2 || run_.OneIn(3)) {
      StepUntil(patience, has_leader, failure);
    } else if (replica.running) {
      run_.Count(replica.name, "disk hangs throughout an election");
      replica.faults.hung_disk = absl::InfiniteDuration();
      // One more lease for the disk, which is less than the longer election-wait.
      StepUntil(patience + kLeaseTime, has_leader, failure);
    } else {
      StepUntil(patience, [&] { return roster.epoch_number() > epoch; }, failure);
      if (!run_.failure().empty()) return;
      Host& winner = cluster_.HostAt(roster.primary()->address());
      run_.Count(winner.name, "disk of the winner hangs");
      winner.faults.hung_disk = absl::InfiniteDuration();
      StepUntil(patience + kLeaseTime + cluster_.settings().election_wait, has_leader, failure);
    }
    if (run_.failure().empty()) cluster_.ShowKeys(*cluster_.Leader());
  }

 private:
  // Restored files may all be of a history that the cluster has left.
  void ForceIfDataIsGone() {
    Host& host = cluster_.hosts().front();
    if (host.wish || cluster_.etcd().roster().has_primary() ||
        !cluster_.checker().HaveLostFiles(cluster_.InSync()) ||
        !absl::StrContains(host.node().failover().Read().obstacle(), "another cluster's data")) {
      return;
    }
    run_.Count(host.name, "operator needed");
    cluster_.checker().OnForce(host.name);
    host.Wish(v1::WISH_FORCE, absl::InfiniteDuration());
  }

  bool Agree() {
    Host* primary = cluster_.Leader();
    if (primary == nullptr || !primary->node().store().takes_writes()) {
      return false;
    }
    const Roster& roster = cluster_.etcd().roster();
    const auto is_settled = [&](const Roster::Member& member) {
      return member.member().serving() && member.registration.wish() == v1::WISH_UNSPECIFIED;
    };
    const auto is_level = [&](Host& host) {
      return &host == primary ||
             (host.upstream == primary && host.node().links().upstream_connected() &&
              host.node().serving() &&
              host.node().applied_sequence() == primary->node().log().last_sequence());
    };
    const size_t count = cluster_.hosts().size();
    return roster.members.size() == count && cluster_.InSync().size() == count &&
           std::ranges::all_of(roster.members, is_settled) &&
           std::ranges::all_of(cluster_.hosts(), is_level);
  }

  void StepUntil(absl::Duration patience, const std::function<bool()>& done, const char* failure) {
    const absl::Duration give_up_at = run_.now() + patience;
    while (run_.failure().empty() && !done()) {
      run_.Require(run_.now() < give_up_at, kHealing, failure);
      cluster_.Step();
    }
  }

  Run& run_;
  ElectedCluster& cluster_;
};

}  // namespace

void RequireHealing(Run& run, ElectedCluster& cluster) {
  cluster.Calm();
  Healing healing(run, cluster);
  healing.Converge();
  if (!run.failure().empty()) return;
  switch (run.Below(6)) {
    case 0:
      healing.WriteWithoutEtcd();
      return healing.Converge();
    case 1:
      return healing.WriteWithoutReplica();
    case 2:
      return healing.ReplaceLivePrimary();
    default:
      healing.ReplaceDeadPrimary();
  }
}

}  // namespace lapse::simulation
