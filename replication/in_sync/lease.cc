#include "replication/in_sync/lease.h"

#include <algorithm>
#include <utility>

#include "replication/in_sync/promises.h"

namespace lapse {
namespace {

// Of a promise. The replica's clock may be a tenth fast, and the primary's a tenth slow.
constexpr double kTrustedShare = 0.8;

}  // namespace

void Lease::Hold(Terms terms) {
  const MutexLock lock(mutex_);
  std::map<uint64_t, Promised> kept;
  const bool same_epoch = terms_ && terms_->epoch_number == terms.epoch_number;
  for (const auto* ids : {&terms.listed, &terms.registered}) {
    for (const uint64_t id : *ids) kept[id] = same_epoch ? promised_[id] : Promised();
  }
  promised_ = std::move(kept);
  epoch_number_ = terms.epoch_number;
  terms_ = std::move(terms);
  UpdateEnd();
}

void Lease::GoOnWithoutEtcd(absl::Duration until) {
  const MutexLock lock(mutex_);
  if (!terms_) return;
  without_etcd_until_ = until;
  UpdateEnd();
}

void Lease::End() {
  const MutexLock lock(mutex_);
  terms_.reset();
  without_etcd_until_ = -absl::InfiniteDuration();
  until_ns_ = std::min(until_ns_.load(), NowNs());
}

void Lease::HandOver() {
  if (held()) handed_over_epoch_ = epoch_number_.load();
  End();
}

std::optional<v1::PromiseRequest> Lease::Ask() const {
  const MutexLock lock(mutex_);
  if (!terms_) return std::nullopt;
  const absl::Duration now = clock_.Monotonic();
  v1::PromiseRequest request;
  request.set_asked_at_ns(absl::ToInt64Nanoseconds(now));
  request.set_duration_ns(absl::ToInt64Nanoseconds(std::clamp(
      (terms_->etcd_until - now) / kTrustedShare, absl::ZeroDuration(), kLongestPromise)));
  return request;
}

bool Lease::OnPromise(uint64_t node_id, const v1::Promise& promise) {
  const MutexLock lock(mutex_);
  const auto found = promised_.find(node_id);
  if (!terms_ || found == promised_.end()) return false;
  Promised& promised = found->second;
  const absl::Duration until = absl::Nanoseconds(promise.asked_at_ns()) +
                               absl::Nanoseconds(promise.duration_ns()) * kTrustedShare;
  promised.until = std::max(promised.until, until);
  if (promise.without_etcd()) {
    promised.without_etcd_until = std::max(promised.without_etcd_until, until);
  }
  UpdateEnd();
  return true;
}

void Lease::UpdateEnd() {
  absl::Duration with_etcd = terms_->etcd_until;
  for (const uint64_t id : terms_->listed) with_etcd = std::min(with_etcd, promised_[id].until);
  absl::Duration without_etcd = without_etcd_until_;
  for (const auto& [id, promised] : promised_) {
    without_etcd = std::min(without_etcd, promised.without_etcd_until);
  }
  // An end that has passed stays, since it says how stale the node may be.
  const int64_t passed_ns = std::min(until_ns_.load(), NowNs());
  until_ns_ = std::max(absl::ToInt64Nanoseconds(std::max(with_etcd, without_etcd)), passed_ns);
}

bool Lease::rests_on_promises() const {
  const MutexLock lock(mutex_);
  return terms_ && held() && until() > terms_->etcd_until;
}

}  // namespace lapse
