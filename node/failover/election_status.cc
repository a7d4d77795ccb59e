#include "node/failover/election_status.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/text.h"
#include "node/core/proto_times.h"

namespace lapse {
namespace {

constexpr size_t kMostErrorsRemembered = 64;

void ReportInSync(const Roster& roster, v1::Failover& report) {
  std::set<std::string> in_sync;
  for (const v1::InSyncNode& node : roster.epoch.in_sync()) {
    const Roster::Member* holder = roster.HolderOf(node);
    const Roster::Member* there = roster.At(node.address());
    if (holder != nullptr) {
      in_sync.insert(holder->address());
    } else if (there == nullptr || !there->registration.has_ballot()) {
      in_sync.insert(node.address());  // Only a ballot shows that the node has lost the listed log.
    }
  }
  if (!std::ranges::equal(in_sync, report.in_sync_addresses())) {
    spdlog::info("In sync: {}", Printable(absl::StrJoin(in_sync, ", ")));
    report.mutable_in_sync_addresses()->Assign(in_sync.begin(), in_sync.end());
  }
  std::set<std::string> absent;
  for (const v1::EpochMember& member : roster.epoch.members()) {
    if (roster.At(member.address()) == nullptr) absent.insert(member.address());
  }
  report.mutable_absent_addresses()->Assign(absent.begin(), absent.end());
}

}  // namespace

ElectionStatus::Request::Request(ElectionStatus& election_status, v1::Wish wish)
    : election_status_(election_status) {
  const MutexLock lock(election_status_.mutex_);
  place_ = election_status_.wishes_.insert(wish);
  election_status_.Poke();
}

ElectionStatus::Request::~Request() {
  const MutexLock lock(election_status_.mutex_);
  election_status_.wishes_.erase(place_);
  election_status_.Poke();
}

ElectionStatus::ElectionStatus(const std::string& cluster_name, const Clock& clock,
                               RosterListener listener)
    : enabled_(!cluster_name.empty()), clock_(clock), listener_(std::move(listener)) {
  report_.set_cluster_name(cluster_name);
  if (enabled_) report_.set_etcd_error("etcd has not answered yet");
}

v1::Failover ElectionStatus::Read() const {
  const MutexLock lock(mutex_);
  v1::Failover report = report_;
  const absl::Duration left = lease_until_ - clock_.Monotonic();
  if (left > absl::ZeroDuration()) *report.mutable_lease_left() = ToProto(left);
  *report.mutable_max_loss() = ToProto(absl::Milliseconds(max_loss_ms_.load()));
  return report;
}

uint64_t ElectionStatus::CountElections(v1::ElectionCause cause) const {
  const MutexLock lock(mutex_);
  const auto found = elections_.find(cause);
  return found == elections_.end() ? 0 : found->second;
}

void ElectionStatus::Post(const Roster& roster, const News& news) {
  listener_(roster, news.etcd_error.empty() ? news.lease_until : -absl::InfiniteDuration());
  const MutexLock lock(mutex_);
  lease_until_ = news.lease_until;
  if (const std::string error = Printable(news.etcd_error); error != report_.etcd_error()) {
    // Several endpoints may fail in turn, each in its own way.
    if (error.empty() || logged_errors_.size() >= kMostErrorsRemembered) logged_errors_.clear();
    if (error.empty()) {
      spdlog::info("In touch with etcd, in cluster {}", report_.cluster_name());
    } else if (logged_errors_.insert(error).second) {
      spdlog::warn("Cannot take part in elections, and retrying: {}", error);
    }
    report_.set_etcd_error(error);
  }
  if (const std::string obstacle = Printable(news.obstacle); obstacle != report_.obstacle()) {
    if (!obstacle.empty()) spdlog::warn("The cluster has no primary: {}", obstacle);
    report_.set_obstacle(obstacle);
  }
  report_.mutable_awaited_addresses()->Assign(news.awaited.begin(), news.awaited.end());
  if (news.leads_by_promises && !report_.leads_by_promises()) {
    spdlog::warn("Taking writes without etcd, since no other member may stand meanwhile");
  }
  report_.set_leads_by_promises(news.leads_by_promises);
  if (roster.revision == revision_) return;
  ReportInSync(roster, report_);
  if (std::exchange(revision_, roster.revision) == 0) announced_epoch_ = roster.epoch_number();
  *report_.mutable_elections() = roster.epoch.elections();
  report_.clear_members();
  for (const Roster::Member& member : roster.members) *report_.add_members() = member.member();
  report_.set_primary_address(roster.primary() == nullptr ? "" : roster.primary()->address());
  Announce(roster);
}

void ElectionStatus::Announce(const Roster& roster) {
  for (const v1::Election& election : roster.epoch.elections()) {
    if (election.epoch_number() <= announced_epoch_) continue;
    announced_epoch_ = election.epoch_number();
    ++elections_[election.cause()];
    const bool may_lose_more = election.cause() == v1::ELECTION_CAUSE_LONGEST_LOG ||
                               election.cause() == v1::ELECTION_CAUSE_FORCED;
    spdlog::log(may_lose_more ? spdlog::level::warn : spdlog::level::info,
                "{} is elected for epoch {}: {}", Printable(election.winner()), announced_epoch_,
                Printable(election.reason()));
  }
}

v1::Wish ElectionStatus::wish() const {
  const MutexLock lock(mutex_);
  return wishes_.empty() ? v1::WISH_UNSPECIFIED : *wishes_.rbegin();
}

void ElectionStatus::Warn(const std::string& warning) {
  const MutexLock lock(mutex_);
  report_.set_etcd_warning(warning);
  if (warning.empty() || logged_warnings_.size() >= kMostErrorsRemembered) return;
  if (logged_warnings_.insert(warning).second) spdlog::warn("{}", warning);
}

void ElectionStatus::Poke() {
  poked_ = true;
  wakeup_.Notify();
}

}  // namespace lapse
