#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/clock.h"
#include "common/random.h"
#include "storage/keyspace/adoptable_buffer.h"
#include "storage/keyspace/locked_stripes.h"
#include "storage/keyspace/store.h"
#include "storage/keyspace/undo_log.h"
#include "storage/keyspace/use_marker.h"
#include "storage/table/change.h"
#include "storage/values/stream.h"
#include "storage/values/views.h"

namespace lapse {

// One thread's way into a store, for one transaction at a time.
class Accessor {
 public:
  // `clock` judges deadlines, and `sink` hears of every change.
  Accessor(Store& store, const Clock& clock, ChangeSink& sink, uint64_t seed)
      : store_(store), clock_(&clock), sink_(&sink), announces_(true), random_(seed) {}

  // For applying a log. No key is due for it, since a later record may extend the deadline, and
  // its changes are told to no one.
  static Accessor ForReplay(Store& store) { return Accessor(store); }

  Store& store() const { return store_; }
  Random& random() { return random_; }
  // The sum over its transactions that have added to the store's memory.
  size_t grown_bytes() const { return grown_bytes_; }
  AdoptableBuffer& adoptable() { return adoptable_; }
  // Whether the store's listener hears of its events. For replay it does not at first.
  void set_announces(bool announces) { announces_ = announces; }

 private:
  friend class Transaction;

  explicit Accessor(Store& store) : store_(store) {}

  struct ChangedPart {
    DatabasePart* part;
    size_t stripe;
    uint32_t database;
    size_t keys_before;
    size_t deadline_keys_before;
  };

  Store& store_;
  const Clock* clock_ = nullptr;
  ChangeSink* sink_ = nullptr;
  bool announces_ = false;
  size_t grown_bytes_ = 0;
  Random random_{0};
  UseMarker marker_;
  AdoptableBuffer adoptable_;
  // Kept here so that transactions allocate nothing.
  std::vector<ChangedPart> changed_;
  std::string packed_;
  std::vector<KeyEvent> events_;
  size_t event_bytes_ = 0;
  UndoLog undo_log_;
};

// A key that has been looked up, whether or not it exists. It may be used until
// its transaction ends, flushes, or changes the same key through another Item.
// The views that it hands out last until the key is changed.
class Item {
 public:
  explicit operator bool() const { return entry_ != nullptr; }
  std::string_view key() const { return key_; }

  // kNoDeadline if the key is missing.
  int64_t deadline_ms() const { return entry_ != nullptr ? entry_->deadline_ms() : kNoDeadline; }
  // A missing key reads as an empty value of any type.
  bool CanBe(ValueType wanted) const { return entry_ == nullptr || entry_->type() == wanted; }
  ValueType type() const { return entry_ != nullptr ? entry_->type() : ValueType::kString; }
  bool boxed() const { return entry_ != nullptr && entry_->boxed(); }
  // Null unless it is boxed.
  Object* object() const { return entry_ != nullptr ? entry_->object() : nullptr; }
  bool pinned() const { return boxed() && entry_->object()->pinned(); }
  size_t memory_bytes() const { return entry_ != nullptr ? MemoryOf(*entry_) : 0; }
  // See UseMarker. Requires: the key exists.
  uint32_t mark() const { return entry_->mark(); }

  // Empty unless the key is a string.
  StringValue string() const {
    return entry_ != nullptr && entry_->type() == ValueType::kString ? entry_->string()
                                                                     : StringValue();
  }
  // These three require that the key can be of such a type.
  MemberView members() const { return MemberView(value()); }
  ListView list() const { return ListView(value()); }
  StreamView stream() const { return StreamView(value()); }

 private:
  friend class Transaction;

  Payload value() const { return entry_ != nullptr ? entry_->payload() : Payload(); }

  std::string_view key_;
  uint64_t hash_ = 0;
  uint32_t database_ = 0;
  uint32_t table_version_ = 0;
  Entry* entry_ = nullptr;
  Cell cell_;
};

// Why a key is looked up, which decides what is counted.
enum class Lookup : uint8_t {
  kRead,     // A hit or a miss, and a use.
  kWrite,    // A use.
  kInspect,  // A hit or a miss.
  kPeek,     // Nothing.
};

// Finds, changes and announces the keys of the stripes that it holds. Its changes reach the sink as
// one group before the locks are released. Time stands still inside: the clock is read once at
// most.
//
// One for replay waits while another transaction is paused. Any other must look at the store's
// paused(), or at its mode, before it touches a key.
class Transaction : public LockedStripes {
 public:
  static constexpr int64_t kUnknownTime = INT64_MIN;

  Transaction(Accessor& accessor, KeyList keys, StripeSet others = {})
      : LockedStripes(accessor.store_), accessor_(accessor) {
    LockKeys(keys, others, if_paused());
  }
  Transaction(Accessor& accessor, StripeSet stripes) : Transaction(accessor, KeyList{}, stripes) {}
  // `now_ms` stands in for the clock, unless the stripe has to be waited for.
  Transaction(Accessor& accessor, const HashedKey& key, int64_t now_ms = kUnknownTime)
      : LockedStripes(accessor.store_), accessor_(accessor) {
    if (TryLock(key)) [[likely]] {
      now_ms_ = now_ms;
      brief_ = Entry::FitsUnboxed(key.name, 0);
    } else {
      LockKeys({{&key.name, 1}}, {}, if_paused());
    }
  }
  [[gnu::always_inline]] ~Transaction() {
    if (reported_ || announced_ || undo_ != nullptr) EndGroup();
    if (!accessor_.changed_.empty()) TidyParts();
    if (added_bytes_ == 0) return;
    store_.AddUsedBytes(added_bytes_);
    accessor_.grown_bytes_ += std::max<ptrdiff_t>(static_cast<ptrdiff_t>(added_bytes_), 0);
  }

  int64_t now_ms() {
    if (now_ms_ == kUnknownTime) now_ms_ = accessor_.clock_->UnixMillis();
    return now_ms_;
  }
  // The time that it has gone by, or kUnknownTime.
  int64_t known_time_ms() const { return now_ms_; }
  // Whether it is for one HashedKey, and has waited for no stripe, met no large key or value, and
  // announced nothing.
  bool brief() const { return brief_ && !announced_; }

  // Whether it has changes that it has not yet sent as a group.
  bool has_changes() const { return reported_; }

  Random& random() { return accessor_.random_; }

  // Applies the store's DuePolicy.
  Item Find(uint32_t database, std::string_view key, Lookup lookup);
  // A key that a walk of a table has met. Its name lies in the entry, so it is only for removing.
  Item ItemAt(uint32_t database, Cell cell, uint64_t hash) const;
  bool IsDue(const Entry& entry) {
    return entry.has_deadline() && accessor_.clock_ != nullptr && now_ms() > entry.deadline_ms();
  }
  // Whether a lookup would find the entry. It removes and counts nothing.
  bool Visible(const Entry& entry) {
    return !IsDue(entry) || store_.due_policy() == DuePolicy::kServe;
  }

  // Makes the key a string, whatever it was.
  void PutString(Item& item, std::string_view value, int64_t deadline_ms);
  // These five require that the key exists.
  void Patch(Item& item, size_t offset, std::string_view bytes);
  void SetDeadline(Item& item, int64_t deadline_ms);
  void Erase(Item& item, DeleteReason reason = DeleteReason::kClient);
  // For a due key.
  void Expire(Item& item);
  // For a key that is given a deadline which has passed.
  void ExpireNow(Item& item);

  // Gives `target` the value and deadline of `source`, which is another key and exists. It takes
  // constant time, and logs the source's name unless the value is as short.
  void PutCopy(Item& target, const Item& source);
  // The same, logged by name however short the value is.
  void PutCopyByName(Item& target, const Item& source);
  // PutCopy(), after which it removes `source`. Eviction goes on counting it as the same key.
  void Rename(Item& source, Item& target);

  // For collections. Members and items are given packed, and must not lie in
  // the key's own value. A collection is made by its first member, and removed
  // with its last. All but the first require that the key can be of the type.
  void PutCollection(Item& item, ValueType type, std::string_view members, int64_t deadline_ms);
  // These two return how many members were missing, or present.
  size_t AddMembers(Item& item, ValueType type, std::string_view members);
  size_t RemoveMembers(Item& item, std::string_view names);
  // Replaces `count` of a list's items, from `index` on.
  void Splice(Item& item, size_t index, size_t count, std::string_view items);
  // Removes the first `most` items from `index` on that are `unwanted`, and returns how many.
  size_t RemoveEqual(Item& item, size_t index, size_t most, std::string_view unwanted);
  // Any of those four, as it is logged. Requires: it fits the value.
  size_t Edit(Item& item, const Change& change);

  // As Object::MoveSome(). The value stays the same, so no one hears of it.
  Object::Moved MoveSome(Item& item, uint64_t cursor);

  // These three require all stripes.
  void FlushDatabase(uint32_t database);
  void FlushAll();
  void SwapDatabases(uint32_t first, uint32_t second);

  // Sends the changes and events so far as a group of their own, which cannot be undone.
  void EndGroup();

  // From now on it saves what Undo() needs, and holds back the events of its changes. Earlier ones
  // become a group of their own. An edit throws std::bad_alloc if that would take `edit_bytes`.
  void AllowUndo(size_t edit_bytes = SIZE_MAX);
  bool allows_undo() const { return undo_ != nullptr; }
  // Takes back every change since AllowUndo(), and drops the group and its events. It also mends
  // what std::bad_alloc has cut short, or else aborts.
  void Undo();
  // Whether the `records` that it has reported are all for keys that a lookup has expired.
  bool HasOnlyExpired(size_t records) const {
    return undo_ == nullptr && !changing_ && records == keys_found_due_;
  }
  // The memory that waits for its end, besides the sink's.
  size_t undo_bytes() const { return accessor_.undo_log_.bytes(); }
  size_t event_bytes() const { return accessor_.event_bytes_; }
  // Gives back the memory of removed keys, and ends the life of every Item.
  void TidyParts();
  // Lets go of its stripes while `meanwhile` runs, for those who leave the keys alone. It ends the
  // life of every Item. Requires: it holds all stripes.
  void Pause(absl::FunctionRef<void()> meanwhile) {
    TidyParts();
    LockedStripes::Pause(meanwhile);
  }

  // Tells the store's listener, if there is one, what a command has done. It hears by itself of
  // new keys, misses, expiry and eviction, and of a collection that this event has left empty.
  void Announce(EventClass of_class, std::string_view name, const Item& item) {
    if (announces()) [[unlikely]] {
      AddEvent(of_class, name, item);
    }
  }
  bool announces() const { return store_.event_classes_ != 0; }
  // Shows the key's watchers a write, which every change does by itself.
  void NoteWrite(const Item& item) {
    if (DataFor(item.hash_).watched != nullptr) [[unlikely]] {
      CountWrite({item.hash_, item.database_});
    }
  }
  // How much more memory the store takes than when it began.
  int64_t added_bytes() const { return static_cast<int64_t>(added_bytes_); }

 private:
  IfPaused if_paused() const {
    return accessor_.sink_ == nullptr ? IfPaused::kWait : IfPaused::kEnter;
  }
  void HandleDue(Item& item, bool counted);

  // The item's part, with the item's cell valid. The caller then calls EndChange().
  DatabasePart& BeginChange(Item& item);
  void EndChange(const DatabasePart& part, ObjectRef garbage);
  bool TryOverwrite(const Item& item, std::string_view value, int64_t deadline_ms);
  void Write(Item& item, const Payload& value, int64_t deadline_ms);
  void WriteString(Item& item, std::string_view value, int64_t deadline_ms);
  void WriteCollection(Item& item, ValueType type, std::string_view members, int64_t deadline_ms);
  void WriteCopy(Item& target, const Item& source);
  void Remove(Item& item, DeleteReason reason, int64_t deadline_ms);
  // Requires: the item's object is not shared.
  void ChangeObject(Item& item, const Change& change, absl::FunctionRef<void()> make);
  bool IsShared(const Object& object) const {
    return object.shared() && (undo_ == nullptr || !undo_->SharesAlone(object));
  }
  void SaveKey(const Item& item, const Object* next_object) {
    if (undo_ != nullptr) [[unlikely]] {
      SaveKeyInLog(item, next_object);
    }
  }
  void SaveKeyInLog(const Item& item, const Object* next_object);
  void TakeBack(const UndoLog::Step& step);
  void RestoreParts(uint32_t database, UndoLog::Parts parts);
  void Report(const Change& change, uint64_t hash = 0);
  void Report(const Item& item, Change&& change);
  void PublishEarliest(size_t stripe, const DatabasePart& part);
  void DropParts(uint32_t database);
  void CountWrite(KeyId key);
  // For blocked commands, before the key takes a new value of `type`, or is removed if that is
  // none.
  void SignalNewValue(const Item& item, std::optional<ValueType> type) {
    if (store_.key_queues_.any()) [[unlikely]] {
      SignalWaiters(item, type);
    }
  }
  void SignalWaiters(const Item& item, std::optional<ValueType> type);

  void AddEvent(EventClass of_class, std::string_view name, const Item& item);
  void SendEvents();

  Payload Box(ValueType type, std::string_view packed) const;
  size_t EditBoxed(Item& item, const Change& change);
  // Stores members in any order as a packed value, if they are few enough.
  bool TryPack(Item& item, ValueType type, std::string_view members, int64_t deadline_ms);

  Accessor& accessor_;
  UndoLog* undo_ = nullptr;
  int64_t now_ms_ = kUnknownTime;
  size_t added_bytes_ = 0;  // Wraps around when memory is freed.
  uint32_t keys_found_due_ = 0;
  bool reported_ = false;
  bool changing_ = false;  // A failure now would leave a table broken.
  bool announced_ = false;
  bool brief_ = false;
};

}  // namespace lapse
