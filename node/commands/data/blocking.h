#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "absl/time/time.h"
#include "node/exec/call.h"
#include "storage/waiting/key_queues.h"

namespace lapse {

// These two fail the call when they return nothing. A timeout of 0 is an infinite one.
std::optional<absl::Duration> TimeoutInSecondsAt(const Call& call, size_t index);
std::optional<absl::Duration> TimeoutInMillisecondsAt(const Call& call, size_t index);

// One run of a command that may block on keys. A blocked command is parked, and runs again from its
// start whenever one of them is signalled.
class Blocking {
 public:
  Blocking(const Call& call, const Awaited& awaited, Arguments keys, absl::Duration timeout);

  // Whether an earlier run has blocked.
  bool has_blocked() const { return waiter_ != nullptr; }
  // For a key that has something to give: whether no one who came earlier waits for that.
  bool HasTurnAt(std::string_view key);
  // Call it before taking anything. False if CLIENT UNBLOCK came first, and the call is answered.
  bool Proceed() const;
  // Parks the call, or answers nil if it cannot wait or has waited long enough.
  void Block() const;

 private:
  bool AnswerEnding(KeyWaiter::Ending ending) const;

  const Call& call_;
  const Awaited awaited_;
  const Arguments keys_;
  const absl::Duration timeout_;
  KeyWaiter* const waiter_;
  bool passed_a_key_ = false;
};

// For a blocking pop: the first of `keys` that it may pop from. If there is none, the call has been
// parked, answered or failed.
std::optional<Item> AwaitCollection(const Call& call, ValueType type, Arguments keys,
                                    absl::Duration timeout);
// The same for arguments that are `count` keys at first, and a timeout at last.
std::optional<Item> AwaitCollection(const Call& call, ValueType type, size_t count);

}  // namespace lapse
