#include "tests/replication/simulation/machine.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "common/check.h"

namespace lapse::simulation {
namespace {

constexpr std::array kFsyncPolicies{"always", "everysec", "no"};
// That of a MemoryNode which starts as a replica.
constexpr int kFirstConfiguredPort = 6379;

Words DrawFlags(Run& run, const std::string& fsync_policy) {
  const auto either = [&](uint64_t odds, const char* rare, const char* usual) {
    return run.OneIn(odds) ? rare : usual;
  };
  // clang-format off
  return {"--databases", "2",
          "--appendfsync", fsync_policy,
          "--appendonly", either(5, "no", "yes"),
          "--io-threads", either(4, "4", "2"),  // It decides the number of stripes.
          "--repl-backlog-size", either(2, "1kb", "1mb"),
          "--auto-aof-rewrite-min-size", either(2, "4kb", "64mb"),
          "--active-expire-mode", either(4, "sampled", "exact"),
          "--replica-expired-reads", either(4, "serve", "hide"),
          "--replica-read-wait-ms", either(2, "20", "300")};
  // clang-format on
}

}  // namespace

Machine::Machine(Run& run, Chronicle& chronicle, std::string name, Machine* upstream)
    : run_(run),
      chronicle_(chronicle),
      name_(std::move(name)),
      fsync_policy_(run.Pick(kFsyncPolicies)),
      flags_(DrawFlags(run, fsync_policy_)),
      node_(clock_, upstream != nullptr ? kReplica : kPrimary, flags_, run.random().Next()) {
  // No two clocks agree, whether wall or monotonic.
  clock_.Advance(absl::Milliseconds(run.Below(10'000)));
  run_.Trace(name_, "appendfsync ", fsync_policy_, ", durable ", node_->journal().durable());
  if (upstream != nullptr) configured_port_ = kFirstConfiguredPort;
  BeginRole(upstream);
}

Place Machine::PlaceOf(uint64_t sequence) {
  return {node_->journal().lineage().AuthorOf(sequence).epoch_id(), sequence};
}

uint64_t Machine::newest_epoch_id() {
  return node_->journal().lineage().PositionAt(UINT64_MAX).epoch_id();
}

void Machine::Check() {
  const bool syncing = node_->journal().in_full_sync();
  if (std::exchange(was_syncing_, syncing) && !syncing) survives_power_loss_ = {};
  run_.Require(node_->applier().error().ok(), name_, "cannot apply its log");
  if (node_->loading()) return;
  if (HasLateKeys(node_->store())) {
    run_.Count(name_, upstream_ == nullptr ? "rename behind a primary's snapshot"
                                           : "rename behind a replica's snapshot");
  }
  Fingerprint data = FingerprintOf(node_->store());
  const Place now = place();
  if (chronicled_ && now.sequence > chronicled_->sequence) {
    chronicled_->sequence = now.sequence;
    return chronicle_.Extend(*chronicled_, std::move(data), run_.now());
  }
  const std::string difference = chronicle_.Difference(now, data);
  run_.Require(difference.empty(), name_, "differs from the primary's history at sequence ",
               now.sequence, ": ", difference);
  if (upstream_ != nullptr && !node_->log().failing()) survives_kill_ = place();
}

void Machine::OnAcknowledged(Place write) {
  if (!chronicled_ || chronicled_->epoch_id != write.epoch_id) return;
  if (write.sequence > survives_kill_.sequence) survives_kill_ = write;
  if (fsync_policy_ == "always" && write.sequence > survives_power_loss_.sequence) {
    survives_power_loss_ = write;
  }
}

void Machine::SyncLog() {
  Log& log = node_->log();
  const uint64_t start = log.files().start().byte;
  log.Maintain();
  if (log.files().start().byte > start) run_.Count(name_, "unnamed backlog trimmed");
  if (fsync_policy_ != "no" && !log.failing() && !node_->journal().in_full_sync()) {
    survives_power_loss_ = survives_kill_;
  }
}

void Machine::Compact() {
  const Log& log = node_->log();
  const Compactor::State before = node_->compactor().state();
  const bool sync_failed = log.sync_failed();
  const uint64_t start = log.files().start().byte;
  const size_t files = log.files().count();
  node_->compactor().RunSlice();
  const Compactor::State after = node_->compactor().state();
  if (after.ended > before.ended) {
    run_.Count(name_, after.last_status.ok() ? "compaction" : "failed compaction");
    if (!after.last_status.ok()) run_.Trace(name_, after.last_status);
  } else if (after.running) {
    run_.Count(name_, before.running ? "compaction in slices" : "compaction begun");
  } else if (log.files().count() > files) {
    run_.Count(name_, "rotation");
  }
  if (log.files().start().byte > start) run_.Count(name_, "log trimmed");
  if (sync_failed && !log.sync_failed()) run_.Count(name_, "failed fsync healed");
}

void Machine::Apply() {
  Applier& applier = node_->applier();
  if (applier.faults().paused() && !applier.loading() && run_.OneIn(2)) {
    if (applier.Step(1, {}).value_or(0) > 0) run_.Count(name_, "step while paused");
  } else {
    applier.RunSlice();
  }
}

absl::Status Machine::CheckLinkError(const absl::Status& status) {
  if (status.ok()) return status;
  run_.Trace(name_, status);
  // The others would mean that a node sent nonsense, which a full sync would then hide.
  run_.Require(absl::IsResourceExhausted(status) || absl::IsOutOfRange(status) ||
                   absl::IsUnavailable(status) || absl::IsFailedPrecondition(status),
               name_, "lost its link: ", status.ToString());
  if (absl::IsOutOfRange(status)) run_.Count(name_, "fell behind the backlog");
  return status;
}

absl::Status Machine::Connect() {
  if (node_->journal().in_full_sync()) run_.Count(name_, "interrupted full sync");
  const int full_syncs = link_->full_syncs();
  LAPSE_RETURN_IF_ERROR(CheckLinkError(link_->Connect()));
  if (upstream_->upstream_ != nullptr) run_.Count(name_, "chain");
  const bool resumed = link_->full_syncs() == full_syncs;
  run_.Count(name_, resumed ? "resume" : "full sync");

  const Place received = PlaceOf(node_->log().last_sequence());
  const LogFiles& offered = upstream_->node_->log().files();
  const bool could_resume = node_->journal().whole() && !node_->loading() &&
                            received.sequence > 0 &&
                            received.sequence >= offered.start().sequence &&
                            chronicle_.Holds(upstream_->PlaceOf(offered.end().sequence), received);
  run_.Require(resumed || !could_resume, name_, "takes a full sync though it could resume");
  return absl::OkStatus();
}

absl::Status Machine::Send() { return CheckLinkError(link_->Send().status()); }

absl::Status Machine::Deliver(size_t max_bytes) {
  const absl::StatusOr<bool> delivered = link_->Deliver(max_bytes);
  if (node_->journal().in_full_sync() &&
      absl::StrContains(delivered.status().message(), "cannot sync /memory:")) {
    // The new manifest may have its name, so either the old files or the new are in force.
    survives_kill_ = survives_power_loss_ = {};
  }
  answered_ = answered_ || delivered.value_or(false);
  return CheckLinkError(delivered.status());
}

void Machine::CutLink() {
  if (link_) link_->Cut();
}

// As the admin service does it.
bool Machine::Verify() {
  Verifier& verifier = node_->applier().verifier();
  if (!std::exchange(verifying_, true)) verifier.Begin().IgnoreError();
  if (!node_->links().upstream_connected() || node_->loading() ||
      node_->applier().faults().paused()) {
    verifier.Fail(absl::UnavailableError("the replica is not following"));
  }
  const auto result = verifier.TakeResult();
  if (!result) return false;
  verifying_ = false;
  run_.Require(!absl::IsInternal(result->status()), name_,
               "cannot be verified: ", result->status().ToString());
  if (!result->ok()) return false;
  run_.Require((*result)->differing_intervals() == 0, name_, "is falsely said to differ");
  return true;
}

bool Machine::Follow(Machine* upstream) {
  if (upstream == nullptr && upstream_ == nullptr) return true;
  CutLink();
  // The address only sets the role, since a Node dials no one.
  const Words command = upstream != nullptr ? Words{"REPLICAOF", "primary.invalid", "6379"}
                                            : Words{"REPLICAOF", "NO", "ONE"};
  const bool was_syncing = node_->journal().in_full_sync();
  NodeClient client(node());
  client.RunInBatch(command);
  node_->roles().changes().RunAll();
  const std::string reply = client.RunInBatch(command);
  run_.Trace(name_, "REPLICAOF ", upstream != nullptr ? upstream->name_ : "NO ONE", ": ", reply);
  role_in_doubt_ = reply != "+OK";
  if (reply != "+OK") {
    run_.Count(name_, "failed change of role");
    return false;
  }
  if (upstream == nullptr && was_syncing) run_.Count(name_, "promotion during a full sync");
  if (upstream_ == nullptr) {
    run_.Count(name_, "demotion");
    // It synced the log, which wakes the connections whose replies were held.
    for (Client& held : clients_) {
      if (held.unanswered) OnAcknowledged(*std::exchange(held.unanswered, std::nullopt));
      held.connection.session().barrier = {};
    }
  }
  BeginRole(upstream);
  return true;
}

void Machine::BeginRole(Machine* upstream) {
  if (chronicled_) chronicle_.End(std::exchange(chronicled_, std::nullopt)->epoch_id, run_.now());
  link_.reset();
  upstream_ = upstream;
  answered_ = false;
  if (upstream != nullptr) link_.emplace(upstream->node_, node_);
  Check();
  if (upstream != nullptr) return;
  const v1::History history = node_->journal().lineage().history();
  Line line;
  for (const v1::Epoch& epoch : history.epochs()) {
    line.push_back({epoch.id(), epoch.start_sequence()});
  }
  chronicle_.Begin(line, FingerprintOf(node_->store()), run_.now());
  chronicled_ = line.back();
  survives_kill_ = survives_power_loss_ = line.back();
}

void Machine::ConfigureRole(bool replica) {
  role_in_doubt_ = false;
  const int before = std::exchange(configured_port_, 0);
  if (replica) configured_port_ = std::max(before + 1, kFirstConfiguredPort);
  if (configured_port_ != before) return;
  // The setting says primary already, so the role that overrides it has to go.
  MemoryDisk& disk = node_.disk();
  disk.Mend();
  for (const auto& [file, bytes] : disk.image()) {
    if (file.starts_with("role")) disk.Remove(file).IgnoreError();
  }
  disk.Sync().IgnoreError();
}

absl::Status Machine::Restart() {
  Words flags = flags_;
  if (configured_port_ != 0) {
    flags.insert(flags.end(), {"--replicaof", "primary.invalid", std::to_string(configured_port_)});
  }
  return node_.Restart(kPrimary, flags);
}

void Machine::Crash(bool loses_power, Machine* upstream) {
  CutLink();
  clients_.clear();
  const bool durable = node_->journal().durable();
  const uint64_t written =
      node_->journal().in_full_sync() ? 0 : node_->log().files().end().sequence;
  MemoryDisk& disk = node_.disk();
  const bool replica = upstream != nullptr;
  bool reconfigures = role_in_doubt_ || replica != (upstream_ != nullptr);
  // The first start may be cut short too.
  for (bool last_try = !run_.OneIn(4);; last_try = true) {
    if (loses_power) run_.OneIn(2) ? disk.LosePower() : disk.LosePowerAndTear(run_.random());
    if (std::exchange(reconfigures, false)) ConfigureRole(replica);
    disk.Mend();
    if (!last_try) disk.FailAfter(run_.Below(12));
    const absl::Status started = Restart();
    if (started.ok()) break;
    run_.Count(name_, "failed start");
    run_.Require(!last_try, name_, "cannot start from its files: ", started.ToString());
    if (last_try) return;
  }
  disk.Mend();
  run_.Trace(name_, "starts at ", place().sequence, " under ",
             upstream != nullptr ? upstream->name_ : "no one");
  run_.Require(node_->is_replica() == replica, name_, "has another role after a restart");
  if (replica != (configured_port_ != 0)) run_.Count(name_, "role kept over a restart");
  const Place barrier = loses_power ? survives_power_loss_ : survives_kill_;
  run_.Require(!durable || chronicle_.Holds(place(), barrier), name_, "starts at sequence ",
               place().sequence, " but had promised ", barrier.sequence, " under ", fsync_policy_);
  if (place().sequence < written) {
    run_.Count(name_, durable ? "unsynced writes lost" : "restart with appendonly no");
  }
  verifying_ = false;
  survives_kill_ = survives_power_loss_ = place();
  BeginRole(upstream);
}

void Machine::Configure(const std::string& option, const std::string& value) {
  const std::string reply = node_.RunWithoutFlush({"CONFIG", "SET", option, value});
  run_.Trace(name_, option, " ", value);
  run_.Require(reply == "+OK", name_, "refuses ", option, ": ", reply);
}

}  // namespace lapse::simulation
