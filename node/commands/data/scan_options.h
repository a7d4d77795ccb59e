#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "node/exec/call.h"

// The arguments of SCAN, HSCAN, SSCAN and ZSCAN. An empty result has failed the call.
namespace lapse {

struct ScanOptions {
  std::string_view pattern = "*";
  size_t count = 10;
  std::string_view type_name;  // Empty means any.
  bool names_only = false;
};

std::optional<uint64_t> CursorAt(const Call& call, size_t index);

// `collection` is the type of the key that is scanned, and is empty for the keyspace.
std::optional<ScanOptions> ParseScanOptions(const Call& call, std::optional<ValueType> collection);

}  // namespace lapse
