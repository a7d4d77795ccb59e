#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "storage/table/change.h"
#include "storage/table/key_hasher.h"
#include "storage/table/large_string.h"
#include "storage/table/object.h"
#include "storage/table/prefetch.h"

namespace lapse {

// A value on its way into an entry: `object` if that is set, else `bytes`.
struct Payload {
  std::string_view bytes;
  Object* object = nullptr;
  ValueType type = ValueType::kString;
};

// A key, its value and its deadline in one piece of memory. This header is
// followed by the deadline if there is one, the object's address if the value
// is boxed, the key, and the value if it is not boxed.
//
// Only its bucket points to an entry, so it can be moved with memcpy.
class alignas(8) Entry {
 public:
  // A value is boxed if its entry would otherwise be larger than this.
  static constexpr size_t kMaxPackedBytes = 8192;

  static size_t SizeFor(std::string_view key, const Payload& value, int64_t deadline_ms) {
    return sizeof(Entry) + (deadline_ms != kNoDeadline ? kWordBytes : 0) + key.size() +
           (value.object != nullptr ? kWordBytes : value.bytes.size());
  }

  // Leaves room for a deadline, so that adding one never changes the answer.
  static bool FitsUnboxed(std::string_view key, size_t value_bytes) {
    return sizeof(Entry) + kWordBytes + key.size() + value_bytes <= kMaxPackedBytes;
  }

  // Requires: SizeFor() bytes of memory at `this`, which the arguments lie outside.
  Entry(std::string_view key, const Payload& value, int64_t deadline_ms)
      : has_deadline_(deadline_ms != kNoDeadline), boxed_(value.object != nullptr) {
    sizes_ = static_cast<uint32_t>(key.size());
    Overwrite(value, deadline_ms);
    if (!key.empty()) std::memcpy(At(key_offset()), key.data(), key.size());
  }

  // Whether Overwrite() can leave the key where it is.
  bool HasLayoutOf(const Payload& value, int64_t deadline_ms) const {
    return has_deadline() == (deadline_ms != kNoDeadline) && boxed() == (value.object != nullptr);
  }

  // Requires: HasLayoutOf(), and enough memory.
  void Overwrite(const Payload& value, int64_t deadline_ms) {
    type_ = static_cast<uint8_t>(value.type);
    if (has_deadline()) std::memcpy(At(sizeof(Entry)), &deadline_ms, kWordBytes);
    if (boxed()) {
      std::memcpy(At(key_offset() - kWordBytes), &value.object, kWordBytes);
      return;
    }
    sizes_ = static_cast<uint32_t>(key_size() | value.bytes.size() << 16);
    if (value.bytes.empty()) return;
    std::memmove(At(key_offset() + key_size()), value.bytes.data(), value.bytes.size());
  }

  // One of up to 64 bytes may straddle two lines.
  void Prefetch() const {
    PrefetchLine(this);
    PrefetchLine(At(56));
  }

  std::string_view key() const { return {At(key_offset()), key_size()}; }
  size_t size() const { return key_offset() + key_size() + (boxed() ? 0 : sizes_ >> 16); }

  bool has_deadline() const { return has_deadline_; }
  int64_t deadline_ms() const {
    return has_deadline() ? Load<int64_t>(sizeof(Entry)) : kNoDeadline;
  }

  bool boxed() const { return boxed_; }
  Object* object() const { return boxed() ? Load<Object*>(key_offset() - kWordBytes) : nullptr; }
  ValueType type() const { return static_cast<ValueType>(type_); }
  Payload payload() const { return {boxed() ? "" : packed(), object(), type()}; }
  // Requires: it is one.
  StringValue string() const {
    return boxed() ? static_cast<const LargeString*>(object())->value() : StringValue(packed());
  }
  // Requires: it is a member of a collection.
  std::string_view member_value() const {
    return boxed() ? static_cast<const FlatString*>(object())->view() : packed();
  }

  // What eviction remembers of the key's use, in 24 bits.
  uint32_t mark() const { return uint32_t{mark_high_} << 16 | mark_low_; }
  void set_mark(uint32_t mark) {
    mark_low_ = static_cast<uint16_t>(mark);
    mark_high_ = static_cast<uint8_t>(mark >> 16);
  }

  // A member of a collection has no mark. There it counts the segments that hold it, of which
  // there are several once a segment has been copied. Any thread may call these.
  static constexpr size_t kMaxHolders = UINT16_MAX;
  bool shared() { return other_holders().load(std::memory_order_acquire) > 0; }
  void AddHolder() { other_holders().fetch_add(1, std::memory_order_relaxed); }
  // Whether that was the last.
  bool DropHolder() {
    return !shared() || other_holders().fetch_sub(1, std::memory_order_acq_rel) == 0;
  }

  // A member with a long name keeps its hash, or moving its neighbours would read all of the name.
  // Requires: room for the hash after size().
  void KeepHash(uint64_t hash) {
    std::memcpy(At(size()), &hash, sizeof(hash));
    keeps_hash_ = 1;
  }
  uint64_t Hash(const KeyHasher& hasher) const {
    return keeps_hash_ ? Load<uint64_t>(size()) : hasher(key());
  }

  // The heap's note on the memory itself, which outlasts the entry.
  enum class Occupancy : uint8_t { kLive, kHole, kDropped, kLoose };
  Occupancy occupancy() const { return static_cast<Occupancy>(occupancy_); }
  void set_occupancy(Occupancy occupancy) { occupancy_ = static_cast<uint8_t>(occupancy); }

 private:
  static constexpr size_t kWordBytes = 8;

  char* At(size_t offset) { return reinterpret_cast<char*>(this) + offset; }
  const char* At(size_t offset) const { return reinterpret_cast<const char*>(this) + offset; }

  template <typename Word>
  Word Load(size_t offset) const {
    Word word;
    std::memcpy(&word, At(offset), kWordBytes);
    return word;
  }

  std::atomic_ref<uint16_t> other_holders() { return std::atomic_ref(mark_low_); }

  size_t key_offset() const { return sizeof(Entry) + (has_deadline_ + boxed_) * kWordBytes; }
  size_t key_size() const { return boxed() ? sizes_ : sizes_ & 0xffff; }
  std::string_view packed() const { return {At(key_offset() + key_size()), sizes_ >> 16}; }

  uint16_t mark_low_ = 0;
  uint8_t mark_high_ = 0;
  uint8_t has_deadline_ : 1;
  uint8_t boxed_ : 1;
  uint8_t occupancy_ : 2 = 0;
  uint8_t type_ : 3 = 0;
  uint8_t keeps_hash_ : 1 = 0;
  // The key's size, and unless the value is boxed its size in the upper half.
  uint32_t sizes_;
};

static_assert(sizeof(Entry) == 8);

}  // namespace lapse
