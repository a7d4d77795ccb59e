// The arguments and results of the SDK's calls.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/time/time.h"

namespace lapse::sdk {

// Where a node started with no options serves gRPC.
inline constexpr std::string_view kDefaultUrl = "lapse://127.0.0.1:7379";

struct ClientOptions {
  // How long each call may take, connecting included.
  absl::Duration timeout = absl::Seconds(5);
  // The database of every key.
  uint32_t database = 0;
};

// The key has no deadline.
struct NoDeadline {};
// The key keeps the deadline that it has.
struct KeepTtl {};

struct Always {};
struct IfAbsent {};
struct IfPresent {};
// Only if the key holds exactly this.
struct IfEqual {
  std::string value;
};

struct SetOptions {
  // A TTL must be positive. A deadline in the past removes the key.
  std::variant<NoDeadline, absl::Duration, absl::Time, KeepTtl> expiry;
  std::variant<Always, IfAbsent, IfPresent, IfEqual> condition;
};

struct DeleteOptions {
  std::variant<Always, IfEqual> condition;
};

// A TTL, counted from the call's arrival at the node, or a deadline.
using Expiry = std::variant<absl::Duration, absl::Time>;

// Having no deadline counts as having the latest one.
enum class ExpireCondition : uint8_t {
  kAlways,
  kIfNoDeadline,
  kIfHasDeadline,
  kIfLater,
  kIfEarlier,
};

struct ExpireOptions {
  ExpireCondition condition = ExpireCondition::kAlways;
};

struct ScanOptions {
  // A glob, as for KEYS. Unset means every key.
  std::optional<std::string> pattern;
  // About how many keys to look at. 0 leaves it to the node.
  uint32_t count = 0;
};

struct ScanPage {
  // Where the next page starts, or 0 once the scan is complete.
  uint64_t cursor = 0;
  // May be empty before the scan is complete.
  std::vector<std::string> keys;
};

// A command's reply, in the shapes that RESP has.
struct Value {
  enum class Kind : uint8_t { kNil, kStatus, kBulk, kInteger, kArray, kMap };

  Kind kind = Kind::kNil;
  // Of a status, such as "OK", or of a bulk string.
  std::string bytes;
  int64_t integer = 0;
  // Of an array. A map has its keys and values in turn.
  std::vector<Value> elements;
};

}  // namespace lapse::sdk
