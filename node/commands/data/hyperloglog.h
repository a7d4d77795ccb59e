#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// HyperLogLog in Redis's encoding, so that a value can move between the two as a string. After a
// header, its registers are packed at six bits each, or while few are set they are coded as runs.
namespace lapse::hyperloglog {

inline constexpr size_t kRegisters = 16384;
inline constexpr size_t kHeaderBytes = 16;
// Eight bytes, little-endian. The top bit says that the count is out of date.
inline constexpr size_t kCountOffset = 8;
using Registers = std::array<uint8_t, kRegisters>;

// An element raises one register to at least this rank.
struct Hit {
  size_t index;
  uint8_t rank;
};
Hit HitOf(std::string_view element);

std::string Empty();
// Whether its header and size are right. All that follows requires that, and tells of damaged runs.
bool IsValid(std::string_view value);
bool IsDense(std::string_view value);

// Whether a dense value has that register so high already.
bool Covers(std::string_view dense, Hit hit);
// Whether it changed, or nothing if the value is damaged. It leaves the saved count alone.
std::optional<bool> Raise(std::string& value, Hit hit);
bool MakeDense(std::string& value);
// Raises each of `registers` to the value's.
bool MergeInto(std::string_view value, Registers& registers);

uint64_t Estimate(const Registers& registers);
std::optional<uint64_t> SavedCount(std::string_view value);
void DropSavedCount(std::string& value);

}  // namespace lapse::hyperloglog
