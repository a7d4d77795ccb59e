#include "storage/keyspace/transaction.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/byte_buffer.h"
#include "common/check.h"
#include "common/system_memory.h"
#include "storage/keyspace/snapshot_coverage.h"
#include "storage/table/large_string.h"
#include "storage/values/collection.h"

namespace lapse {
namespace {

// Past either the listener hears at once, unless they tell of changes that may yet be undone.
constexpr size_t kMaxHeldEvents = 1024;
constexpr size_t kMaxHeldKeyBytes = 1024;

// Up to here a value costs the log about as much as a name, and can never be late for a snapshot.
constexpr size_t kMaxCopiedByValueBytes = 128;

// An empty part saves time when a key comes and goes, but those of many databases would add up.
constexpr uint32_t kDatabasesWithEmptyParts = 16;

// Well below the size at which it was unpacked, so that the two do not take turns.
constexpr size_t kRepackedMembers = kMaxPackedMembers / 4;
constexpr size_t kRepackedBytes = 2 * kMaxPackedValueBytes;

bool IsSmall(ValueType type, std::string_view packed) {
  if (type == ValueType::kStream) return false;
  // An item takes a byte at least, which saves counting short ones.
  return packed.size() <= kMaxPackedMembers ||
         (packed.size() <= kMaxPackedValueBytes && CountMembers(type, packed) <= kMaxPackedMembers);
}

bool CanPack(std::string_view key, ValueType type, std::string_view packed) {
  return IsSmall(type, packed) && Entry::FitsUnboxed(key, packed.size());
}

Collection& CollectionOf(Object* object) { return *static_cast<Collection*>(object); }

}  // namespace

void Transaction::EndGroup() {
  keys_found_due_ = 0;
  if (std::exchange(reported_, false)) accessor_.sink_->Commit();
  if (undo_ != nullptr) std::exchange(undo_, nullptr)->Clear(store_.reclaimer_);
  if (std::exchange(announced_, false)) SendEvents();
}

void Transaction::PublishEarliest(size_t stripe, const DatabasePart& part) {
  std::atomic<int64_t>& published = store_.stripe(stripe).earliest_ms;
  const int64_t earliest_ms = part.table().earliest_ms();
  if (earliest_ms >= published.load(std::memory_order_relaxed)) return;
  published = earliest_ms;
  if (store_.listener_) store_.listener_(stripe, earliest_ms);
}

void Transaction::TidyParts() {
  for (const auto [part, stripe, database, keys_before, deadline_keys_before] :
       accessor_.changed_) {
    store_.stripe(stripe).AddKeys(part->table().size() - keys_before,
                                  part->deadline_count() - deadline_keys_before);
    added_bytes_ -= part->used_bytes();
    part->Tidy();
    added_bytes_ += part->used_bytes();
    PublishEarliest(stripe, *part);
    if (database >= kDatabasesWithEmptyParts && part->table().size() == 0) {
      data(stripe).parts[database].reset();
    }
  }
  accessor_.changed_.clear();
}

Item Transaction::Find(uint32_t database, std::string_view key, Lookup lookup) {
  Item item;
  item.key_ = key;
  item.hash_ = Hash(key);
  item.database_ = database;
  LAPSE_CHECK(Holds(store_.StripeOf(item.hash_)) && database < store_.databases());
  StripeData& stripe = DataFor(item.hash_);
  const bool counted = lookup == Lookup::kRead || lookup == Lookup::kInspect;
  if (const DatabasePart* part = stripe.parts[database].get()) {
    item.cell_ = part->table().Find(key, item.hash_);
    if (item.cell_) {
      item.entry_ = item.cell_.entry();
      item.table_version_ = part->table().version();
      if (item.entry_->boxed()) brief_ = false;
      if (IsDue(*item.entry_)) [[unlikely]] {
        HandleDue(item, counted);
      }
    }
  }
  if (counted) ++(item ? stripe.counters.hits : stripe.counters.misses);
  if (counted && !item) Announce(EventClass::kMiss, "keymiss", item);
  if (item && (lookup == Lookup::kRead || lookup == Lookup::kWrite)) {
    accessor_.marker_.Mark(*this, *item.entry_, item.hash_, false, random());
  }
  return item;
}

Item Transaction::ItemAt(uint32_t database, Cell cell, uint64_t hash) const {
  Item item;
  item.entry_ = cell.entry();
  item.key_ = item.entry_->key();
  item.hash_ = hash;
  item.database_ = database;
  item.table_version_ = PartFor(hash, database)->table().version();
  item.cell_ = cell;
  return item;
}

void Transaction::HandleDue(Item& item, bool counted) {
  StoreCounters& counters = DataFor(item.hash_).counters;
  switch (store_.due_policy()) {
    case DuePolicy::kExpire:
      Expire(item);
      ++keys_found_due_;
      ++counters.expired_lazily;
      break;
    case DuePolicy::kHide:
      item.entry_ = nullptr;
      counters.due_reads_hidden += counted;
      break;
    case DuePolicy::kServe:
      counters.due_reads_served += counted;
      break;
  }
}

DatabasePart& Transaction::BeginChange(Item& item) {
  const size_t stripe = store_.StripeOf(item.hash_);
  std::unique_ptr<DatabasePart>& part = data(stripe).parts[item.database_];
  if (part == nullptr) {
    part = std::make_unique<DatabasePart>(*hasher_, item.hash_, store_.stripe_bits_);
    added_bytes_ += part->used_bytes();
  }
  std::vector<Accessor::ChangedPart>& changed = accessor_.changed_;
  const auto is_this = [&part](const auto& known) { return known.part == part.get(); };
  if (std::none_of(changed.begin(), changed.end(), is_this)) {
    changed.push_back(
        {part.get(), stripe, item.database_, part->table().size(), part->deadline_count()});
  }
  if (item.cell_ && item.table_version_ != part->table().version()) {
    item.cell_ = part->table().Find(item.key_, item.hash_);
  }
  added_bytes_ -= part->used_bytes();
  changing_ = true;
  return *part;
}

void Transaction::EndChange(const DatabasePart& part, ObjectRef garbage) {
  changing_ = false;
  added_bytes_ += part.used_bytes();
  if (garbage) store_.reclaimer_.Add(std::move(garbage));
}

void Transaction::SaveKeyInLog(const Item& item, const Object* next_object) {
  const Entry* old = item.entry_;
  // A hidden key has a cell though it has no entry.
  if (old == nullptr && item.cell_) {
    old = PartFor(item.hash_, item.database_)->table().Find(item.key_, item.hash_).entry();
  }
  undo_->SaveKey(item.database_, item.key_, item.hash_, old, next_object);
}

// Most writes replace a small value by one of its size, and so need no bookkeeping.
inline bool Transaction::TryOverwrite(const Item& item, std::string_view value,
                                      int64_t deadline_ms) {
  if (!item) return false;
  if (undo_ != nullptr) [[unlikely]] {
    if (item.boxed()) return false;
    SaveKeyInLog(item, nullptr);
  }
  const size_t stripe = store_.StripeOf(item.hash_);
  DatabasePart& part = *data(stripe).parts[item.database_];
  if (item.table_version_ != part.table().version() ||
      !part.TryOverwrite(item.cell_, value, deadline_ms)) {
    return false;
  }
  PublishEarliest(stripe, part);
  return true;
}

void Transaction::Write(Item& item, const Payload& value, int64_t deadline_ms) {
  SignalNewValue(item, value.type);
  SaveKey(item, value.object);
  DatabasePart& part = BeginChange(item);
  ObjectRef garbage;
  // A hidden key has a cell though it has no entry.
  if (item.cell_) {
    garbage = part.Replace(item.cell_, value, deadline_ms);
  } else {
    item.cell_ = part.Insert(item.key_, item.hash_, value, deadline_ms);
    accessor_.marker_.Mark(*this, *item.cell_.entry(), item.hash_, true, random());
    Announce(EventClass::kNew, "new", item);
  }
  item.entry_ = item.cell_.entry();
  item.table_version_ = part.table().version();
  EndChange(part, std::move(garbage));
}

void Transaction::Report(const Change& change, uint64_t hash) {
  for (SnapshotCoverage* snapshot : store_.snapshots_) snapshot->Follow(change, hash, undo_);
  if (accessor_.sink_ == nullptr) return;
  accessor_.sink_->Add(change);
  reported_ = true;
}

void Transaction::Report(const Item& item, Change&& change) {
  change.database = item.database_;
  change.key = item.key_;
  const bool of_groups = change.type == ValueType::kStream && ChangesOnlyGroups(change);
  if (change.effect != Effect::kDelete && !of_groups) NoteWrite(item);
  Report(change, item.hash_);
}

void Transaction::SignalWaiters(const Item& item, std::optional<ValueType> type) {
  KeyQueues& queues = store_.key_queues_;
  const auto is_popped = [](std::optional<ValueType> its) {
    return its == ValueType::kList || its == ValueType::kSortedSet;
  };
  // A stream's readers are told when it goes, too.
  if (type == ValueType::kStream || item.type() == ValueType::kStream) {
    queues.Signal(item.database_, ValueType::kStream, item.key_);
  }
  if (type == item.type()) return;
  if (is_popped(item.type())) queues.NoteEmpty(item.database_, item.type(), item.key_);
  if (type && is_popped(type)) queues.Signal(item.database_, *type, item.key_);
}

void Transaction::CountWrite(KeyId key) {
  auto& all = *DataFor(key.hash).watched;
  const auto watched = all.find(key);
  if (watched == all.end()) return;
  if (undo_ != nullptr) undo_->SaveWatchedWrite(key);
  ++watched->second.writes;
}

void Transaction::ChangeObject(Item& item, const Change& change, absl::FunctionRef<void()> make) {
  if (undo_ != nullptr) undo_->SaveEdit(item.database_, *item.entry_, change);
  DatabasePart& part = BeginChange(item);
  const Object& object = *item.entry_->object();
  const size_t old_bytes = object.memory_bytes();
  // A string grows or stays as it was, and a hash takes a large value or leaves it out.
  const bool may_fail = change.type == ValueType::kString || change.type == ValueType::kHash;
  bool made = false;
  const absl::Cleanup end = [&] {
    part.NoteResize(old_bytes, object.memory_bytes());
    if (made || may_fail) EndChange(part, {});
  };
  make();
  made = true;
}

Object::Moved Transaction::MoveSome(Item& item, uint64_t cursor) {
  Object::Moved moved;
  if (item && item.entry_->boxed() && !item.entry_->object()->pinned()) {
    ChangeObject(item, {}, [&] { moved = item.entry_->object()->MoveSome(cursor); });
  }
  return moved;
}

[[gnu::always_inline]] inline void Transaction::WriteString(Item& item, std::string_view value,
                                                            int64_t deadline_ms) {
  if (Entry::FitsUnboxed(item.key_, value.size())) {
    if (!TryOverwrite(item, value, deadline_ms)) Write(item, {.bytes = value}, deadline_ms);
  } else {
    brief_ = false;
    Write(item, {.object = accessor_.adoptable_.StringOf(value).Release()}, deadline_ms);
  }
}

void Transaction::PutString(Item& item, std::string_view value, int64_t deadline_ms) {
  Report(item, {.effect = Effect::kPut, .value = value, .deadline_ms = deadline_ms});
  WriteString(item, value, deadline_ms);
}

void Transaction::Patch(Item& item, size_t offset, std::string_view bytes) {
  Report(item, {.effect = Effect::kPatch, .value = bytes, .offset = offset});
  const StringValue old = item.string();
  const size_t size = std::max(old.size(), offset + bytes.size());
  if (Entry::FitsUnboxed(item.key_, size)) {
    ByteBuffer patched;
    patched.Append(old.flat());
    PatchBytes(patched, offset, bytes);
    Write(item, {.bytes = patched.view()}, item.deadline_ms());
    return;
  }
  if (!item.boxed() || (size > LargeString::kMaxFlatBytes && !old.paged())) {
    Write(item, {.object = LargeString::Make(old.flat(), size).Release()}, item.deadline_ms());
  } else if (IsShared(*item.object())) {
    Write(item, {.object = item.object()->Clone().Release()}, item.deadline_ms());
  }
  ChangeObject(item, {.effect = Effect::kPatch, .value = bytes, .offset = offset},
               [&] { static_cast<LargeString*>(item.entry_->object())->Patch(offset, bytes); });
}

void Transaction::SetDeadline(Item& item, int64_t deadline_ms) {
  Report(item, {.effect = Effect::kDeadline, .deadline_ms = deadline_ms});
  Write(item, item.entry_->payload(), deadline_ms);
}

void Transaction::Erase(Item& item, DeleteReason reason) {
  Remove(item, reason, reason == DeleteReason::kExpired ? item.deadline_ms() : kNoDeadline);
}

void Transaction::Expire(Item& item) {
  store_.StripeFor(item.hash_).expiry_delay.AddMilliseconds(now_ms() - item.deadline_ms());
  Erase(item, DeleteReason::kExpired);
}

void Transaction::ExpireNow(Item& item) {
  ++DataFor(item.hash_).counters.expired_lazily;
  Remove(item, DeleteReason::kExpired, now_ms());
}

void Transaction::Remove(Item& item, DeleteReason reason, int64_t deadline_ms) {
  Report(item, {.effect = Effect::kDelete, .deadline_ms = deadline_ms, .reason = reason});
  if (reason == DeleteReason::kExpired) Announce(EventClass::kExpired, "expired", item);
  if (reason == DeleteReason::kEvicted) Announce(EventClass::kEvicted, "evicted", item);
  SignalNewValue(item, std::nullopt);
  SaveKey(item, nullptr);
  DatabasePart& part = BeginChange(item);
  EndChange(part, part.Erase(item.cell_, item.hash_));
  item.entry_ = nullptr;
  item.cell_ = {};
}

Payload Transaction::Box(ValueType type, std::string_view packed) const {
  ObjectRef object = Collection::Make(type, *hasher_);
  CollectionOf(object.get()).Edit(Extension(type, 0, packed));
  return {.object = object.Release(), .type = type};
}

void Transaction::PutCollection(Item& item, ValueType type, std::string_view members,
                                int64_t deadline_ms) {
  Report(item,
         {.effect = Effect::kPut, .value = members, .deadline_ms = deadline_ms, .type = type});
  WriteCollection(item, type, members, deadline_ms);
}

void Transaction::WriteCollection(Item& item, ValueType type, std::string_view members,
                                  int64_t deadline_ms) {
  if (!TryPack(item, type, members, deadline_ms)) Write(item, Box(type, members), deadline_ms);
}

void Transaction::PutCopy(Item& target, const Item& source) {
  const Payload value = source.value();
  if (source.boxed() || value.bytes.size() > kMaxCopiedByValueBytes) {
    return PutCopyByName(target, source);
  }
  Report(target, {.effect = Effect::kPut,
                  .value = value.bytes,
                  .deadline_ms = source.deadline_ms(),
                  .type = value.type});
  WriteCopy(target, source);
}

void Transaction::PutCopyByName(Item& target, const Item& source) {
  Report(target, {.effect = Effect::kCopy,
                  .value = source.key_,
                  .deadline_ms = source.deadline_ms(),
                  .offset = source.database_,
                  .type = source.type()});
  WriteCopy(target, source);
}

void Transaction::WriteCopy(Item& target, const Item& source) {
  const Payload value = source.value();
  const int64_t deadline_ms = source.deadline_ms();
  if (value.object == nullptr) {
    return value.type == ValueType::kString
               ? WriteString(target, value.bytes, deadline_ms)
               : WriteCollection(target, value.type, value.bytes, deadline_ms);
  }
  // The keys share the object until one of them changes.
  if (target.value().object != value.object) ObjectRef::Share(value.object).Release();
  Write(target, value, deadline_ms);
}

void Transaction::Rename(Item& source, Item& target) {
  PutCopy(target, source);
  target.entry_->set_mark(source.mark());
  Erase(source);
}

size_t Transaction::AddMembers(Item& item, ValueType type, std::string_view members) {
  return Edit(item, {.effect = Effect::kAdd, .value = members, .type = type});
}

size_t Transaction::RemoveMembers(Item& item, std::string_view names) {
  return item ? Edit(item, {.effect = Effect::kRemove, .value = names, .type = item.type()}) : 0;
}

void Transaction::Splice(Item& item, size_t index, size_t count, std::string_view items) {
  if (count > 0 && items.empty() && count == item.list().size()) return Erase(item);
  Edit(item, {.effect = Effect::kSplice,
              .value = items,
              .offset = index,
              .type = ValueType::kList,
              .count = count});
}

size_t Transaction::RemoveEqual(Item& item, size_t index, size_t most, std::string_view unwanted) {
  std::string packed;
  PackItem(packed, unwanted);
  return Edit(item, {.effect = Effect::kRemoveEqual,
                     .value = packed,
                     .offset = index,
                     .type = ValueType::kList,
                     .count = most});
}

// A primary builds the change that it will log and makes it as a replica will, so the two agree.
size_t Transaction::Edit(Item& item, const Change& change) {
  const Payload old = item.value();
  const bool adds = change.effect == Effect::kAdd || change.effect == Effect::kSplice;
  if (old.object != nullptr || (adds && !IsSmall(change.type, change.value))) {
    return EditBoxed(item, change);
  }
  std::string& packed = accessor_.packed_;
  packed = old.bytes;
  const Edited edited = EditPacked(packed, change);
  if (!edited.changed) return 0;
  if (packed.empty()) {
    Erase(item);
    return edited.members;
  }
  Report(item, Change(change));
  const bool fits = CanPack(item.key_, change.type, packed);
  Write(item, fits ? Payload{.bytes = packed, .type = change.type} : Box(change.type, packed),
        item.deadline_ms());
  return edited.members;
}

size_t Transaction::EditBoxed(Item& item, const Change& change) {
  // A collection cannot take back half an edit, and its record is made afterwards.
  if (const size_t bytes = change.value.size();
      bytes >= kLargeAllocationBytes && !CanAllocate(3 * bytes)) {
    throw std::bad_alloc();
  }
  if (const Payload old = item.value(); old.object == nullptr) {
    Write(item, Box(change.type, old.bytes), item.deadline_ms());
  } else if (IsShared(*old.object)) {
    Write(item, {.object = old.object->Clone().Release(), .type = old.type}, item.deadline_ms());
  }
  Collection& collection = CollectionOf(item.entry_->object());
  Edited edited;
  ChangeObject(item, change, [&] { edited = collection.Edit(change); });
  if (collection.size() == 0) {
    Erase(item);
    return edited.members;
  }
  if (edited.changed) Report(item, Change(change));
  if (change.type == ValueType::kStream) {
    if (change.effect == Effect::kAdd && ChangesEntries(change)) SignalNewValue(item, change.type);
  } else if (change.effect != Effect::kAdd && collection.size() <= kRepackedMembers &&
             collection.memory_bytes() <= kRepackedBytes) {
    TryPack(item, change.type, collection.PackAll(), item.deadline_ms());
  }
  return edited.members;
}

bool Transaction::TryPack(Item& item, ValueType type, std::string_view members,
                          int64_t deadline_ms) {
  if (!CanPack(item.key_, type, members)) return false;
  std::string& packed = accessor_.packed_;
  packed.clear();
  EditPacked(packed, Extension(type, 0, members));
  Write(item, {.bytes = packed, .type = type}, deadline_ms);
  return true;
}

void Transaction::FlushDatabase(uint32_t database) {
  store_.key_queues_.SignalAll();
  Report({.effect = Effect::kFlushDatabase, .database = database});
  DropParts(database);
}

void Transaction::FlushAll() {
  store_.key_queues_.SignalAll();
  Report({.effect = Effect::kFlushAll});
  for (uint32_t database = 0; database < store_.databases(); ++database) DropParts(database);
  for (size_t stripe = 0; stripe < store_.stripe_count(); ++stripe) {
    store_.hit_density_.DropUnfitGhosts(data(stripe).observed, 0);
  }
}

void Transaction::SwapDatabases(uint32_t first, uint32_t second) {
  LAPSE_CHECK(HoldsAll());
  Report({.effect = Effect::kSwapDatabases, .database = first, .offset = second});
  TidyParts();  // While they lie where they are listed.
  store_.key_queues_.SignalAll();
  if (undo_ != nullptr) undo_->SaveSwap(first, second);
  for (size_t index = 0; index < store_.stripe_count(); ++index) {
    StripeData& stripe = data(index);
    stripe.parts[first].swap(stripe.parts[second]);
    if (stripe.watched == nullptr) continue;
    for (const auto& [key, watched] : *stripe.watched) {
      const bool swapped = key.database == first || key.database == second;
      const DatabasePart* keys = stripe.parts[key.database].get();
      if (swapped && keys != nullptr && keys->table().FindByHash(key.hash)) CountWrite(key);
    }
  }
}

void Transaction::DropParts(uint32_t database) {
  LAPSE_CHECK(HoldsAll());
  TidyParts();  // So that none of those dropped is still listed.
  UndoLog::Parts* kept = nullptr;
  for (size_t index = 0; index < store_.stripe_count(); ++index) {
    Stripe& stripe = store_.stripe(index);
    std::unique_ptr<DatabasePart>& dropped = stripe.held_data().parts[database];
    if (dropped == nullptr) continue;
    if (undo_ != nullptr && kept == nullptr) {
      kept = &undo_->SaveFlush(database, store_.stripe_count());
    }
    added_bytes_ -= dropped->used_bytes();
    stripe.AddKeys(-dropped->table().size(), -dropped->deadline_count());
    if (kept == nullptr) {
      store_.reclaimer_.Add(std::move(dropped));
    } else {
      undo_->Count(dropped->used_bytes() + sizeof(DatabasePart));
      (*kept)[index] = std::move(dropped);
    }
  }
}

void Transaction::AddEvent(EventClass of_class, std::string_view name, const Item& item) {
  using enum EventClass;
  if (!accessor_.announces_) return;
  if ((store_.event_classes_ & static_cast<uint16_t>(of_class)) != 0) {
    accessor_.events_.push_back({name, item.database_, std::string(item.key_)});
    announced_ = true;
    accessor_.event_bytes_ += sizeof(KeyEvent) + item.key_.size();
    const bool many =
        accessor_.events_.size() >= kMaxHeldEvents || item.key_.size() > kMaxHeldKeyBytes;
    if (many && (undo_ == nullptr || (!reported_ && of_class == kMiss))) SendEvents();
  }
  const bool of_collection = of_class >= kList && of_class <= kSortedSet;
  if (of_collection && !item) AddEvent(kGeneric, "del", item);
}

void Transaction::SendEvents() {
  store_.event_listener_(accessor_.events_);
  accessor_.events_.clear();
  accessor_.event_bytes_ = 0;
  if (accessor_.events_.capacity() > kMaxHeldEvents) accessor_.events_.shrink_to_fit();
}

}  // namespace lapse
