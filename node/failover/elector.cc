#include "node/failover/elector.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "node/address.h"
#include "node/sentinel/own_state.h"
#include "replication/compatibility.h"

namespace lapse {
namespace {

constexpr int kRenewalsPerTtl = 6;
constexpr absl::Duration kLongestInterval = absl::Seconds(1);
// A watch wakes the node sooner, but may be broken, and does not tell when a wait is over.
constexpr absl::Duration kUnsettledInterval = absl::Milliseconds(200);
constexpr absl::Duration kBusyInterval = absl::Milliseconds(1);
constexpr absl::Duration kRoleRetryInterval = absl::Seconds(1);
constexpr absl::Duration kUnfitTime = absl::Seconds(5);

v1::Registration IdentityOf(const Node& node) {
  const Options options = node.options();
  v1::Registration identity;
  v1::ClusterMember& member = *identity.mutable_member();
  member.set_host(options.cluster_host());
  DescribeClientPorts(options, member);
  member.set_address(JoinHostPort(member.host(), options.public_grpc_port()));
  member.set_run_id(node.run_id());
  member.set_feature_level(kFeatureLevel);
  const bool direct = !options.peer_host.empty();
  identity.set_peer_host(direct ? options.peer_host : member.host());
  identity.set_peer_grpc_port(direct ? options.grpc_port : options.public_grpc_port());
  identity.set_peer_resp_port(direct ? options.resp_port() : options.public_resp_port());
  identity.set_node_id(node.id());
  identity.set_durable(options.append_only);
  return identity;
}

uint64_t OriginOf(const v1::History& history) {
  return history.epochs().empty() ? 0 : history.epochs(0).id();
}

}  // namespace

Elector::Elector(Node& node, Etcd& etcd)
    : node_(node),
      board_(node.failover()),
      clock_(node.clock()),
      ttl_(absl::Seconds(node.options().lease_s)),
      identity_(IdentityOf(node)),
      membership_(etcd, clock_, ttl_) {}

absl::Duration Elector::Step() {
  const absl::Duration began = clock_.Monotonic();
  // While etcd is away, absent members have no chance to return.
  if (!in_touch_) standing_since_ += began - stepped_at_;
  stepped_at_ = began;
  if (board_.TakePoke() || membership_.outdated() || began >= refresh_at_) {
    const absl::Status refreshed = membership_.Refresh();
    in_touch_ = refreshed.ok();
    if (!in_touch_) news_.etcd_error = std::string(refreshed.message());
    const bool settled = in_touch_ && roster().has_primary() && node_.started();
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
  news_.lease_until = membership_.valid_until();
  board_.Post(roster(), news_);
  if (acted && membership_.outdated()) return absl::ZeroDuration();
  const absl::Duration wait = std::max(refresh_at_ - clock_.Monotonic(), kBusyInterval);
  return acted && (changing_role() || handover_) ? kBusyInterval : wait;
}

// It makes one commit at most, since a second would rest on an outdated roster.
absl::Status Elector::Act() {
  KeepLease();
  NoteLiveness();
  if (node_.started() && !changing_role()) TakeRole();
  if (!appointed() && has_tried_role()) handover_.reset();
  if (roster().has_primary()) news_.obstacle.clear();
  if (membership_.self() == nullptr) standing_since_ = clock_.Monotonic();
  LAPSE_RETURN_IF_ERROR(membership_.Register(Describe()));
  if (membership_.outdated()) return absl::OkStatus();
  if (const auto removal = board_.removals().NextChange(roster())) {
    return membership_.Commit(*removal);
  }
  if (!roster().has_primary()) return Vote();
  if (!appointed()) return absl::OkStatus();
  if (has_tried_role()) return Lead();
  // Taking over may mean applying a long backlog, so this is more patient than an election is.
  const absl::Duration patience = std::max(ttl_, board_.election_wait());
  return IsStuckFor(patience) ? Resign("it took too long to begin its epoch") : absl::OkStatus();
}

void Elector::KeepLease() {
  const uint64_t number = roster().epoch_number();
  // A primary of an earlier epoch must not write under this one's lease.
  const bool fits = node_.is_replica() || node_.Header().position().epoch_number() == number;
  if (appointed() && number != resigned_epoch_ && fits) {
    node_.lease().Hold(number, membership_.valid_until());
  } else {
    node_.lease().End();
  }
  // Only on a change, since this may wait for a long command, and the next renewal with it.
  if (node_.lease().held() == node_.lacks_lease()) node_.RefreshDuePolicy();
}

void Elector::NoteLiveness() {
  if (const Roster::Member* primary = roster().primary()) {
    last_primary_id_ = primary->registration.node_id();
    saw_primary_under_ = membership_.lease();
  }
  if (!node_.serving()) {
    live_under_ = 0;
  } else if (saw_primary_under_ == membership_.lease() && HasKeptUpWith(last_primary_id_)) {
    live_under_ = membership_.lease();
  }
}

// A stream from its address is not enough, since it may have restarted there as a replica.
bool Elector::HasKeptUpWith(uint64_t primary_id) const {
  if (!node_.is_replica()) return primary_id == node_.id();
  return node_.links().upstream().heard_at &&
         node_.journal().lineage().chain() == std::vector{primary_id};
}

bool Elector::has_tried_role() const {
  return change_ != nullptr && change_->done &&
         role_ == Role{roster().epoch_number(), roster().primary_lease};
}

bool Elector::IsStuckFor(absl::Duration time) const {
  return changing_role() && clock_.Monotonic() >= changed_at_ + time;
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
  change_ = node_.role_changes().Post(ChangeOfRole());
}

std::function<absl::Status()> Elector::ChangeOfRole() {
  Node& node = node_;
  const uint64_t number = roster().epoch_number();
  if (appointed()) return [&node, number] { return node.Lead(number); };
  if (!roster().has_primary()) return [&node] { return node.StandBy(); };
  PrimaryAddress address;
  // At this node's own address is an earlier run of it, whose lease has yet to lapse.
  const Roster::Member* primary = roster().primary();
  if (primary != nullptr && primary->address() != identity_.member().address()) {
    const v1::Registration& peer = primary->registration;
    address = {peer.peer_host(), peer.peer_grpc_port(), peer.peer_resp_port(), number};
  }
  return [&node, address] { return node.ChangeRole(address); };
}

v1::Registration Elector::Describe() const {
  v1::Registration registration = identity_;
  DescribeState(node_, *registration.mutable_member());
  const bool candidate = !roster().has_primary();
  // A disk that hangs must not hold up the election for as long as this thread renews the lease.
  const bool stuck = IsStuckFor(ttl_);
  registration.set_loading(!node_.started() || (candidate && (node_.loading() || stuck)));
  registration.set_wish(board_.wish());
  if (candidate && has_tried_role()) *registration.mutable_ballot() = MakeBallot();
  return registration;
}

v1::Ballot Elector::MakeBallot() const {
  const Lineage& lineage = node_.journal().lineage();
  const uint64_t number = roster().epoch_number();
  v1::Ballot ballot;
  ballot.set_after_epoch(number);
  *ballot.mutable_received() = lineage.PositionAt(node_.log().last_sequence());
  ballot.set_newest_epoch(lineage.PositionAt(UINT64_MAX).epoch_number());
  ballot.set_origin(OriginOf(lineage.history()));
  ballot.set_was_live(node_.serving() && (live_under_ == membership_.lease() ||
                                          (number != 0 && led_epoch_ == number)));
  absl::Status health = change_->result;
  health.Update(node_.log().error());
  health.Update(node_.applier().state().error);
  if (!health.ok()) {
    ballot.set_trouble("has trouble with its log: " + Printable(MessageOf(health)));
  } else if (clock_.Monotonic() < unfit_until_) {
    ballot.set_trouble(unfitness_);
  }
  return ballot;
}

absl::Status Elector::Vote() {
  const absl::Duration patience = roster().epoch_number() == 0 ? ttl_ : board_.election_wait();
  const Verdict verdict = Decide(roster(), clock_.Monotonic() >= standing_since_ + patience);
  if (verdict.winner == nullptr) {
    news_.obstacle = verdict.reason;
  } else if (verdict.winner != membership_.self()) {
    news_.obstacle = absl::StrCat("waiting for ", verdict.winner->address(), " to take over");
  } else {
    return Appoint(verdict, verdict.winner->ballot().origin());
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
  if (number == resigned_epoch_ && !handover_) return Resign("a planned switch was broken off");

  const uint64_t origin = OriginOf(node_.journal().lineage().history());
  if (successor != nullptr && !handover_) {
    handover_.emplace(node_, successor->registration.node_id());
  }
  if (number == resigned_epoch_ || (handover_ && handover_->Advance())) {
    node_.lease().HandOver();
    resigned_epoch_ = number;
    const std::string reason = absl::StrCat("an operator had ", identity_.member().address(),
                                            " hand over, and nothing was lost");
    return Appoint({successor, reason, v1::ELECTION_CAUSE_PLANNED, number + 1}, origin);
  }
  const Etcd::Change update = roster().UpdateEpoch(origin);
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

absl::Status Elector::Appoint(const Verdict& verdict, uint64_t origin) {
  v1::Election election;
  election.set_epoch_number(verdict.epoch_number);
  election.set_winner(verdict.winner->address());
  election.set_cause(verdict.cause);
  election.set_reason(verdict.reason);
  election.mutable_time()->set_seconds(clock_.UnixMillis() / 1000);
  return membership_.Commit(roster().Appoint(*verdict.winner, election, origin));
}

absl::Status Elector::Resign(const std::string& reason) {
  resigned_epoch_ = roster().epoch_number();
  node_.lease().End();
  node_.RefreshDuePolicy();
  return membership_.Commit(roster().Resign(reason));
}

void Elector::Leave() {
  node_.HoldWrites(true);
  node_.lease().End();
  if (!in_touch_) return;
  absl::Status status;
  if (appointed()) status = Resign("it was stopped");
  if (status.ok()) status = membership_.Leave();
  if (!status.ok()) spdlog::warn("The lease is left to lapse: {}", Printable(MessageOf(status)));
}

}  // namespace lapse
