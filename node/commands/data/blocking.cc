#include "node/commands/data/blocking.h"

#include <cmath>
#include <cstdint>
#include <memory>

#include "node/commands/data/floats.h"
#include "node/core/connected_client.h"
#include "node/core/core.h"

namespace lapse {
namespace {

// For a key's place in its queue, besides two copies of its name.
constexpr size_t kPlaceBytes = 256;

std::optional<absl::Duration> TimeoutOf(const Call& call, int64_t milliseconds) {
  if (milliseconds < 0) return call.Refuse("ERR timeout is negative");
  if (milliseconds > INT64_MAX - call.transaction->now_ms()) {
    return call.Refuse("ERR timeout is out of range");
  }
  return milliseconds == 0 ? absl::InfiniteDuration() : absl::Milliseconds(milliseconds);
}

}  // namespace

std::optional<absl::Duration> TimeoutInSecondsAt(const Call& call, size_t index) {
  const std::optional<long double> seconds = ParseLongDouble(call.arguments[index]);
  if (!seconds) return call.Refuse("ERR timeout is not a float or out of range");
  // Up, or a very short one would become endless.
  const long double milliseconds = std::ceil(*seconds * 1000);
  if (milliseconds >= INT64_MAX) return TimeoutOf(call, INT64_MAX);
  return TimeoutOf(call, milliseconds < 0 ? -1 : static_cast<int64_t>(milliseconds));
}

std::optional<absl::Duration> TimeoutInMillisecondsAt(const Call& call, size_t index) {
  const std::optional<int64_t> milliseconds =
      call.IntegerAt(index, INT64_MIN, "ERR timeout is not an integer or out of range");
  return milliseconds ? TimeoutOf(call, *milliseconds) : std::nullopt;
}

Blocking::Blocking(const Call& call, const Awaited& awaited, Arguments keys, absl::Duration timeout)
    : call_(call),
      awaited_(awaited),
      keys_(keys),
      timeout_(timeout),
      waiter_(call.inside ? nullptr : call.session.key_waiter()) {}

bool Blocking::HasTurnAt(std::string_view key) {
  if (call_.inside || call_.store().key_queues().IsFirst(waiter_, awaited_, key)) return true;
  passed_a_key_ = true;
  // Nil would be untrue while the key has something.
  return has_blocked() && call_.core.clock().Monotonic() >= call_.ArrivedAt() + timeout_;
}

bool Blocking::AnswerEnding(KeyWaiter::Ending ending) const {
  using enum KeyWaiter::Ending;
  if (ending == kAsTimeout) call_.reply.NilArray();
  if (ending == kAsError) call_.Fail("UNBLOCKED client unblocked via CLIENT UNBLOCK");
  return ending == kAsTimeout || ending == kAsError;
}

bool Blocking::Proceed() const {
  return !has_blocked() || !AnswerEnding(waiter_->End(KeyWaiter::Ending::kOwn));
}

void Blocking::Block() const {
  if (has_blocked() && AnswerEnding(waiter_->ending())) return;
  if (!has_blocked() && !call_.inside &&
      !call_.CheckWorkingMemory(2 * GrowthOf(keys_) + keys_.size() * kPlaceBytes)) {
    return;
  }
  if (!call_.Wait(WaitReason::kKey, timeout_)) return call_.reply.NilArray();
  Parking& parking = *call_.session.parking;
  parking.endless = true;
  if (has_blocked()) return;
  KeyQueues& queues = call_.store().key_queues();
  parking.key_waiter = std::make_shared<KeyWaiter>(queues, awaited_, keys_);
  if (call_.session.client != nullptr) call_.session.client->SetKeyWaiter(parking.key_waiter);
  if (!passed_a_key_) return;
  // Those before it may have left meanwhile.
  for (const std::string_view key : keys_) queues.Signal(awaited_.database, awaited_.type, key);
}

std::optional<Item> AwaitCollection(const Call& call, ValueType type, Arguments keys,
                                    absl::Duration timeout) {
  Blocking blocking(call, {call.session.database, type, ""}, keys, timeout);
  for (const std::string_view key : keys) {
    const Item item = call.transaction->Find(call.session.database, key, Lookup::kWrite);
    // As in Redis, a key that takes another type meanwhile ends no wait.
    if (blocking.has_blocked() && !item.CanBe(type)) continue;
    if (!call.Expect(item, type)) return std::nullopt;
    if (item && blocking.HasTurnAt(key)) {
      return blocking.Proceed() ? std::optional(item) : std::nullopt;
    }
  }
  blocking.Block();
  return std::nullopt;
}

std::optional<Item> AwaitCollection(const Call& call, ValueType type, size_t count) {
  const std::optional<absl::Duration> timeout = TimeoutInSecondsAt(call, call.arguments.size() - 1);
  if (!timeout) return std::nullopt;
  return AwaitCollection(call, type, call.arguments.subspan(1, count), *timeout);
}

}  // namespace lapse
