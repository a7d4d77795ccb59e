#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/clock.h"
#include "common/random.h"
#include "storage/keyspace/adoptable_buffer.h"
#include "storage/keyspace/store.h"
#include "storage/table/change.h"
#include "storage/values/views.h"

namespace lapse {

// One thread's way into a store, for one transaction at a time.
class Accessor {
 public:
  // `clock` judges deadlines, and `sink` hears of every change.
  Accessor(Store& store, const Clock& clock, ChangeSink& sink, uint64_t seed)
      : store_(store), clock_(&clock), sink_(&sink), announces_(true), random_(seed) {}

  // For applying a log and copying data out. No key is due for it, since a
  // later record may extend the deadline, and its changes are told to no one.
  static Accessor ForReplay(Store& store) { return Accessor(store); }

  Store& store() const { return store_; }
  Random& random() { return random_; }
  AdoptableBuffer& adoptable() { return adoptable_; }
  // Whether the store's listener hears of its events. For replay it does not at first.
  void set_announces(bool announces) { announces_ = announces; }

 private:
  friend class Transaction;

  explicit Accessor(Store& store) : store_(store) {}

  struct ChangedPart {
    DatabasePart* part;
    size_t stripe;
    size_t keys_before;
    size_t deadline_keys_before;
  };

  Store& store_;
  const Clock* clock_ = nullptr;
  ChangeSink* sink_ = nullptr;
  bool announces_ = false;
  Random random_{0};
  size_t uses_since_tick_ = 0;
  AdoptableBuffer adoptable_;
  // Kept here so that transactions allocate nothing.
  std::vector<ChangedPart> changed_;
  std::string packed_;
  std::vector<KeyEvent> events_;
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

  // Empty unless the key is a string.
  std::string_view string() const {
    return entry_ != nullptr && entry_->type() == ValueType::kString ? entry_->string() : "";
  }
  // These two require that the key can be of such a type.
  MemberView members() const { return MemberView(value()); }
  ListView list() const { return ListView(value()); }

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

// Every `step`th name is a key.
struct KeyList {
  std::span<const std::string_view> names;
  size_t step = 1;
};

// A bit for each stripe.
struct StripeSet {
  uint64_t bits = 0;

  static StripeSet Of(size_t stripe) { return {uint64_t{1} << stripe}; }
};
inline constexpr StripeSet kAllStripes{UINT64_MAX};

// Holds some stripes' locks, and reads and changes their keys. Its changes
// reach the sink as one group before the locks are released. Nothing is rolled
// back. Time stands still inside: the clock is read once at most.
class Transaction {
 public:
  static constexpr int64_t kUnknownTime = INT64_MIN;

  Transaction(Accessor& accessor, KeyList keys, StripeSet others = {})
      : accessor_(accessor), store_(accessor.store_) {
    LockKeys(keys, others);
  }
  Transaction(Accessor& accessor, StripeSet stripes);
  // `now_ms` stands in for the clock, unless the stripe has to be waited for.
  Transaction(Accessor& accessor, const HashedKey& key, int64_t now_ms = kUnknownTime)
      : accessor_(accessor),
        store_(accessor.store_),
        hasher_(key.hasher),
        last_key_(key.name),
        last_hash_(key.hash) {
    if (StripeFor(key.hash).mutex.try_lock()) [[likely]] {
      stripes_ = StripeSet::Of(store_.StripeOf(key.hash)).bits;
      if (hasher_ == &store_.hasher()) [[likely]] {
        now_ms_ = now_ms;
        brief_ = Entry::FitsUnboxed(key.name, 0);
        return;
      }
      Unlock();
    }
    LockKeys({{&key.name, 1}}, {});
  }
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  [[gnu::always_inline]] ~Transaction() {
    if (reported_ || announced_) EndGroup();
    if (!accessor_.changed_.empty()) TidyParts();
    if (added_bytes_ != 0) store_.AddUsedBytes(added_bytes_);
    Unlock();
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

  Random& random() { return accessor_.random_; }

  // Applies the store's DuePolicy. Requires: the key's stripe is held.
  Item Find(uint32_t database, std::string_view key, Lookup lookup);

  // Overlaps the waits for memory of looking these up. Requires: their stripes are held.
  void Prefetch(uint32_t database, KeyList keys) const;

  // Makes the key a string, whatever it was.
  void PutString(Item& item, std::string_view value, int64_t deadline_ms);
  // These four require that the key exists.
  void Patch(Item& item, size_t offset, std::string_view bytes);
  void SetDeadline(Item& item, int64_t deadline_ms);
  void Erase(Item& item, DeleteReason reason = DeleteReason::kClient);
  // For a key that is given a deadline which has passed.
  void ExpireNow(Item& item);

  // Gives `target` the value and deadline of `source`, which is another key and exists.
  void PutCopy(Item& target, const Item& source);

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
    if (StripeFor(item.hash_).watched != nullptr) [[unlikely]] {
      CountWrite({item.hash_, item.database_});
    }
  }
  // Whether an edit of the key, in some database, should wait. Requires: its stripe is held.
  bool IsPinned(std::string_view key) const;
  // How much more memory the store takes than when it began.
  int64_t added_bytes() const { return static_cast<int64_t>(added_bytes_); }

  // Repeats a change that another store reported. False, with nothing changed,
  // if it does not fit the data, which shows that the two stores differed.
  [[nodiscard]] bool Apply(const Change& change);

  // These six require all stripes.
  void FlushDatabase(uint32_t database);
  void FlushAll();
  void SwapDatabases(uint32_t first, uint32_t second);
  // Due keys are included.
  size_t KeyCount(uint32_t database) const;
  // A key that a lookup would find, if a bounded search meets one. Failing that, a hidden one.
  std::optional<std::string_view> RandomKey(uint32_t database);
  // Visits about `count` keys that a lookup would find, in an interval of hashes
  // that begins at `cursor`. Returns the next cursor, or 0 at the end.
  uint64_t Scan(uint32_t database, uint64_t cursor, size_t count,
                absl::FunctionRef<void(const Entry&)> visit);

  // Whether a lookup would find the entry. It removes and counts nothing.
  bool Visible(const Entry& entry) { return !IsDue(entry) || due_policy() == DuePolicy::kServe; }

  // For walking a held stripe's entries, due ones included. Null if there are none.
  const DatabasePart* part(size_t stripe, uint32_t database) const {
    return store_.stripes_[stripe].parts[database].get();
  }

  // One Table::Sweep() of a held part, which expires the due keys that it meets,
  // each as a group of its own.
  struct Swept {
    size_t visited = 0;
    size_t expired = 0;
  };
  Swept ExpireSome(size_t stripe, uint32_t database, Table::SweepCursor& cursor, int64_t before_ms,
                   size_t limit);
  // Raises Store::EarliestMs() to what the parts now say.
  void RefreshEarliest(size_t stripe);

  // Of a key that exists. Each is empty if the eviction policy does not track it.
  std::optional<uint64_t> IdleMs(const Item& item) const;
  std::optional<uint32_t> Frequency(const Item& item) const;
  // Ages the marks of a first part of `interval`, in one held stripe, and returns its last hash.
  uint64_t AgeMarks(HashInterval interval);
  // Visits about `count` random keys of a held stripe, in which nothing has been changed.
  void Sample(size_t stripe, bool volatile_only, size_t count,
              absl::FunctionRef<void(uint32_t database, const Entry&)> visit);
  // Removes the key with this hash, if there is one and it is still `wanted`.
  bool Evict(uint32_t database, uint64_t hash, absl::FunctionRef<bool(const Entry&)> wanted);

  DuePolicy due_policy() const { return store_.due_policy(); }

 private:
  void LockKeys(KeyList keys, StripeSet others);
  void Lock();
  void Unlock() {
    for (uint64_t rest = stripes_; rest != 0; rest &= rest - 1) {
      store_.stripes_[std::countr_zero(rest)].mutex.unlock();
    }
  }
  uint64_t Hash(std::string_view key) const {
    const bool same = key.data() == last_key_.data() && key.size() == last_key_.size();
    return same && !key.empty() ? last_hash_ : (*hasher_)(key);
  }
  Store::Stripe& StripeFor(uint64_t hash) const { return store_.stripes_[store_.StripeOf(hash)]; }
  bool IsDue(const Entry& entry) {
    return entry.has_deadline() && accessor_.clock_ != nullptr && now_ms() > entry.deadline_ms();
  }
  void HandleDue(Item& item, bool counted);
  void Touch(Entry& entry, uint64_t hash, bool is_new) {
    if (!store_.marks_are_times_) return NoteUse(entry, hash, is_new);
    entry.set_mark(store_.use_clock_.LruMark());
  }
  void NoteUse(Entry& entry, uint64_t hash, bool is_new);
  // Its key lies in the entry, so it is good only for erasing.
  static Item ItemAt(uint32_t database, const Table& table, Cell cell, uint64_t hash);

  // The item's part, with the item's cell valid. The caller then calls EndChange().
  DatabasePart& BeginChange(Item& item);
  void EndChange(const DatabasePart& part, ObjectRef garbage);
  bool TryOverwrite(const Item& item, std::string_view value, int64_t deadline_ms);
  void Write(Item& item, const Payload& value, int64_t deadline_ms);
  void Remove(Item& item, DeleteReason reason, int64_t deadline_ms);
  // Requires: the item's object is not shared.
  void ChangeObject(Item& item, absl::FunctionRef<void()> change);
  void Report(const Change& change);
  void Report(const Item& item, Change&& change);
  void EndGroup();
  void TidyParts();
  void PublishEarliest(size_t stripe, const DatabasePart& part);
  void DropParts(uint32_t database);
  void CountWrite(Store::KeyId key);
  bool ApplyTo(Item& item, const Change& change);

  void AddEvent(EventClass of_class, std::string_view name, const Item& item);
  void SendEvents();
  bool ApplyAndAnnounce(Item& item, const Change& change);

  Payload Box(ValueType type, std::string_view packed) const;
  size_t Edit(Item& item, const Change& change);
  size_t EditBoxed(Item& item, const Change& change);
  // Stores members in any order as a packed value, if they are few enough.
  bool TryPack(Item& item, ValueType type, std::string_view members, int64_t deadline_ms);
  bool ApplyToCollection(Item& item, const Change& change);

  Accessor& accessor_;
  Store& store_;
  uint64_t stripes_ = 0;
  const KeyHasher* hasher_ = nullptr;
  // Most commands have one key, and this saves hashing it twice.
  std::string_view last_key_;
  uint64_t last_hash_ = 0;
  int64_t now_ms_ = kUnknownTime;
  size_t added_bytes_ = 0;  // Wraps around when memory is freed.
  bool reported_ = false;
  bool announced_ = false;
  bool brief_ = false;
};

}  // namespace lapse
