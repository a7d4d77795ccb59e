#include "client/cpp/session_token.h"

#include <algorithm>

#include "common/text.h"
#include "common/token_text.h"

namespace lapse::sdk {

std::string FormatToken(const Position& position) {
  return JoinToken({position.epoch_number, position.epoch_id, position.sequence});
}

absl::StatusOr<Position> ParseToken(std::string_view token) {
  if (const auto parts = SplitToken(token)) {
    return Position{.epoch_number = (*parts)[0], .epoch_id = (*parts)[1], .sequence = (*parts)[2]};
  }
  return absl::InvalidArgumentError(Quoted(token) +
                                    " is not a token, which looks like 1-3fa85f6457174562-42");
}

namespace internal {
namespace {

// For a session that only writes, and so never settles any.
constexpr size_t kMaxDoubts = 16;

}  // namespace

Position SessionToken::latest() const {
  const MutexLock lock(mu_);
  return latest_;
}

SessionToken::Demand SessionToken::ForRead() const {
  const MutexLock lock(mu_);
  return doubted_.empty() ? Demand{latest_} : Demand{doubted_.front(), true};
}

void SessionToken::Wrote(const Position& position) {
  const MutexLock lock(mu_);
  Advance(position);
}

bool SessionToken::Settle(const Position& checked, const Position& primary) {
  const MutexLock lock(mu_);
  if (std::erase(doubted_, checked) == 0) {
    if (checked != latest_) return false;
    latest_ = {};
  }
  Advance(primary);
  return true;
}

void SessionToken::Advance(const Position& position) {
  if (position == Position()) return;
  if (position.epoch_id == latest_.epoch_id) {
    latest_.sequence = std::max(latest_.sequence, position.sequence);
    return;
  }
  if (latest_ != Position() && doubted_.size() < kMaxDoubts) doubted_.push_back(latest_);
  latest_ = position;
}

}  // namespace internal
}  // namespace lapse::sdk
