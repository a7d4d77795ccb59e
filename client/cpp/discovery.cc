#include "client/cpp/discovery.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/cpp/rpc/errors.h"
#include "common/topology.h"
#include "lapse/v1/admin.pb.h"

namespace lapse::sdk::internal {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxMembersInError = 8;
constexpr std::chrono::milliseconds kMinProbeTimeout = 1s;
constexpr std::chrono::milliseconds kMaxProbeTimeout = 8s;
constexpr auto kIntervalInUse = 1s;
constexpr auto kIntervalIdle = 30s;
constexpr std::chrono::milliseconds kMinSearchBackoff = 10ms;
constexpr std::chrono::milliseconds kMaxBackoff = 250ms;
constexpr auto kSettleTime = 100ms;
// How long a primary that has gone silent still outranks one of an older epoch.
constexpr auto kRankMemory = 5s;
// An address that was only learned is dropped once it is silent and unmentioned for this long.
constexpr auto kAddressMemory = 1min;

}  // namespace

// Asks one member, one probe at a time.
class Discovery::Prober final : Exchange::Listener {
 public:
  Prober(Discovery& discovery, const std::string& address, bool is_given)
      : member(std::make_shared<Member>()), given(is_given), discovery_(discovery) {
    member->connection = std::make_shared<Connection>(address, discovery.access_);
  }

  Instant Tick(Instant now) {
    if (exchange_ && now >= started_at_ + timeout_) {
      member->connection->Redial();
      OnEnd(TimedOut(member->connection->address(), absl::FromChrono(timeout_)));
    }
    if (!exchange_ && (!member->probed || now >= Due())) Start(now);
    return exchange_ ? started_at_ + timeout_ : Due();
  }

  const MemberPtr member;
  const bool given;
  bool urgent = false;
  bool used = false;  // Since the last probe.
  Instant mentioned_at;

 private:
  Instant Due() const {
    if (urgent) return started_at_ + backoff_;
    return started_at_ + (used ? kIntervalInUse : kIntervalIdle);
  }

  void Start(Instant now) {
    const bool again = urgent && now - started_at_ < 2 * kMaxBackoff;
    backoff_ = again ? std::min(2 * backoff_, kMaxBackoff) : kMinSearchBackoff;
    started_at_ = now;
    urgent = used = false;
    v1::DiscoverRequest request;
    request.set_with_commands(!discovery_.knows_commands());
    exchange_.emplace(discovery_.queue_, member->connection, "/lapse.v1.AdminService/Discover",
                      static_cast<Listener&>(*this), request.SerializeAsString());
  }

  // With a fixed timeout, a slow link would keep a node out of reach for ever. It shrinks slowly,
  // since a link that is quick when idle may be slow again once a large read is retried.
  void Finish() {
    exchange_.reset();
    const auto took = std::chrono::ceil<std::chrono::milliseconds>(Now() - started_at_);
    timeout_ = std::clamp(std::max(2 * took, timeout_ * 7 / 8), kMinProbeTimeout, kMaxProbeTimeout);
  }

  void OnMessage(std::string_view message) override {
    v1::DiscoverResponse response;
    if (!response.ParseFromArray(message.data(), static_cast<int>(message.size()))) {
      return OnEnd(absl::InternalError("the answer is malformed"));
    }
    Finish();
    discovery_.Learn(*member, response);
  }

  void OnEnd(const absl::Status& status) override {
    Finish();
    member->probed = member->probe_failed = true;
    member->error = status;
    if (absl::IsUnimplemented(status)) {
      member->error =
          absl::UnavailableError(member->connection->address() + " is not a Lapse node");
    }
    discovery_.Elect();
  }

  Discovery& discovery_;
  Instant started_at_;
  std::chrono::milliseconds backoff_ = kMinSearchBackoff;
  std::chrono::milliseconds timeout_ = kMinProbeTimeout;
  std::optional<Exchange> exchange_;
};

Discovery::Discovery(EventQueue& queue, std::shared_ptr<const Access> access,
                     const std::vector<std::string>& addresses, bool only_first)
    : queue_(queue), access_(std::move(access)), only_first_(only_first) {
  for (const std::string& address : addresses) {
    if (!only_first || probers_.empty()) Add(address, /*given=*/true);
  }
  trouble_ = Diagnose();
}

Discovery::~Discovery() = default;

void Discovery::Add(const std::string& address, bool given) {
  auto known = std::ranges::find_if(probers_, [&](const auto& prober) {
    return prober->member->connection->address() == address;
  });
  if (known == probers_.end()) {
    if (probers_.size() >= kMostClusterNodes) return;
    known = probers_.insert(known, std::make_unique<Prober>(*this, address, given));
  }
  (*known)->mentioned_at = Now();
}

Discovery::CommandKind Discovery::KindOf(const std::string& command) const {
  const auto found = command_kinds_.find(command);
  return found == command_kinds_.end() ? CommandKind::kOther : found->second;
}

void Discovery::Learn(Member& member, const v1::DiscoverResponse& response) {
  member.probed = true;
  member.probe_failed = false;
  member.error = absl::OkStatus();
  member.heard_at = Now();
  member.run_id = response.run_id();
  member.primary = response.header().role() == v1::ROLE_PRIMARY;
  member.epoch_number = response.header().position().epoch_number();
  member.epoch_id = response.header().position().epoch_id();
  member.uses_etcd = !response.member_addresses().empty();
  member.serving = response.serving();
  member.linked = response.upstream_connected();
  member.max_message_bytes = response.max_message_bytes();
  for (const auto& name : response.read_commands()) command_kinds_[name] = CommandKind::kRead;
  for (const auto& name : response.write_commands()) command_kinds_[name] = CommandKind::kWrite;
  const auto add = [&](const std::string& text) {
    const absl::StatusOr<std::string> address = ParseAddress(text);
    if (address.ok() && !only_first_) Add(*address, /*given=*/false);
  };
  add(response.upstream_address());
  std::ranges::for_each(response.replica_addresses(), add);
  std::ranges::for_each(response.member_addresses(), add);
  settles_at_ = std::min(settles_at_, member.heard_at + kSettleTime);
  Elect();
}

void Discovery::NoteRole(Member& member, bool primary, const Position& position) {
  if (member.primary == primary && member.epoch_id == position.epoch_id) return;
  member.primary = primary;
  member.epoch_number = position.epoch_number;
  member.epoch_id = position.epoch_id;
  Elect();
  Hurry();
}

void Discovery::NoteFailure(Member& member, const absl::Status& error) {
  member.error = error;
  Elect();
  Hurry();
}

void Discovery::Hurry() {
  for (const auto& prober : probers_) prober->urgent = true;
}

Instant Discovery::Tick(Instant now) {
  // While nothing answers, any address may be the one that comes back.
  if (primary_ != nullptr) {
    std::erase_if(probers_, [&](const auto& prober) {
      return !prober->given && !prober->member->reachable() &&
             now - std::max(prober->mentioned_at, prober->member->heard_at) > kAddressMemory;
    });
  }
  if (!settled_ && now >= settles_at_) Elect();
  Instant due = settled_ ? kNever : settles_at_;
  const bool used = std::exchange(used_, false);
  for (const auto& prober : probers_) {
    prober->used = prober->used || used;
    due = std::min(due, prober->Tick(now));
  }
  return due;
}

// Without etcd a newer epoch deposes no one: REPLICAOF NO ONE may only have detached a replica.
bool Discovery::StaysWithLastPrimary() const {
  return last_primary_ != nullptr && last_primary_->primary && !last_primary_->uses_etcd &&
         !last_primary_->probe_failed;
}

void Discovery::Elect() {
  const Instant now = Now();
  changed_ = true;
  settled_ =
      settled_ || now >= settles_at_ ||
      std::ranges::all_of(probers_, [](const auto& prober) { return prober->member->probed; });
  uint64_t newest_epoch = 0;
  for (const auto& prober : probers_) {
    const Member& member = *prober->member;
    const bool counts = member.primary ? member.reachable() || now - member.heard_at < kRankMemory
                                       : member.reachable() && member.linked;
    if (counts) newest_epoch = std::max(newest_epoch, member.epoch_number);
  }
  const bool stays = StaysWithLastPrimary();
  primary_ = stays && last_primary_->reachable() ? last_primary_ : nullptr;
  replicas_.clear();
  std::set<std::string> run_ids;  // A node may answer at several addresses.
  for (const auto& prober : probers_) {
    const MemberPtr& member = prober->member;
    if (!settled_ || !member->reachable() || !run_ids.insert(member->run_id).second) continue;
    if (only_first_ || (member->primary && member->epoch_number >= newest_epoch)) {
      if (primary_ == nullptr && !stays) primary_ = member;
    } else if (!member->primary && member->serving) {
      replicas_.push_back(member);
    }
  }
  // One without its link falls ever further behind, so it is a last resort. So does one that
  // follows another primary, although it would pass any staleness limit.
  if (primary_ != nullptr) {
    last_primary_ = primary_;
    std::erase_if(replicas_, [&](const MemberPtr& member) {
      return !member->linked || member->epoch_id != primary_->epoch_id;
    });
  }
  trouble_ = primary_ == nullptr ? Diagnose() : absl::OkStatus();
}

absl::Status Discovery::Diagnose() const {
  absl::Status refusal;
  bool any_may_accept = false;  // The credentials.
  bool any_may_return = false;
  std::string causes;
  size_t listed = 0;
  for (const auto& prober : probers_) {
    const Member& member = *prober->member;
    const std::string& address = member.connection->address();
    std::string cause(member.error.message());
    if (!member.probed) {
      cause = address + " has not answered";
      any_may_accept = any_may_return = true;
    } else if (member.reachable()) {
      cause = address + (member.primary ? " is a primary of an older epoch" : " is a replica");
      any_may_accept = true;
    } else if (absl::IsUnauthenticated(member.error)) {
      refusal.Update(member.error);
    } else {
      any_may_return = true;
      if (member.heard_at != Instant()) any_may_accept = true;
    }
    if (++listed <= kMaxMembersInError) absl::StrAppend(&causes, listed > 1 ? "; " : "", cause);
  }
  if (!refusal.ok() && !(any_may_accept && any_may_return)) return refusal;
  return absl::UnavailableError(causes);
}

}  // namespace lapse::sdk::internal
