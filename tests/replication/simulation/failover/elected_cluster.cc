#include "tests/replication/simulation/failover/elected_cluster.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"

namespace lapse::simulation {

ElectedCluster::ElectedCluster(Run& run)
    : run_(run),
      election_wait_(absl::Seconds(run.OneIn(2) ? 1 : 8)),
      etcd_(run, [this](const auto& before, const auto& after) { OnEtcdChange(before, after); }) {
  const int count = run.OneIn(2) ? 3 : 2 + static_cast<int>(run.Below(3));
  for (int number = 0; number < count; ++number) {
    hosts_.emplace_back(run, etcd_, number, election_wait_,
                        [this](Host& host, absl::Duration time) { WaitInCall(host, time); });
  }
  DrawFaults();
}

ElectedCluster::~ElectedCluster() {
  for (Host& host : hosts_) host.link.reset();
}

void ElectedCluster::Play(absl::Duration time) {
  while (run_.now() < time && run_.failure().empty()) {
    Step();
    for (; !postponed_.empty(); postponed_.pop_front()) {
      const auto [fault, host] = postponed_.front();
      Interrupt(fault, *host, run_.now() + DrawDuration());
    }
  }
}

void ElectedCluster::Step() {
  const absl::Duration time =
      absl::Microseconds(1'000 + run_.Below(run_.OneIn(3) ? 40'000 : 6'000));
  run_.Advance(time);
  for (Host& host : hosts_) host.clock.Advance(time * host.clock_rate);
  etcd_.Tick();
  if (!calm_ && run_.now() >= faults_begin_at_ && run_.OneIn(steps_per_fault_)) InjectSomeFault();
  TakeTurn(calm_ ? hosts_[++steps_ % hosts_.size()] : run_.Pick(hosts_));
  ledger_.CheckWriters(etcd_.roster());
}

void ElectedCluster::OnEtcdChange(const Roster& before, const Roster& after) {
  ledger_.OnChange(before, after);
  for (Host& host : hosts_) {
    // A watch may be broken.
    if (host.running && host.line.open() && Likely()) host.WakeElector();
  }
}

void ElectedCluster::TakeTurn(Host& host) {
  if (!host.running && run_.now() >= host.faults.down) host.Start();
  if (!host.awake()) return;
  Node& node = host.node();
  if (host.wish && (run_.now() >= host.wish_until || host.leads())) {
    host.wish.reset();
    host.WakeElector();
  }
  if (run_.now() >= host.faults.failing_disk) host.memory.disk().Mend();
  const bool disk_answers = run_.now() >= host.faults.hung_disk;
  if (!node.started() && disk_answers && (calm_ || run_.OneIn(8))) host.Load();
  if (node.started()) {
    const bool was_primary = !node.is_replica();
    const uint64_t sequence = node.log().last_sequence();
    if (host.connections.size() < 3) host.connections.emplace_back(node);
    Serve(host, run_.Pick(host.connections));
    if (disk_answers && run_.OneIn(6)) Upkeep(host);
    run_.Require(!was_primary || host.leads() || node.log().last_sequence() == sequence, host.name,
                 "appends without a lease");
    if (disk_answers && Likely()) KeepRole(host);
    if (disk_answers && host.link) Stream(host);
    if (node.is_replica() && Likely()) node.applier().RunSlice();
    host.NoteData();
  }
  if (host.leads() && std::exchange(checked_epoch_, etcd_.roster().epoch_number()) !=
                          etcd_.roster().epoch_number()) {
    host.has_served = true;
    ledger_.CheckData(host);
  }
  if (Likely()) host.StepElector();
}

void ElectedCluster::Upkeep(Host& host) {
  Node& node = host.node();
  node.CheckLease(host.clock.Monotonic());  // As each turn of an I/O thread does.
  host.memory.ExpireDueKeys();
  host.memory.Maintain();
  node.compactor().RunSlice();
}

// As the role thread does it.
void ElectedCluster::KeepRole(Host& host) {
  Node& node = host.node();
  if (node.role_changes().empty()) return;
  host.link.reset();
  host.upstream = nullptr;
  if (!Likely()) return;
  const bool was_syncing = node.journal().syncing();
  node.role_changes().RunAll();
  if (was_syncing && !node.journal().syncing()) run_.Count(host.name, "full sync dropped");
  const int64_t port = node.options().primary.value_or(PrimaryAddress()).grpc_port;
  const auto upstream = std::ranges::find(hosts_, port, &Host::grpc_port);
  run_.Trace(host.name, node.is_replica() ? "follows " : "leads ", port);
  if (upstream == hosts_.end()) return;
  host.upstream = &*upstream;
  host.link.emplace(upstream->memory, host.memory);
}

void ElectedCluster::Stream(Host& replica) {
  Host& upstream = *replica.upstream;
  MemoryLink& link = *replica.link;
  if (run_.now() < std::max(replica.faults.cut_from_peers, upstream.faults.cut_from_peers)) return;
  if (upstream.awake() && upstream.loaded()) {
    if (!link.connected() && (calm_ || run_.OneIn(3))) Connect(replica);
    if (link.probing() && Likely()) link.Probe();
    if (link.connected() && Likely()) link.Send().IgnoreError();
  }
  for (int i = 0; i < 3 && link.connected() && Likely(); ++i) Deliver(replica);
}

void ElectedCluster::Connect(Host& replica) {
  Node& node = replica.node();
  const int full_syncs = replica.link->full_syncs();
  if (const absl::Status status = replica.link->Connect(); !status.ok()) {
    run_.Trace(replica.name, status);
    if (!absl::StrContains(status.message(), "wiped")) return;
    run_.Count(replica.name, "wipe refused");
    // Only an operator can accept the loss.
    if (calm_ || run_.OneIn(20)) node.may_be_wiped() = true;
    return;
  }
  Node& upstream = replica.upstream->node();
  const bool resumed = replica.link->full_syncs() == full_syncs;
  run_.Count(replica.name, resumed ? "resume" : "full sync");
  run_.Require(upstream.journal().lineage().PositionAt(UINT64_MAX).epoch_number() >=
                   node.options().primary->elected_epoch,
               replica.name, "takes a stream from an older epoch");
  const uint64_t received = node.log().last_sequence();
  const Authorship last{node.journal().lineage().AuthorOf(received).epoch_id(), received};
  const bool could_resume = received > 0 && replica.Holds(last) && replica.upstream->Holds(last) &&
                            received >= upstream.log().files().start().sequence;
  run_.Require(resumed || !could_resume, replica.name, "takes a full sync though it could resume");
}

void ElectedCluster::Deliver(Host& replica) {
  MemoryLink& link = *replica.link;
  const bool begins = !link.probing() && link.sender().progress().loading;
  const std::vector<size_t> at_stake = begins ? ledger_.AtStake(replica) : std::vector<size_t>();
  const absl::StatusOr<bool> delivered = link.Deliver();
  if (!delivered.ok()) run_.Trace(replica.name, delivered.status());
  if (begins) ledger_.OnFullSync(replica, at_stake);
  // These syncs are too short to be broken off by chance.
  if (begins && replica.node().journal().syncing() && !calm_ && run_.OneIn(8)) {
    link.Cut();
    replica.faults.cut_from_peers = run_.now() + DrawDuration();
  }
  const Node& upstream = replica.upstream->node();
  replica.has_served = replica.has_served || (delivered.value_or(false) && !upstream.is_replica());
}

void ElectedCluster::Serve(Host& host, Host::Connection& connection) {
  if (connection.unanswered) {
    host.node().log().Flush().IgnoreError();
    if (calm_ || run_.OneIn(3)) Answer(host, connection);
    return;
  }
  Words request = std::exchange(connection.parked, {});
  if (request.empty()) {
    if (calm_ || !run_.OneIn(host.node().is_replica() ? 20 : 2)) return;
    connection.sent_at = run_.now();
    request = {"SET", absl::StrCat("<", ++keys_, ">"), "value"};
    // It leaves the primary something to append of its own accord.
    if (run_.OneIn(10)) request = {"PSETEX", "brief", absl::StrCat(1 + run_.Below(3'000)), "value"};
  }
  const std::string reply = connection.client.RunInBatch(request);
  run_.Trace(host.name, request[0], " ", request[1], ": ", reply);
  Session& session = connection.client.session();
  if (session.parking) {
    if (request[0] == "SET") run_.Count(host.name, "write held by a switch");
    connection.parked = std::move(request);
  } else if (absl::StrContains(reply, "its lease")) {
    run_.Count(host.name, "write refused for want of a lease");
  } else if (request[0] == "WAIT" && reply.starts_with(":")) {
    ledger_.OnWait(host, connection.write, std::stoul(reply.substr(1)), etcd_.roster());
  } else if (request[0] == "SET" && reply == "+OK") {
    connection.write = ledger_.OnWrite(request[1], session.last_write, connection.sent_at);
    connection.unanswered = true;
    // Otherwise other things happen before the reply leaves.
    if (run_.OneIn(2)) Answer(host, connection);
  } else {
    host.node().log().Flush().IgnoreError();
    session.owed = {};
  }
}

// As Conversation::output() does it.
void ElectedCluster::Answer(Host& host, Host::Connection& connection) {
  Node& node = host.node();
  Session& session = connection.client.session();
  node.log().Flush().IgnoreError();
  const bool may_tell = node.MayTell(session.owed);
  if (node.Disowns(session.owed)) {
    run_.Count(host.name, "write left unanswered");
  } else if (may_tell) {
    if (!host.leads()) run_.Count(host.name, "write acknowledged after a handover");
    ledger_.OnAcknowledged(host, connection.write);
    if (run_.OneIn(3)) connection.parked = {"WAIT", absl::StrCat(hosts_.size() - 1), "300"};
  } else {
    return;
  }
  session.owed = {};
  connection.unanswered = false;
}

Host* ElectedCluster::Leader() {
  const auto found = std::ranges::find_if(hosts_, &Host::leads);
  return found == hosts_.end() ? nullptr : &*found;
}

bool ElectedCluster::Agree() {
  Host* primary = Leader();
  if (primary == nullptr || primary->node().store().due_policy() != DuePolicy::kExpire) {
    return false;
  }
  const Roster& roster = etcd_.roster();
  const auto is_settled = [&](const Roster::Member& member) {
    return member.member().serving() && member.registration.wish() == v1::WISH_UNSPECIFIED;
  };
  const auto is_level = [&](Host& host) {
    return &host == primary ||
           (host.upstream == primary && host.link->probing() && host.node().serving() &&
            host.node().applied_sequence() == primary->node().log().last_sequence());
  };
  return roster.members.size() == hosts_.size() &&
         std::ranges::all_of(roster.members, is_settled) && std::ranges::all_of(hosts_, is_level);
}

void ElectedCluster::StepUntil(absl::Duration patience, const std::function<bool()>& done,
                               const char* failure) {
  const absl::Duration give_up_at = run_.now() + patience;
  while (run_.failure().empty() && !done()) {
    run_.Require(run_.now() < give_up_at, "the cluster", failure);
    Step();
  }
}

void ElectedCluster::Converge() {
  run_.Trace("all", "faults end");
  calm_ = true;
  etcd_.Heal();
  for (Host& host : hosts_) {
    host.faults = {};
    host.line.faults() = {};
    host.wish_until = {};
    host.priority = std::max(host.priority, 1);
    host.Configure("replica-priority", host.priority);
    host.Configure("replica-apply-delay-ms", 0);
  }
  // It must last, since a commit may still be on its way.
  absl::Duration differed_at = run_.now();
  const auto have_agreed = [&] {
    if (!Agree()) differed_at = run_.now();
    return run_.now() > differed_at + kLeaseTime;
  };
  StepUntil(absl::Seconds(20), have_agreed, "does not converge");
  if (!run_.failure().empty()) return;
  Host& primary = *Leader();
  ledger_.CheckData(primary);
  for (Host& host : hosts_) {
    run_.Require(host.memory.Contents() == primary.memory.Contents(), host.name, "differs from ",
                 primary.name);
    ledger_.CheckSetAside(host);
  }
  ReplacePrimary(primary);
}

void ElectedCluster::ReplacePrimary(Host& primary) {
  const auto has_leader = [&] { return Leader() != nullptr; };
  const char* failure = "does not replace its primary";
  const uint64_t epoch = etcd_.roster().epoch_number();
  Crash(primary, true, absl::InfiniteDuration());
  Host& replica = run_.Pick(hosts_);
  if (hosts_.size() == 2) return StepUntil(3 * kLeaseTime, has_leader, failure);
  if (replica.running) {
    run_.Count(replica.name, "disk hangs throughout an election");
    replica.faults.hung_disk = absl::InfiniteDuration();
    // One lease for the primary and one for the disk, which is less than the longer election-wait.
    return StepUntil(3 * kLeaseTime, has_leader, failure);
  }
  StepUntil(3 * kLeaseTime, [&] { return etcd_.roster().epoch_number() > epoch; }, failure);
  if (!run_.failure().empty()) return;
  const int64_t port = etcd_.roster().primary()->registration.peer_grpc_port();
  Host& winner = *std::ranges::find(hosts_, port, &Host::grpc_port);
  run_.Count(winner.name, "disk of the winner hangs");
  winner.faults.hung_disk = absl::InfiniteDuration();
  StepUntil(2 * kLeaseTime + election_wait_, has_leader, failure);
}

}  // namespace lapse::simulation
