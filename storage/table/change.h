#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace lapse {

// Deadlines are Unix milliseconds. A key is due once the time is past its deadline.
inline constexpr int64_t kNoDeadline = 0;

// The numbers of these enums are stored in the log, and log.proto explains each.
enum class Effect : uint8_t {
  kPut = 1,
  kPatch = 2,
  kDeadline = 3,
  kDelete = 4,
  kFlushDatabase = 5,
  kFlushAll = 6,
  kAdd = 7,
  kRemove = 8,
  kSplice = 9,
  kRemoveEqual = 10,
  kSwapDatabases = 11,
};

enum class ValueType : uint8_t { kString = 0, kHash = 1, kSet = 2, kList = 3, kSortedSet = 4 };

// As TYPE answers.
inline const char* TypeName(ValueType type) {
  constexpr std::array kNames{"string", "hash", "set", "list", "zset"};
  return kNames.at(static_cast<size_t>(type));
}

enum class DeleteReason : uint8_t { kNone = 0, kClient = 1, kExpired = 2, kEvicted = 3 };

// One effect on one key, or on whole databases. It borrows its bytes.
struct Change {
  Effect effect{};
  uint32_t database = 0;
  std::string_view key;
  std::string_view value;
  int64_t deadline_ms = kNoDeadline;
  uint64_t offset = 0;
  DeleteReason reason = DeleteReason::kNone;
  ValueType type = ValueType::kString;
  uint64_t count = 0;

  bool has_key() const {
    return effect != Effect::kFlushDatabase && effect != Effect::kFlushAll &&
           effect != Effect::kSwapDatabases;
  }
  bool edits_in_place() const {
    return effect == Effect::kPatch || (effect >= Effect::kAdd && effect <= Effect::kRemoveEqual);
  }
  // A swap has its second one in `offset`.
  uint64_t highest_database() const {
    return effect == Effect::kSwapDatabases && offset > database ? offset : database;
  }
  bool operator==(const Change&) const = default;
};

// Hears of each change while its stripe is locked, and so in the store's order.
class ChangeSink {
 public:
  virtual ~ChangeSink() = default;

  virtual void Add(const Change& change) = 0;

  // Ends a transaction's group of changes, of which there was at least one.
  virtual void Commit() = 0;
};

}  // namespace lapse
