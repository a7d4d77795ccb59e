// The parts of Transaction that tell a listener what happened to keys.

#include <utility>

#include "storage/keyspace/transaction.h"

namespace lapse {
namespace {

// Past either the listener hears at once, since a script can look up missing keys without end.
constexpr size_t kMaxHeldEvents = 1024;
constexpr size_t kMaxHeldKeyBytes = 1024;

struct Named {
  EventClass of_class;
  std::string_view name;
};

const char* NameOfSplice(const Change& change, size_t length) {
  if (change.value.empty()) return change.offset == 0 ? "lpop" : "rpop";
  if (change.count > 0) return "lset";
  if (change.offset == length) return "rpush";
  return change.offset == 0 ? "lpush" : "linsert";
}

Named EventOfMembers(const Change& change) {
  const bool adds = change.effect == Effect::kAdd;
  if (change.type == ValueType::kHash) return {EventClass::kHash, adds ? "hset" : "hdel"};
  if (change.type == ValueType::kSet) return {EventClass::kSet, adds ? "sadd" : "srem"};
  return {EventClass::kSortedSet, adds ? "zadd" : "zrem"};
}

// A record does not say which command made it, so it goes by the plainest one with its effect.
Named EventOf(const Change& change, const Item& before) {
  switch (change.effect) {
    case Effect::kPut:
      if (change.type == ValueType::kString) return {EventClass::kString, "set"};
      return {EventClass::kGeneric, "restore"};
    case Effect::kPatch:
      return {EventClass::kString, "setrange"};
    case Effect::kDeadline:
      return {EventClass::kGeneric, change.deadline_ms == kNoDeadline ? "persist" : "expire"};
    case Effect::kAdd:
    case Effect::kRemove:
      return EventOfMembers(change);
    case Effect::kSplice:
      return {EventClass::kList,
              NameOfSplice(change, before.CanBe(ValueType::kList) ? before.list().size() : 0)};
    case Effect::kRemoveEqual:
      return {EventClass::kList, "lrem"};
    default:
      return {EventClass::kGeneric, "del"};
  }
}

}  // namespace

void Transaction::AddEvent(EventClass of_class, std::string_view name, const Item& item) {
  using enum EventClass;
  if (!accessor_.announces_) return;
  if ((store_.event_classes_ & static_cast<uint16_t>(of_class)) != 0) {
    accessor_.events_.push_back({name, item.database_, std::string(item.key_)});
    announced_ = true;
    if (accessor_.events_.size() == kMaxHeldEvents || item.key_.size() > kMaxHeldKeyBytes) {
      SendEvents();
    }
  }
  const bool of_collection = of_class >= kList && of_class <= kSortedSet;
  if (of_collection && !item) AddEvent(kGeneric, "del", item);
}

void Transaction::SendEvents() {
  store_.event_listener_(accessor_.events_);
  accessor_.events_.clear();
}

bool Transaction::ApplyAndAnnounce(Item& item, const Change& change) {
  const Named event = EventOf(change, item);
  const int64_t old_deadline_ms = item.deadline_ms();
  if (!ApplyTo(item, change)) return false;
  // Remove() tells of expiry and eviction.
  if (change.reason > DeleteReason::kClient) return true;
  Announce(event.of_class, event.name, item);
  if (change.effect == Effect::kPut && change.deadline_ms != kNoDeadline &&
      change.deadline_ms != old_deadline_ms) {
    Announce(EventClass::kGeneric, "expire", item);
  }
  return true;
}

}  // namespace lapse
