#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

// The kinds of record. A new one needs a value in log.proto, which explains each, the same value
// and a row here, and a case in ApplyChange(). The build fails while one of them is missing.
namespace lapse {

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
  kCopy = 12,
};

// All that decoding, locking, dumps and the change feed know of an effect.
struct EffectRow {
  // What it changes. Those before kDatabase have a key.
  enum Target : uint8_t {
    kWholeValue,
    kPartOfValue,
    kKeyDeadline,
    kKeyExistence,
    kDatabase,
    kTwoDatabases,  // The second is in `offset`.
    kAllDatabases,
  };
  // What a record's `value` holds. kWhole is bytes for a string, and members for other types.
  // kSourceKey names a key of the database in `offset`.
  enum Value : uint8_t { kNoValue, kSourceKey, kBytes, kWhole, kMembers, kNames };
  // What a record's `offset` is within the value. An index comes with a `count`.
  enum Offset : uint8_t { kNoOffset, kByte, kIndex };

  Effect effect;
  Target target;
  Value value;
  Offset offset;
  uint32_t feature_level;  // The lowest that understands it. A new effect takes a new level.
  const char* name;        // In dumps.
};

inline constexpr auto kEffects = [] {
  using enum EffectRow::Target;
  using enum EffectRow::Value;
  using enum EffectRow::Offset;
  return std::to_array<EffectRow>({
      {Effect::kPut, kWholeValue, kWhole, kNoOffset, 1, "SET"},
      {Effect::kPatch, kPartOfValue, kBytes, kByte, 1, "SETRANGE"},
      {Effect::kDeadline, kKeyDeadline, kNoValue, kNoOffset, 1, "EXPIRE"},
      {Effect::kDelete, kKeyExistence, kNoValue, kNoOffset, 1, "DEL"},
      {Effect::kFlushDatabase, kDatabase, kNoValue, kNoOffset, 1, "FLUSHDB"},
      {Effect::kFlushAll, kAllDatabases, kNoValue, kNoOffset, 1, "FLUSHALL"},
      {Effect::kAdd, kPartOfValue, kMembers, kNoOffset, 1, "ADD"},
      {Effect::kRemove, kPartOfValue, kNames, kNoOffset, 1, "REMOVE"},
      {Effect::kSplice, kPartOfValue, kMembers, kIndex, 1, "SPLICE"},
      {Effect::kRemoveEqual, kPartOfValue, kMembers, kIndex, 1, "REMOVE-EQUAL"},
      {Effect::kSwapDatabases, kTwoDatabases, kNoValue, kNoOffset, 1, "SWAPDB"},
      {Effect::kCopy, kWholeValue, kSourceKey, kNoOffset, 3, "COPY"},
  });
}();

constexpr bool IsEffect(uint64_t number) { return number >= 1 && number <= kEffects.size(); }
// Requires: IsEffect().
constexpr const EffectRow& RowOf(Effect effect) {
  return kEffects[static_cast<size_t>(effect) - 1];
}

static_assert(std::ranges::all_of(kEffects, [](auto& row) { return &RowOf(row.effect) == &row; }),
              "the rows of kEffects must be in the order of their numbers");

}  // namespace lapse
