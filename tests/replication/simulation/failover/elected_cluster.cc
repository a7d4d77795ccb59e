#include "tests/replication/simulation/failover/elected_cluster.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <string>

#include "absl/strings/match.h"

namespace lapse::simulation {
namespace {

ClusterSettings DrawSettings(Run& run) {
  constexpr std::array kMaxLossesMs{0, 0, 100, 300, 1'000, 1'000};
  return {.election_wait = absl::Seconds(run.OneIn(3) ? 1 : 8),
          .max_loss = absl::Milliseconds(run.Pick(kMaxLossesMs))};
}

uint32_t PortOf(const std::string& address) {
  return std::stoul(address.substr(address.rfind(':') + 1));
}

}  // namespace

ElectedCluster::ElectedCluster(Run& run)
    : run_(run),
      settings_(DrawSettings(run)),
      checker_(run, {settings_.max_loss, settings_.election_wait, kClockRates.front(),
                     kClockRates.back()}),
      etcd_(run, [this](const auto& before, const auto& after) { OnEtcdChange(before, after); }) {
  run.Trace("all", "failover-max-loss ", settings_.max_loss, ", election-wait ",
            settings_.election_wait);
  const int count = run.OneIn(2) ? 3 : 2 + static_cast<int>(run.Below(3));
  for (int number = 0; number < count; ++number) {
    hosts_.emplace_back(run, etcd_, number, settings_,
                        [this](Host& host, absl::Duration time) { WaitInCall(host, time); });
  }
}

void ElectedCluster::Step() {
  const absl::Duration time =
      absl::Microseconds(1'000 + run_.Below(run_.OneIn(8) ? 40'000 : 16'000));
  run_.Advance(time);
  for (Host& host : hosts_) host.clock.Advance(time * host.clock_rate);
  etcd_.Tick();
  hook_(nullptr);
  StepStreams();
  TakeTurn(calm_ ? hosts_[++steps_ % hosts_.size()] : run_.Pick(hosts_));
  AskRoles();
}

void ElectedCluster::Calm() {
  run_.Trace("all", "faults end");
  calm_ = true;
  etcd_.Heal();
  for (auto& [ends, path] : network_) path = {};
  for (Host& host : hosts_) {
    host.faults = {};
    host.line.faults() = {};
    host.wish_until = {};
    host.priority = std::max(host.priority, 1);
    host.apply_delay_ms = 0;
    host.Configure();
  }
}

void ElectedCluster::WaitInCall(Host& host, absl::Duration time) {
  const absl::Duration until = run_.now() + time;
  // Calls nest, so that one returns only after those inside it. That would be a stall.
  if (calm_ && std::ranges::count_if(hosts_, &Host::in_elector) > 1) return;
  if (!calm_ && run_.OneIn(8)) Step();
  hook_(&host);
  while (run_.now() < std::max(until, host.faults.frozen)) Step();
}

Host& ElectedCluster::HostAt(const std::string& address) {
  return *std::ranges::find(hosts_, PortOf(address), &Host::grpc_port);
}

Checker::Names ElectedCluster::InSyncAt(const Roster& roster) {
  Checker::Names names;
  for (const v1::InSyncNode& node : roster.epoch.in_sync()) {
    names.insert(HostAt(node.address()).name);
  }
  return names;
}

void ElectedCluster::OnEtcdChange(const Roster& before, const Roster& after) {
  run_.Require(after.epoch_number() >= before.epoch_number(), "etcd", "goes back an epoch");
  if (after.epoch_number() > before.epoch_number()) {
    const v1::Election& election = *after.epoch.elections().rbegin();
    checker_.OnElection(HostAt(election.winner()).name, election, InSyncAt(before));
  }
  CountChanges(before, after);
  for (Host& host : hosts_) {
    // A watch may be broken.
    if (host.running && host.line.open() && Likely()) host.WakeElector();
  }
}

void ElectedCluster::CountChanges(const Roster& before, const Roster& after) {
  if (before.epoch.resignation().empty() &&
      absl::StrContains(after.epoch.resignation(), "its log")) {
    run_.Count("etcd", "handover from a failing disk");
  }
  if (before.epoch.in_sync_version() == 0 ||
      after.epoch.in_sync_version() <= before.epoch.in_sync_version()) {
    return;
  }
  const int growth = after.epoch.in_sync_size() - before.epoch.in_sync_size();
  if (growth != 0) run_.Count("etcd", growth > 0 ? "replica listed" : "replica taken off the list");
}

void ElectedCluster::StepStreams() {
  for (PeerStream& stream : streams_) {
    const Host& upstream = stream.upstream();
    const Host& replica = stream.replica();
    if ((upstream.awake() || !upstream.running) && Likely()) stream.StepUpstream();
    if (replica.awake() && replica.disk_answers() && Likely()) stream.StepReplica();
  }
  streams_.remove_if([](const PeerStream& stream) { return stream.over(); });
}

void ElectedCluster::TakeTurn(Host& host) {
  if (!host.running && run_.now() >= host.faults.down) host.Start();
  if (!host.awake()) return;
  if (host.stopping) return host.StepElector();
  Node& node = host.node();
  if (host.wish && (run_.now() >= host.wish_until || host.leads())) {
    host.wish.reset();
    host.WakeElector();
  }
  if (run_.now() >= host.faults.failing_disk) host.memory.disk().Mend();
  if (!node.started() && host.disk_answers() && (calm_ || run_.OneIn(8))) Load(host);
  if (node.started()) {
    const bool was_primary = !node.is_replica();
    const uint64_t sequence = node.log().last_sequence();
    Serve(host);
    if (host.disk_answers() && run_.OneIn(8)) Upkeep(host);
    // Each flush wakes the sync thread.
    if (host.disk_answers() && node.log().commits_on_sync() && Likely()) node.log().Maintain();
    run_.Require(!was_primary || host.leads() || node.log().last_sequence() == sequence, host.name,
                 "appends without a lease");
    if (host.disk_answers() && Likely()) KeepRole(host);
    if (node.is_replica() && run_.now() >= host.faults.stalled_applier && Likely()) {
      node.applier().RunSlice();
      run_.Require(node.applier().error().ok(), host.name, "cannot apply its log");
      if (HasLateKeys(node.store())) run_.Count(host.name, "rename behind a replica's snapshot");
    }
    if (node.journal().in_full_sync()) checker_.OnSyncing(host.name);
  }
  if (Likely()) host.StepElector();
}

void ElectedCluster::Load(Host& host) {
  host.Load();
  if (std::exchange(host.harmed, false)) checker_.OnKeysKept(host.name, host.ListKeys());
}

void ElectedCluster::ShowKeys(Host& primary) {
  primary.listed_epoch = primary.node().Header().position().epoch_number();
  checker_.OnPrimaryKeys(primary.name, primary.listed_epoch, primary.ListKeys());
}

void ElectedCluster::Serve(Host& host) {
  constexpr size_t kConnections = 4;
  const bool leads = host.leads();
  if (leads && host.listed_epoch != host.node().Header().position().epoch_number()) ShowKeys(host);
  host.connections.remove_if([](const ClientConnection& each) { return each.closed(); });
  while (host.connections.size() < kConnections) {
    host.connections.emplace_back(run_, checker_, host.node(), host.name, hosts_.size() - 1);
  }
  ClientConnection& chosen =
      *std::next(host.connections.begin(), static_cast<int>(run_.Below(kConnections)));
  if (chosen.idle() && (!host.node().is_replica() || run_.OneIn(4))) {
    const bool writes = leads ? !run_.OneIn(3) : run_.OneIn(4);
    if (!writes) {
      chosen.SendRead();
    } else if (writing_) {
      chosen.SendWrite();
    }
  }
  for (ClientConnection& connection : host.connections) {
    if (Likely()) connection.Serve();
  }
  const auto writes_snapshot = [](Host& any) {
    return any.running && IsWritingSnapshot(any.node().store());
  };
  if (leads && writing_ && host.disk_answers() && std::ranges::any_of(hosts_, writes_snapshot)) {
    host.RenameToFirstStripe();
  }
}

void ElectedCluster::Upkeep(Host& host) {
  Node& node = host.node();
  node.admission().CheckLease(host.clock.Monotonic());  // As each turn of an I/O thread does.
  host.memory.ExpireDueKeys();
  host.memory.Maintain();
  if (node.is_replica() && host.durable && run_.OneIn(30)) node.compactor().Request();
  node.compactor().RunSlice();
  if (node.is_replica() && IsWritingSnapshot(node.store())) {
    Host* leader = Leader();
    if (leader != nullptr && leader->awake() && leader->disk_answers()) {
      leader->RenameToFirstStripe();
    }
  }
  if (node.lease().rests_on_promises()) run_.Count(host.name, "lease kept by promises");
  if (!etcd_.roster().has_primary() &&
      absl::StrContains(node.failover().Read().obstacle(), "is not in sync")) {
    run_.Count(host.name, "election waits for a listed node");
  }
}

void ElectedCluster::StopFollowing(Host& host) {
  for (PeerStream& stream : streams_) {
    if (&stream.replica() == &host) stream.CloseAt(host);
  }
  host.upstream = nullptr;
}

// As the role thread does it.
void ElectedCluster::KeepRole(Host& host) {
  Node& node = host.node();
  if (!node.roles().changes().empty()) {
    StopFollowing(host);
    if (!Likely()) return;
    const bool was_syncing = node.journal().in_full_sync();
    node.roles().changes().RunAll();
    if (was_syncing && !node.journal().in_full_sync()) run_.Count(host.name, "full sync dropped");
    const int64_t port = node.options().primary.value_or(PrimaryAddress()).grpc_port;
    const auto upstream = std::ranges::find(hosts_, port, &Host::grpc_port);
    run_.Trace(host.name, node.is_replica() ? "follows " : "leads ", port);
    if (upstream != hosts_.end()) host.upstream = &*upstream;
    host.dials_at = {};
  }
  // Only an operator can accept the loss.
  if (std::exchange(host.refuses_wipe, false) && checker_.may_need_operator() &&
      (calm_ || run_.OneIn(4))) {
    node.roles().may_be_wiped() = true;
  }
  if (host.upstream != nullptr && !host.linked && run_.now() >= host.dials_at) {
    streams_.emplace_back(run_, checker_, network_, *host.upstream, host);
  }
}

void ElectedCluster::AskRoles() {
  const auto may_say_so = [](Host& host) { return host.awake() && !host.node().is_replica(); };
  if (std::ranges::count_if(hosts_, may_say_so) < 2) return;
  Checker::Names primaries;
  for (Host& host : hosts_) {
    if (!may_say_so(host)) continue;
    if (NodeClient client(host.node()); SaysItIsPrimary(client)) primaries.insert(host.name);
  }
  checker_.OnPrimaries(primaries);
}

Host* ElectedCluster::Leader() {
  const auto found = std::ranges::find_if(hosts_, &Host::leads);
  return found == hosts_.end() ? nullptr : &*found;
}

void ElectedCluster::CloseStreams(const Host& host, absl::Duration noticed_at) {
  for (PeerStream& stream : streams_) stream.CloseAt(host, noticed_at);
}

void ElectedCluster::ResetStreams(const Host& host) {
  for (PeerStream& stream : streams_) {
    if (&stream.upstream() == &host || &stream.replica() == &host) stream.Reset();
  }
}

void ElectedCluster::NoteHarm(Host& host, bool files) {
  host.harmed = true;
  checker_.OnDataLost(host.name, files);
}

void ElectedCluster::Crash(Host& host, bool loses_power, absl::Duration until) {
  // A machine without power sends nothing more, and closes no connection.
  for (PeerStream& stream : streams_) {
    if (loses_power) stream.DropMessagesOf(host);
  }
  CloseStreams(host, loses_power && !calm_ ? until : absl::ZeroDuration());
  host.Kill();
  if (loses_power) host.LosePower();
  if (loses_power || !host.durable) NoteHarm(host, false);
  host.faults.down = until;
  host.faults.frozen = {};
}

void ElectedCluster::ReplaceFiles(Host& host, const MemoryDisk::Image& files) {
  host.memory.disk().Restore(files);
  NoteHarm(host, true);
}

// The clients and the role thread go first. The node still renews its lease.
void ElectedCluster::Drain(Host& host) {
  constexpr absl::Duration kDrainTime = absl::Seconds(2);
  host.stopping = true;
  host.connections.clear();
  host.node().log().Flush().IgnoreError();
  StopFollowing(host);
  const auto is_open = [&](const PeerStream& stream) {
    return &stream.upstream() == &host && stream.sending();
  };
  const absl::Duration give_up_at = run_.now() + kDrainTime;
  while (!host.awake() || (run_.now() < give_up_at && std::ranges::any_of(streams_, is_open))) {
    Step();
  }
  CloseStreams(host);
}

// As Serve() does it on SIGTERM.
void ElectedCluster::Stop(Host& host, absl::Duration until) {
  if (!host.awake()) return Crash(host, false, until);
  run_.Count(host.name, "stop");
  Drain(host);
  const absl::Duration began_at = run_.now();
  const uint64_t failures = host.line.failures();
  const bool was_in_touch = host.node().failover().Read().etcd_error().empty();
  host.faults.down = absl::InfiniteDuration();
  const uint64_t revocations = etcd_.early_revocations();
  const Roster::Member* registered = etcd_.roster().primary();
  const bool was_named =
      registered != nullptr && registered->registration.node_id() == host.node().id();
  host.Stop();
  host.faults.down = until;
  if (!host.durable) NoteHarm(host, false);
  const bool was_prompt = run_.now() - began_at < absl::Milliseconds(200);
  if (was_in_touch && was_named && was_prompt && host.line.failures() == failures &&
      etcd_.early_revocations() == revocations) {
    checker_.OnCleanStop(host.name, began_at, until);
    if (host.IsTroubled()) checker_.OnTrouble(host.name);
  }
}

}  // namespace lapse::simulation
