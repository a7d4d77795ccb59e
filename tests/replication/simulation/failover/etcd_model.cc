#include "tests/replication/simulation/failover/etcd_model.h"

#include <algorithm>
#include <tuple>

#include "absl/cleanup/cleanup.h"

namespace lapse::simulation {

absl::StatusOr<int64_t> EtcdModel::GrantLease(absl::Duration ttl) {
  leases_[++last_lease_] = {ttl, run_.now() + ttl};
  return last_lease_;
}

absl::StatusOr<Etcd::Renewal> EtcdModel::RenewLease(int64_t lease) {
  const auto found = leases_.find(lease);
  if (found == leases_.end()) return Renewal{absl::ZeroDuration(), term_};
  found->second.ends_at = run_.now() + found->second.ttl;
  return Renewal{found->second.ttl, term_};
}

absl::Status EtcdModel::RevokeLease(int64_t lease) {
  leases_.erase(lease);
  if (std::erase_if(keys_, [&](const auto& key) { return key.second.entry.lease == lease; }) > 0) {
    ++revision_;
    Publish();
  }
  return absl::OkStatus();
}

absl::StatusOr<Etcd::Contents> EtcdModel::Read() {
  Contents contents{{}, revision_, term_};
  for (const auto& [key, value] : keys_) contents.entries.push_back(value.entry);
  return contents;
}

absl::Status EtcdModel::Commit(const Change& change) {
  const auto is_newer = [&](const auto& key) {
    return key.second.put_at_revision > change.unchanged_since.value_or(INT64_MAX);
  };
  const auto has_lapsed = [&](const Entry& put) {
    return put.lease != 0 && !leases_.contains(put.lease);
  };
  if (std::ranges::any_of(keys_, is_newer) || std::ranges::any_of(change.puts, has_lapsed)) {
    run_.Count("etcd", "commit refused");
    return absl::OkStatus();
  }
  ++revision_;
  for (const Entry& put : change.puts) {
    run_.Trace("etcd", put.key, " = ", put.value);
    keys_[put.key] = {put, revision_};
  }
  for (const std::string& key : change.removals) keys_.erase(key);
  Publish();
  return absl::OkStatus();
}

void EtcdModel::Publish() {
  absl::StatusOr<Roster> parsed = Roster::Parse(*Read(), roster_);
  run_.Require(parsed.ok(), "etcd", "holds nonsense: ", parsed.status().ToString());
  if (!parsed.ok()) return;
  const Roster before = std::exchange(roster_, *std::move(parsed));
  watcher_(before, roster_);
}

void EtcdModel::Tick() {
  if (down()) return;
  while (!delayed_.empty() && delayed_.begin()->first <= run_.now()) {
    const int64_t revision = revision_;
    delayed_.extract(delayed_.begin()).mapped()();
    if (revision_ > revision) run_.Count("etcd", "failed commit made late");
  }
  const auto is_over = [&](const auto& lease) { return lease.second.ends_at <= run_.now(); };
  if (const auto over = std::ranges::find_if(leases_, is_over); over != leases_.end()) {
    run_.Trace("etcd", "lease ", over->first, " lapses");
    RevokeLease(over->first).IgnoreError();
  }
}

void EtcdModel::Delay(absl::Duration time, std::function<void()> call) {
  delayed_.emplace(run_.now() + time, std::move(call));
}

void EtcdModel::LoseLeader(absl::Duration time) {
  ++term_;
  down_until_ = run_.now() + time;
  for (auto& [id, lease] : leases_) lease.ends_at = down_until_ + lease.ttl;
}

void EtcdModel::BecomeUnreachable(absl::Duration time) { unreachable_until_ = run_.now() + time; }

void EtcdModel::RevokeEarly(uint64_t node_id) {
  for (const Roster::Member& member : roster_.members) {
    if (member.registration.node_id() != node_id || down()) continue;
    run_.Count("etcd", "lease revoked early");
    ++early_revocations_;
    return RevokeLease(member.lease).IgnoreError();
  }
}

void EtcdModel::Heal() {
  unreachable_until_ = {};
  if (down()) LoseLeader(absl::ZeroDuration());
}

template <typename Call>
auto EtcdLine::Send(const Call& call) -> decltype(call()) {
  constexpr uint64_t kTimeoutMs = 666;
  const auto up_to = [&](uint64_t ms) { return absl::Milliseconds(run_.Below(ms)); };
  const auto fail = [&] {
    ++failures_;
    wait_(run_.OneIn(2) ? up_to(kTimeoutMs) : absl::ZeroDuration());
    return absl::UnavailableError("etcd does not answer");
  };
  const auto goes_wrong = [&] { return run_.now() < faults_.flaky && run_.OneIn(12); };
  wait_(goes_wrong() ? up_to(kTimeoutMs) : absl::ZeroDuration());
  if (!open()) return fail();
  if (goes_wrong()) {
    etcd_.Delay(up_to(uint64_t{200} << run_.Below(5)), [call] { std::ignore = call(); });
    return fail();
  }
  auto answer = call();
  if (goes_wrong()) {
    run_.Count(name_, "answer of etcd lost");
    return fail();
  }
  wait_(goes_wrong() ? up_to(kTimeoutMs) : absl::ZeroDuration());
  return answer;
}

absl::StatusOr<int64_t> EtcdLine::GrantLease(absl::Duration ttl) {
  ttl_ = ttl;
  return Send([this, ttl] { return etcd_.GrantLease(ttl); });
}

absl::StatusOr<Etcd::Renewal> EtcdLine::RenewLease(int64_t lease) {
  if (run_.now() >= faults_.misled) return Send([this, lease] { return etcd_.RenewLease(lease); });
  run_.Count(name_, "renewal by a deposed leader");
  return Renewal{ttl_, etcd_.term() - 1};
}

absl::Status EtcdLine::RevokeLease(int64_t lease) {
  return Send([this, lease] { return etcd_.RevokeLease(lease); });
}

absl::StatusOr<Etcd::Contents> EtcdLine::Read() {
  return Send([this] { return etcd_.Read(); });
}

absl::Status EtcdLine::Commit(const Change& change) {
  const auto commit = [this, change] { return etcd_.Commit(change); };
  committing_ = true;
  const absl::Cleanup done = [this] { committing_ = false; };
  wait_(absl::ZeroDuration());
  // Commits are few among the calls, and their lateness matters most.
  const bool late = run_.now() < faults_.late_commits;
  if (open() && (late || (run_.now() < faults_.flaky && run_.OneIn(4)))) {
    etcd_.Delay(late ? faults_.late_commits - run_.now() : absl::Milliseconds(run_.Below(1'500)),
                [commit] { commit().IgnoreError(); });
    ++failures_;
    return absl::UnavailableError("etcd does not answer");
  }
  return Send(commit);
}

}  // namespace lapse::simulation
