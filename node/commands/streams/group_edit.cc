#include "node/commands/streams/group_edit.h"

#include <utility>

namespace lapse {

std::optional<PendingEntry> GroupEdit::Find(StreamId id) const {
  const auto changed = pending_.find(id);
  return changed != pending_.end() ? changed->second : stream_.FindPending(name_, id);
}

StreamConsumer& GroupEdit::ConsumerNamed(std::string_view name) {
  if (const auto known = consumers_.find(name); known != consumers_.end()) return known->second;
  const std::optional<StreamConsumer> stored = stream_.FindConsumer(name_, name);
  adds_consumer_ = adds_consumer_ || !stored;
  return consumers_.emplace(name, stored.value_or(StreamConsumer())).first->second;
}

void GroupEdit::NoteSeen(std::string_view consumer, int64_t now_ms, bool active) {
  // Or a consumer that polls would fill the log.
  constexpr int64_t kSeenStepMs = 100;
  StreamConsumer& state = ConsumerNamed(consumer);
  if (active || now_ms - state.seen_ms >= kSeenStepMs) state.seen_ms = now_ms;
  if (active) state.active_ms = now_ms;
}

void GroupEdit::Put(StreamId id, const std::optional<PendingEntry>& old, PendingEntry pending) {
  if (old) Remove(id, *old);
  ++ConsumerNamed(pending.consumer).pending;
  ++group_.pending;
  pending_.insert_or_assign(id, std::move(pending));
}

void GroupEdit::Remove(StreamId id, const PendingEntry& old) {
  --ConsumerNamed(old.consumer).pending;
  --group_.pending;
  pending_.insert_or_assign(id, std::nullopt);
}

void GroupEdit::Apply(const Call& call, Item& item) {
  StreamEdit edit;
  edit.PutGroup(name_, group_);
  for (const auto& [consumer, state] : consumers_) edit.PutConsumer(name_, consumer, state);
  for (const auto& [id, pending] : pending_) {
    pending ? edit.PutPending(name_, id, *pending) : edit.RemovePending(name_, id);
  }
  ApplyEdit(call, item, edit);
  if (adds_consumer_) call.Announce(EventClass::kStream, "xgroup-createconsumer", item);
}

}  // namespace lapse
