// A position as clients pass it around: "3-9f2c0a417be05d68-1042".
#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_format.h"

namespace lapse {

// The epoch's number, its id, and the sequence.
using TokenParts = std::array<uint64_t, 3>;

inline std::string JoinToken(const TokenParts& parts) {
  return absl::StrFormat("%d-%016x-%d", parts[0], parts[1], parts[2]);
}

inline std::optional<TokenParts> SplitToken(std::string_view text) {
  TokenParts parts{};
  const char* next = text.begin();
  for (size_t i = 0; i < parts.size() && next != text.end(); ++i) {
    next = std::from_chars(next + (i > 0 ? 1 : 0), text.end(), parts[i], i == 1 ? 16 : 10).ptr;
  }
  // Each position has one spelling, so this catches every fault in the parts.
  return JoinToken(parts) == text ? std::optional(parts) : std::nullopt;
}

}  // namespace lapse
