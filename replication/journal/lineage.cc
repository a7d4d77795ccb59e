#include "replication/journal/lineage.h"

#include <utility>

#include "replication/format/history.h"

namespace lapse {

v1::History Lineage::history() const {
  const MutexLock lock(mutex_);
  return history_;
}

void Lineage::SetHistory(const v1::History& history) {
  const MutexLock lock(mutex_);
  history_ = history;
  ++version_;
}

std::vector<uint64_t> Lineage::chain() const {
  const MutexLock lock(mutex_);
  return chain_;
}

void Lineage::SetChain(std::vector<uint64_t> chain) {
  const MutexLock lock(mutex_);
  if (chain == chain_) return;
  chain_ = std::move(chain);
  ++version_;
}

v1::Position Lineage::PositionAt(uint64_t sequence) const {
  const MutexLock lock(mutex_);
  return PositionIn(history_, sequence);
}

v1::Position Lineage::AuthorOf(uint64_t sequence) const {
  const MutexLock lock(mutex_);
  return AuthorIn(history_, sequence);
}

Lineage::Fit Lineage::FitOf(const v1::Position& position) const {
  const MutexLock lock(mutex_);
  if (LiesOn(history_, position)) return Fit::kOn;
  return HasEpoch(history_, position.epoch_id()) ? Fit::kPastItsEpoch : Fit::kUnknownEpoch;
}

}  // namespace lapse
