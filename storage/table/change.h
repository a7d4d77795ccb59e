#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "storage/table/effect.h"

namespace lapse {

// Deadlines are Unix milliseconds. A key is due once the time is past its deadline.
inline constexpr int64_t kNoDeadline = 0;

// The numbers of these two enums are stored in the log, and log.proto explains each.
enum class ValueType : uint8_t {
  kString = 0,
  kHash = 1,
  kSet = 2,
  kList = 3,
  kSortedSet = 4,
  kStream = 5
};
enum class DeleteReason : uint8_t { kNone = 0, kClient = 1, kExpired = 2, kEvicted = 3 };

// As TYPE answers.
inline const char* TypeName(ValueType type) {
  constexpr std::array kNames{"string", "hash", "set", "list", "zset", "stream"};
  return kNames.at(static_cast<size_t>(type));
}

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

  bool has_key() const { return RowOf(effect).target < EffectRow::kDatabase; }
  bool edits_in_place() const { return RowOf(effect).target == EffectRow::kPartOfValue; }
  // Whether it takes its value from another key.
  bool has_source() const { return RowOf(effect).value == EffectRow::kSourceKey; }
  std::string_view source_key() const { return value; }
  uint32_t source_database() const { return static_cast<uint32_t>(offset); }
  uint64_t highest_database() const {
    const bool second_is_higher =
        offset > database && (RowOf(effect).target == EffectRow::kTwoDatabases || has_source());
    return second_is_higher ? offset : database;
  }
  // How the members in `value` are packed. Names alone are packed as a set's are.
  ValueType packed_as() const {
    return RowOf(effect).value == EffectRow::kNames ? ValueType::kSet : type;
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
  // Forgets the changes since the last group, which have been undone.
  virtual void Discard() {}
};

}  // namespace lapse
