#include "storage/keyspace/replay.h"

#include <algorithm>
#include <cstddef>

#include "storage/values/packed.h"

namespace lapse {
namespace {

bool HasWholeMembers(const Change& change) {
  return change.type != ValueType::kString && IsWellFormed(change.packed_as(), change.value);
}

bool ApplyCopy(Transaction& transaction, Item& item, const Change& change) {
  if (change.source_database() == change.database && change.source_key() == change.key) {
    return false;
  }
  const Item source =
      transaction.Find(change.source_database(), change.source_key(), Lookup::kPeek);
  if (!source || source.type() != change.type || source.deadline_ms() != change.deadline_ms) {
    return false;
  }
  // As it was logged, since a snapshot of this store must see what its reader will.
  transaction.PutCopyByName(item, source);
  return true;
}

bool ApplyWholeValue(Transaction& transaction, Item& item, const Change& change) {
  const bool new_deadline = transaction.announces() && change.deadline_ms != kNoDeadline &&
                            change.deadline_ms != item.deadline_ms();
  const bool is_string = change.type == ValueType::kString;
  if (change.effect == Effect::kCopy) {
    if (!ApplyCopy(transaction, item, change)) return false;
  } else if (is_string) {
    transaction.PutString(item, change.value, change.deadline_ms);
  } else {
    if (change.value.empty() || !HasWholeMembers(change)) return false;
    transaction.PutCollection(item, change.type, change.value, change.deadline_ms);
  }
  if (is_string) {
    transaction.Announce(EventClass::kString, "set", item);
  } else {
    transaction.Announce(EventClass::kGeneric, "restore", item);
  }
  if (new_deadline) transaction.Announce(EventClass::kGeneric, "expire", item);
  return true;
}

bool ApplyToMembers(Transaction& transaction, Item& item, const Change& change, bool adds) {
  if (change.type == ValueType::kList || !item.CanBe(change.type)) return false;
  if (!(item || adds) || !HasWholeMembers(change)) return false;
  transaction.Edit(item, change);
  if (change.type == ValueType::kHash) {
    transaction.Announce(EventClass::kHash, adds ? "hset" : "hdel", item);
  } else if (change.type == ValueType::kSet) {
    transaction.Announce(EventClass::kSet, adds ? "sadd" : "srem", item);
  } else if (change.type == ValueType::kSortedSet) {
    transaction.Announce(EventClass::kSortedSet, adds ? "zadd" : "zrem", item);
  } else if (ChangesEntries(change)) {
    transaction.Announce(EventClass::kStream, adds ? "xadd" : "xdel", item);
  }
  return true;
}

const char* NameOfSplice(const Change& change, size_t length) {
  if (change.value.empty()) return change.offset == 0 ? "lpop" : "rpop";
  if (change.count > 0) return "lset";
  if (change.offset == length) return "rpush";
  return change.offset == 0 ? "lpush" : "linsert";
}

bool ApplyToList(Transaction& transaction, Item& item, const Change& change, bool splices) {
  if (change.type != ValueType::kList || !item.CanBe(change.type)) return false;
  const size_t length = item.list().size();
  const bool fits = splices ? change.offset <= length && change.count <= length - change.offset
                            : change.offset < length && !change.value.empty();
  if (!fits || !HasWholeMembers(change)) return false;
  transaction.Edit(item, change);
  transaction.Announce(EventClass::kList, splices ? NameOfSplice(change, length) : "lrem", item);
  return true;
}

}  // namespace

bool ApplyChange(Transaction& transaction, const Change& change) {
  if (change.highest_database() >= transaction.store().databases()) return false;
  Item item =
      change.has_key() ? transaction.Find(change.database, change.key, Lookup::kWrite) : Item();
  switch (change.effect) {
    case Effect::kPut:
    case Effect::kCopy:
      return ApplyWholeValue(transaction, item, change);
    case Effect::kPatch:
      if (!item || item.type() != ValueType::kString) return false;
      transaction.Patch(item, change.offset, change.value);
      transaction.Announce(EventClass::kString, "setrange", item);
      return true;
    case Effect::kDeadline:
      if (!item) return false;
      transaction.SetDeadline(item, change.deadline_ms);
      transaction.Announce(EventClass::kGeneric,
                           change.deadline_ms == kNoDeadline ? "persist" : "expire", item);
      return true;
    case Effect::kDelete:
      // A node that dropped keys as it loaded cannot tell which of them were deleted later.
      if (!item) return change.reason == DeleteReason::kEvicted;
      transaction.Erase(item, change.reason);  // Which announces expiry and eviction.
      if (change.reason <= DeleteReason::kClient) {
        transaction.Announce(EventClass::kGeneric, "del", item);
      }
      return true;
    case Effect::kAdd:
    case Effect::kRemove:
      return ApplyToMembers(transaction, item, change, change.effect == Effect::kAdd);
    case Effect::kSplice:
    case Effect::kRemoveEqual:
      return ApplyToList(transaction, item, change, change.effect == Effect::kSplice);
    case Effect::kFlushDatabase:
      transaction.FlushDatabase(change.database);
      return true;
    case Effect::kFlushAll:
      transaction.FlushAll();
      return true;
    case Effect::kSwapDatabases:
      transaction.SwapDatabases(change.database, change.offset);
      return true;
  }
  return false;
}

size_t GrowthOf(const Change& change, const Item& item) {
  const size_t bytes = change.value.size();
  if (change.effect == Effect::kPatch) {
    return change.offset + bytes - std::min(item.string().size(), change.offset + bytes);
  }
  // A copy shares a large value.
  const bool adds = change.effect == Effect::kPut || change.effect == Effect::kAdd ||
                    change.effect == Effect::kCopy ||
                    (change.effect == Effect::kSplice && bytes > 0);
  if (!adds) return 0;
  const bool has_table =
      change.type != ValueType::kList && !change.has_source() && HasWholeMembers(change);
  const size_t members = has_table ? CountMembers(change.type, change.value) : 0;
  return change.key.size() + bytes + (1 + members) * kMemberOverheadBytes;
}

}  // namespace lapse
