#include "client/cpp/session_token.h"

#include <algorithm>

namespace lapse::sdk::internal {

Position SessionToken::latest() const {
  const std::lock_guard lock(mu_);
  return latest_;
}

SessionToken::Demand SessionToken::ForRead() const {
  const std::lock_guard lock(mu_);
  return doubted_ == Position() ? Demand{latest_} : Demand{doubted_, true};
}

void SessionToken::Wrote(const Position& position) {
  const std::lock_guard lock(mu_);
  Advance(position);
}

bool SessionToken::Settle(const Position& checked, const Position& primary) {
  const std::lock_guard lock(mu_);
  if (checked != doubted_ && checked != latest_) return false;
  (checked == doubted_ ? doubted_ : latest_) = {};
  Advance(primary);
  return true;
}

void SessionToken::Advance(const Position& position) {
  if (position == Position()) return;
  if (position.epoch_id == latest_.epoch_id) {
    latest_.sequence = std::max(latest_.sequence, position.sequence);
    return;
  }
  if (doubted_ == Position()) doubted_ = latest_;
  latest_ = position;
}

}  // namespace lapse::sdk::internal
