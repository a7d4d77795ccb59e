#include "node/failover/elector.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/format/compatibility.h"

namespace lapse {
namespace {

constexpr int kRenewalsPerTtl = 6;
constexpr absl::Duration kLongestInterval = absl::Seconds(1);
// A watch wakes the node sooner, but may be broken, and does not tell when a wait is over.
constexpr absl::Duration kUnsettledInterval = absl::Milliseconds(200);
// A primary looks this often at how its replicas keep up.
constexpr absl::Duration kReviewInterval = absl::Milliseconds(50);
constexpr absl::Duration kBusyInterval = absl::Milliseconds(1);
constexpr absl::Duration kRoleRetryInterval = absl::Seconds(1);
constexpr absl::Duration kUnfitTime = absl::Seconds(5);
constexpr int kMostTriesToResign = 8;

v1::Registration IdentityOf(const Core& core) {
  const Options options = core.options();
  v1::Registration identity;
  v1::ClusterMember& member = *identity.mutable_member();
  member.set_host(options.cluster_host());
  member.set_resp_port(options.public_resp_port());
  // An announced port stands for whichever clients use.
  if (options.announced_port == 0) member.set_tls_port(options.tls_port);
  if (options.sentinel_port != 0) {
    member.set_sentinel_host(options.announced_sentinel_host);
    member.set_sentinel_port(options.announced_sentinel_port != 0 ? options.announced_sentinel_port
                                                                  : options.sentinel_port);
  }
  member.set_address(options.cluster_address());
  member.set_run_id(core.run_id());
  member.set_feature_level(kFeatureLevel);
  const bool direct = !options.peer_host.empty();
  identity.set_peer_host(direct ? options.peer_host : member.host());
  identity.set_peer_grpc_port(direct ? options.grpc_port : options.public_grpc_port());
  identity.set_peer_resp_port(direct ? options.resp_port() : options.public_resp_port());
  identity.set_node_id(core.id());
  identity.set_durable(options.append_only);
  return identity;
}

uint64_t OriginOf(const v1::History& history) {
  return history.epochs().empty() ? 0 : history.epochs(0).id();
}

}  // namespace

void DescribeState(Core& core, const ElectionStatus& status, v1::ClusterMember& member) {
  member.set_priority(status.priority());
  member.set_serving(core.serving());
  member.set_linked(core.is_replica() && core.serving() && core.links().upstream_connected());
  member.set_needs_link(!core.live_options().serve_stale_data);
  member.set_unannounced(!core.live_options().announced);
}

Elector::Elector(Core& core, ElectionStatus& status, KnownMembers known_members, Etcd& etcd)
    : core_(core),
      status_(status),
      clock_(core.clock()),
      ttl_(absl::Seconds(core.options().lease_s)),
      identity_(IdentityOf(core)),
      membership_(etcd, clock_, ttl_),
      in_sync_list_(core.journal()),
      known_members_(std::move(known_members)) {}

absl::Duration Elector::Step() {
  const absl::Duration began = clock_.Monotonic();
  // While etcd is away, absent members have no chance to return.
  if (!in_touch_) standing_since_ += began - stepped_at_;
  stepped_at_ = began;
  if (status_.TakePoke() || membership_.outdated() || began >= refresh_at_) {
    const absl::Status refreshed = membership_.Refresh();
    in_touch_ = refreshed.ok();
    core_.journal().promises().set_lost_etcd(!in_touch_);
    if (!in_touch_) {
      news_.etcd_error = std::string(refreshed.message());
      core_.lease().GoOnWithoutEtcd(clock_.Monotonic() + ttl_);
    }
    const bool settled = in_touch_ && roster().has_primary() && core_.started();
    refresh_at_ =
        began + std::min(ttl_ / kRenewalsPerTtl, settled ? kLongestInterval : kUnsettledInterval);
  }
  bool acted = false;
  if (in_touch_) {
    const absl::Status status = Act();
    news_.etcd_error = std::string(status.message());
    acted = status.ok();
  } else {
    handover_.reset();
  }
  const Lease& lease = core_.lease();
  // Noting the change may wait for a long command, which this thread must not.
  if (lease.held() == core_.admission().lacks_lease()) core_.chores().wakeup().Notify();
  news_.lease_until = core_.is_replica() ? membership_.valid_until() : lease.until();
  news_.leads_by_promises = !in_touch_ && lease.rests_on_promises();
  status_.Post(roster(), news_);
  if (acted && membership_.outdated()) return absl::ZeroDuration();
  if (acted && (changing_role() || handover_)) return kBusyInterval;
  const absl::Duration now = clock_.Monotonic();
  absl::Duration wake_at = refresh_at_;
  if (acted && appointed()) wake_at = std::min(wake_at, now + kReviewInterval);
  if (acted && IsBoundByPromise()) wake_at = std::min(wake_at, core_.journal().promises().until());
  return std::max(wake_at - now, kBusyInterval);
}

// It makes one commit at most, since a second would rest on an outdated roster.
absl::Status Elector::Act() {
  KeepLease();
  known_members_.Note(roster());
  NoteProgress();
  NoteLiveness();
  if (core_.started() && !changing_role()) TakeRole();
  if (!appointed() && has_tried_role()) handover_.reset();
  if (roster().has_primary()) {
    news_.obstacle.clear();
    news_.awaited.clear();
  }
  if (membership_.self() == nullptr) standing_since_ = clock_.Monotonic();
  LAPSE_RETURN_IF_ERROR(membership_.Register(Describe()));
  if (membership_.outdated()) return absl::OkStatus();
  if (const auto removal = status_.removals().NextChange(roster())) {
    return membership_.Commit(*removal);
  }
  if (!roster().has_primary()) return Vote();
  if (!appointed()) return absl::OkStatus();
  if (has_tried_role()) return Lead();
  // One record may take long to apply, so this is more patient than an election is.
  const absl::Duration patience = std::max(ttl_, status_.election_wait());
  return IsStuckFor(patience) ? Resign("it got stuck in beginning its epoch") : absl::OkStatus();
}

void Elector::KeepLease() {
  const uint64_t number = roster().epoch_number();
  // It must have begun this epoch and listed itself, or a node without its writes could win.
  const bool leads = appointed() && number == led_epoch_ && number != resigned_epoch_ &&
                     roster().epoch.in_sync_version() > 0;
  if (!leads) return core_.lease().End();
  core_.lease().Hold({.epoch_number = number,
                      .etcd_until = membership_.valid_until(),
                      .listed = core_.in_sync().AwaitedNodes(),
                      .registered = roster().ReplicaIds()});
}

void Elector::NoteProgress() {
  const uint64_t progress =
      core_.applied_sequence() + core_.journal().load_progress().loaded_bytes();
  if (std::exchange(progress_, progress) != progress) progressed_at_ = clock_.Monotonic();
}

void Elector::NoteLiveness() {
  if (const Roster::Member* primary = roster().primary()) {
    last_primary_id_ = primary->registration.node_id();
    saw_primary_under_ = membership_.lease();
  }
  if (!core_.serving()) {
    live_under_ = 0;
  } else if (saw_primary_under_ == membership_.lease() && HasKeptUpWith(last_primary_id_)) {
    live_under_ = membership_.lease();
  }
}

// A stream from its address is not enough, since it may have restarted there as a replica.
bool Elector::HasKeptUpWith(uint64_t primary_id) const {
  if (!core_.is_replica()) return primary_id == core_.id();
  return core_.links().upstream().heard_at &&
         core_.journal().lineage().chain() == std::vector{primary_id};
}

bool Elector::has_tried_role() const {
  return change_ != nullptr && change_->done &&
         role_ == Role{roster().epoch_number(), roster().primary_lease};
}

bool Elector::IsStuckFor(absl::Duration time) const {
  return changing_role() && clock_.Monotonic() >= std::max(changed_at_, progressed_at_) + time;
}

void Elector::TakeRole() {
  const absl::Duration now = clock_.Monotonic();
  if (!has_tried_role()) {
    standing_since_ = now;
  } else if (change_->result.ok() || appointed() || now < changed_at_ + kRoleRetryInterval) {
    return;
  }
  role_ = {roster().epoch_number(), roster().primary_lease};
  changed_at_ = now;
  change_ = core_.roles().changes().Post(ChangeOfRole());
}

std::function<absl::Status()> Elector::ChangeOfRole() {
  Core& core = core_;
  const uint64_t number = roster().epoch_number();
  if (appointed()) return [&core, number] { return core.roles().Lead(number); };
  if (!roster().has_primary()) return [&core] { return core.roles().StandBy(); };
  PrimaryAddress address;
  // At this node's own address is an earlier run of it, whose lease has yet to lapse.
  const Roster::Member* primary = roster().primary();
  if (primary != nullptr && primary->address() != identity_.member().address()) {
    const v1::Registration& peer = primary->registration;
    address = {peer.peer_host(), peer.peer_grpc_port(), peer.peer_resp_port(), number};
  }
  return [&core, address] { return core.roles().Change(address); };
}

// A primary that has stood down, or has registered again, relies on no lease or promise any more.
bool Elector::IsLastPrimaryDone() const {
  return !roster().epoch.resignation().empty() || roster().At(roster().last_winner()) != nullptr;
}

bool Elector::IsBoundByPromise() const {
  const Promises& promises = core_.journal().promises();
  if (roster().has_primary() || !promises.outstanding()) return false;
  if (roster().epoch_number() == 0) return promises.given();
  return !IsLastPrimaryDone();
}

v1::Registration Elector::Describe() const {
  v1::Registration registration = identity_;
  DescribeState(core_, status_, *registration.mutable_member());
  const bool candidate = !roster().has_primary();
  // A disk that hangs must not hold up the election for as long as this thread renews the lease.
  const bool stuck = IsStuckFor(ttl_);
  // Its stream is closed before the promises are read, so it gives no more.
  const bool closed_stream = has_tried_role();
  const bool bound = IsBoundByPromise();
  // Nor must a node that has only just started.
  const bool too_new = bound && !core_.journal().promises().given();
  registration.set_loading(!core_.started() ||
                           (candidate && (core_.loading() || stuck || too_new)));
  registration.set_wish(status_.wish());
  registration.set_disk_full(core_.log().throttle().full());
  // It must not pass for an empty node if its files hold data.
  if (candidate && closed_stream && !bound && !core_.journal().files_too_large()) {
    *registration.mutable_ballot() = MakeBallot();
  }
  return registration;
}

v1::Ballot Elector::MakeBallot() const {
  const Lineage& lineage = core_.journal().lineage();
  const uint64_t number = roster().epoch_number();
  v1::Ballot ballot;
  ballot.set_after_epoch(number);
  *ballot.mutable_received() = lineage.PositionAt(core_.log().last_sequence());
  ballot.set_newest_epoch(lineage.PositionAt(UINT64_MAX).epoch_number());
  ballot.set_origin(OriginOf(lineage.history()));
  ballot.set_was_live(core_.serving() && (live_under_ == membership_.lease() ||
                                          (number != 0 && led_epoch_ == number)));
  for (const uint64_t id : core_.journal().copy_ids().all()) ballot.add_copy_ids(id);
  if (number == 0) {
    const std::vector<std::string>& earlier = known_members_.addresses();
    ballot.mutable_earlier_members()->Assign(earlier.begin(), earlier.end());
  }
  absl::Status health = change_->result;
  health.Update(core_.log().error());
  health.Update(core_.applier().error());
  if (!health.ok()) {
    ballot.set_trouble("has trouble with its log: " + Printable(MessageOf(health)));
  } else if (clock_.Monotonic() < unfit_until_) {
    ballot.set_trouble(unfitness_);
  }
  return ballot;
}

// etcd may have revoked the last primary's lease early, and only listed nodes wait for that.
bool Elector::MayStillHoldLease() const {
  constexpr double kFastestClockRate = 1.1;
  return roster().epoch_number() != 0 && !IsLastPrimaryDone() &&
         clock_.Monotonic() < standing_since_ + ttl_ * kFastestClockRate;
}

absl::Status Elector::Vote() {
  const absl::Duration patience = roster().epoch_number() == 0 ? ttl_ : status_.election_wait();
  const Verdict verdict = Decide(roster(), clock_.Monotonic() >= standing_since_ + patience);
  news_.awaited = verdict.awaited;
  if (verdict.winner == nullptr) {
    news_.obstacle = verdict.reason;
  } else if (verdict.winner != membership_.self()) {
    news_.obstacle = absl::StrCat("waiting for ", verdict.winner->address(), " to take over");
    news_.awaited = {verdict.winner->address()};
  } else if (verdict.cause == v1::ELECTION_CAUSE_FORCED && MayStillHoldLease()) {
    news_.obstacle = "waiting a moment for the last primary's lease to run out";
  } else {
    const auto& inherited = roster().epoch.in_sync();
    return Appoint(verdict, verdict.winner->ballot().origin(),
                   {inherited.begin(), inherited.end()});
  }
  return absl::OkStatus();
}

absl::Status Elector::Lead() {
  const uint64_t number = roster().epoch_number();
  if (!change_->result.ok()) {
    unfit_until_ = clock_.Monotonic() + kUnfitTime;
    unfitness_ = "could not begin its epoch: " + Printable(MessageOf(change_->result));
    return Resign("it " + unfitness_);
  }
  led_epoch_ = number;
  const Roster::Member* successor = Successor();
  if (handover_ &&
      (successor == nullptr || successor->registration.node_id() != handover_->successor_id())) {
    handover_.reset();
  }
  if (number == resigned_epoch_ && !handover_) return Resign(resignation_);
  const std::string trouble = log_watch_.Check(core_.log(), clock_.Monotonic());
  if (!trouble.empty() && in_sync_list_.HasHeir(roster())) return Resign("it " + trouble);

  const uint64_t origin = OriginOf(core_.journal().lineage().history());
  if (successor != nullptr && !handover_) {
    handover_.emplace(core_, successor->registration.node_id());
  }
  if (number == resigned_epoch_ || (handover_ && handover_->Advance())) {
    core_.lease().HandOver();
    resigned_epoch_ = number;
    resignation_ = "a planned switch was broken off";
    const std::string reason = absl::StrCat("an operator had ", identity_.member().address(),
                                            " hand over, and nothing was lost");
    return Appoint({successor, reason, v1::ELECTION_CAUSE_PLANNED, number + 1}, origin,
                   in_sync_list_.Final(roster()));
  }
  const Etcd::Change update = roster().UpdateEpoch(origin, in_sync_list_.Update(roster()));
  KeepLease();  // From before a replica's addition is sent, the lease needs its promises.
  return update.puts.empty() ? absl::OkStatus() : membership_.Commit(update);
}

const Roster::Member* Elector::Successor() const {
  const Roster::Member* first = nullptr;
  for (const Roster::Member& member : roster().members) {
    if (member.registration.wish() == v1::WISH_UNSPECIFIED || member.member().priority() == 0 ||
        member.lease == membership_.lease()) {
      continue;
    }
    if (handover_ && member.registration.node_id() == handover_->successor_id()) return &member;
    if (first == nullptr) first = &member;
  }
  return first;
}

absl::Status Elector::Appoint(const Verdict& verdict, uint64_t origin,
                              const Roster::List& in_sync) {
  v1::Election election;
  election.set_epoch_number(verdict.epoch_number);
  election.set_winner(verdict.winner->address());
  election.set_cause(verdict.cause);
  election.set_reason(verdict.reason);
  election.mutable_time()->set_seconds(clock_.UnixMillis() / 1000);
  return membership_.Commit(roster().Appoint(*verdict.winner, election, origin, in_sync));
}

absl::Status Elector::Resign(const std::string& reason) {
  resigned_epoch_ = roster().epoch_number();
  resignation_ = reason;
  core_.lease().End();
  return membership_.Commit(roster().Resign(reason, in_sync_list_.Final(roster())));
}

void Elector::Leave() {
  core_.admission().HoldWrites(true);
  core_.lease().End();
  if (!in_touch_) return;
  // Only the resignation says which replicas have the last writes, and any other commit voids it.
  absl::Status status = membership_.Refresh();
  for (int tries = 1; tries <= kMostTriesToResign && (!status.ok() || appointed()); ++tries) {
    if (status.ok()) Resign("it was stopped").IgnoreError();
    const bool failed_before = !status.ok();
    status = membership_.Refresh();
    if (failed_before && !status.ok()) break;
  }
  if (status.ok()) status = membership_.Leave();
  if (!status.ok()) spdlog::warn("The lease is left to lapse: {}", Printable(MessageOf(status)));
}

}  // namespace lapse
