#include "node/sentinel/sentinel.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "common/address.h"
#include "node/config/options.h"
#include "node/failover/roster.h"
#include "node/sentinel/view.h"

namespace lapse {
namespace {

bool RefusesReads(const v1::ClusterMember& replica) {
  return !replica.serving() || (replica.needs_link() && !replica.linked());
}

}  // namespace

Sentinel::Sentinel(const Options& options, const Clock& clock, Broker& events)
    : cluster_name_(options.cluster_name),
      own_address_(options.cluster_address()),
      has_port_(options.sentinel_port != 0),
      names_tls_ports_(options.sentinel_uses_tls()),
      down_after_(absl::Seconds(options.lease_s)),
      clock_(clock),
      events_(events) {
  view_.set_cluster_name(cluster_name_);
}

Topology Sentinel::topology() const {
  const MutexLock lock(mutex_);
  return topology_;
}

v1::ClusterView Sentinel::view() const {
  const MutexLock lock(mutex_);
  return view_;
}

bool Sentinel::in_touch() const {
  const MutexLock lock(mutex_);
  return IsInTouch();
}

void Sentinel::OnRoster(const Roster& roster, absl::Duration current_until) {
  const MutexLock lock(mutex_);
  current_until_ = current_until;
  const bool changed = std::exchange(roster_revision_, roster.revision) != roster.revision;
  const bool overrules_peers =
      IsInTouch() && (!answers_.empty() || view_.revision() != roster.revision);
  if (!changed && !overrules_peers) return;
  if (IsInTouch()) {
    answers_.clear();
    asking_since_ = absl::InfiniteDuration();
  }
  if (v1::ClusterView view = ViewOf(roster, view_); IsInTouch() || IsNewer(view, view_)) {
    view_ = std::move(view);
  }
  Update();
}

void Sentinel::OnOffer(const v1::ClusterView& view) {
  const MutexLock lock(mutex_);
  if (view_.revision() != 0 || !IsAcceptable(view, cluster_name_)) return;
  view_ = view;
  Update();
}

std::vector<Sentinel::Peer> Sentinel::BeginRound(const v1::ShareViewResponse& own_answer) {
  const MutexLock lock(mutex_);
  if (IsInTouch() || view_.members().empty()) return {};
  const absl::Duration now = clock_.Monotonic();
  asking_since_ = std::min(asking_since_, now);
  answers_[own_address_] = {now, own_answer.state(), false, own_answer.leads()};
  Update();
  std::vector<Peer> peers;
  for (const v1::KnownMember& known : view_.members()) {
    const std::string& address = known.member().address();
    if (address != own_address_) peers.push_back({address, known.peer_address()});
  }
  return peers;
}

void Sentinel::OnAnswer(const std::string& address, const v1::ShareViewResponse& answer) {
  const MutexLock lock(mutex_);
  if (IsInTouch() || !IsAcceptable(answer.view(), cluster_name_)) return;
  answers_[address] = {clock_.Monotonic(), answer.state(), answer.in_touch(), answer.leads()};
  if (IsNewer(answer.view(), view_)) view_ = answer.view();
  Update();
}

absl::Status Sentinel::RequestSwitch() {
  const MutexLock lock(mutex_);
  if (switching_ || topology_.awaiting_election) {
    return absl::AbortedError("INPROG Failover already in progress");
  }
  if (!IsInTouch()) return absl::UnavailableError("NOQUORUM this node is out of touch with etcd");
  std::multimap<uint32_t, Peer> by_priority;
  for (const v1::KnownMember& known : view_.members()) {
    const v1::ClusterMember& member = known.member();
    if (known.absent() || !member.linked() || member.priority() == 0) continue;
    if (member.address() == view_.primary_address()) continue;
    by_priority.emplace(member.priority(), Peer{member.address(), known.peer_address()});
  }
  if (by_priority.empty()) return absl::NotFoundError("NOGOODSLAVE No suitable replica to promote");
  for (const auto& [priority, peer] : by_priority) successors_.push_back(peer);
  switching_ = true;
  wakeup_.Notify();
  return absl::OkStatus();
}

std::vector<Sentinel::Peer> Sentinel::TakeSwitch() {
  const MutexLock lock(mutex_);
  return std::exchange(successors_, {});
}

void Sentinel::EndSwitch() {
  const MutexLock lock(mutex_);
  switching_ = false;
}

const Sentinel::Answer* Sentinel::AnswerOf(const std::string& address) const {
  const auto found = answers_.find(address);
  if (found == answers_.end()) return nullptr;
  return clock_.Monotonic() < found->second.received_at + down_after_ ? &found->second : nullptr;
}

// A peer that reaches etcd knows better who is up.
bool Sentinel::GoesByAnswers() const {
  return !IsInTouch() &&
         std::ranges::none_of(answers_,
                              [&](const auto& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                                return entry.second.in_touch && AnswerOf(entry.first) != nullptr;
                              });
}

void Sentinel::AddMember(const v1::KnownMember& known, bool by_answers, Topology& topology) const {
  const absl::Duration now = clock_.Monotonic();
  const v1::ClusterMember& member = known.member();
  const Answer* answer = by_answers ? AnswerOf(member.address()) : nullptr;
  const v1::ClusterMember& state = answer != nullptr ? answer->state : member;
  const bool silent = by_answers && now >= asking_since_ + down_after_;
  const auto since = [&](bool holds) { return holds ? std::optional(now) : std::nullopt; };

  Topology::Instance node{.host = member.host(), .run_id = member.run_id()};
  node.port = names_tls_ports_ && member.tls_port() != 0 ? member.tls_port() : member.resp_port();
  node.absent = answer == nullptr && (known.absent() || silent);
  node.priority = state.priority();

  // A client must find the same kind of port, with the same password, at each of them.
  if (member.address() != own_address_ && has_port_ == (member.sentinel_port() != 0)) {
    Topology::Instance& sentinel = topology.sentinels.emplace_back(node);
    sentinel.name = member.run_id().empty() ? JoinHostPort(node.host, node.port) : member.run_id();
    if (has_port_) sentinel.port = member.sentinel_port();
    if (has_port_ && !member.sentinel_host().empty()) sentinel.host = member.sentinel_host();
    sentinel.down_since = since(node.absent);
  }
  if (member.address() == view_.primary_address()) {
    node.name = cluster_name_;
    // A peer that has yet to answer for the first time is taken to be as it was.
    const bool leads = answer != nullptr ? answer->leads : view_.elected();
    node.down_since = since(node.absent || !leads);
    topology.primary = node;
  } else if (!state.unannounced()) {
    node.name = JoinHostPort(node.host, node.port);
    node.down_since = since(node.absent || RefusesReads(state));
    node.unlinked_since = since(node.absent || !state.linked());
    topology.replicas.push_back(node);
  }
}

void Sentinel::Update() {
  const bool by_answers = GoesByAnswers();
  Topology topology{.epoch_number = view_.epoch_number()};
  for (const v1::KnownMember& known : view_.members()) AddMember(known, by_answers, topology);
  if (topology.primary && topology.primary->down()) {
    const bool alone = std::ranges::none_of(
        answers_, [&](const auto& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          return entry.first != own_address_ && AnswerOf(entry.first) != nullptr;
        });
    topology.awaiting_election = !view_.elected();
    topology.primary_is_cut_off = by_answers && alone && view_.primary_address() == own_address_;
  }
  KeepTimes(topology_, topology);
  for (auto& [channel, text] : EventsBetween(topology_, topology)) {
    events_.Publish(std::make_shared<Message>(std::move(channel), std::move(text), false, 0),
                    /*forward=*/false);
  }
  topology_ = std::move(topology);
}

}  // namespace lapse
