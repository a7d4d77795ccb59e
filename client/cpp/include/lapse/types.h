// The arguments and results of the SDK's calls.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace lapse::sdk {

// Where a node started with no options serves gRPC.
inline constexpr std::string_view kDefaultUrl = "lapse://127.0.0.1:7379";

// A place in the log. All zero on a replica that has never synced.
struct Position {
  uint64_t epoch_number = 0;
  uint64_t epoch_id = 0;
  // How many records lie before this place. It runs on across epochs.
  uint64_t sequence = 0;

  bool operator==(const Position&) const = default;
};

// A position as text, to hand to another process. It is the form that LAPSE.POSITION returns.
std::string FormatToken(const Position& position);
absl::StatusOr<Position> ParseToken(std::string_view token);

// Which nodes may answer a read.
enum class ReadSource : uint8_t {
  // A client from Connect goes by its ReadChoice. A client from ConnectToNode takes that node's
  // answer, but a primary without its lease gives none unless the bound has a position or a limit.
  kUnspecified,
  // Only a primary that holds its lease.
  kPrimary,
  // A replica will do, and so will a primary without its lease.
  kAny,
};

// How fresh a read must be. A replica that is not waits, and then fails.
struct ReadBound {
  // The read sees all that was written up to here.
  Position after;
  // The read sees all that the primary had this long before it. Infinite means no limit, and
  // unset the node's `replica-max-staleness-ms`.
  std::optional<absl::Duration> max_staleness;
  // A minute at most. Unset means the node's `replica-read-wait-ms`.
  std::optional<absl::Duration> max_wait;
  ReadSource source = ReadSource::kUnspecified;

  bool operator==(const ReadBound&) const = default;
};

// A read sees every write that its session has had answered.
struct ReadYourWrites {};
// A read sees every write. No other node answers it, whatever the bound.
struct FromPrimary {};
// A read goes to a replica, however far behind it is.
struct FromAny {};
// A read sees all that the primary had this long before it.
struct MaxStaleness {
  absl::Duration limit;
};

// What a read asks for. A replica that cannot give it passes the read on to the primary.
using ReadChoice = std::variant<ReadYourWrites, FromPrimary, FromAny, MaxStaleness>;

// Paths of PEM files.
struct TlsOptions {
  // Who may have signed a node's certificate. Empty means the system's authorities.
  std::string ca_file;
  // The client's own certificate and key, for nodes that ask for one.
  std::string cert_file;
  std::string key_file;
};

struct Credentials {
  // The nodes' `requirepass`. Empty means none.
  std::string password;
  // Unset means no TLS.
  std::optional<TlsOptions> tls;
};

struct ClientOptions {
  // How long each call may take, connecting included.
  absl::Duration timeout = absl::Seconds(5);
  // The database of every key.
  uint32_t database = 0;
  // Of every read, alone or in a batch. If it says anything, it takes the place of any `read` but
  // FromPrimary.
  ReadBound bound;
  // It has no effect on a client from ConnectToNode, which has only one node to read from.
  ReadChoice read;
  Credentials credentials;
};

// Whether a write that failed with `status` may have happened all the same, because it was sent
// and no answer came.
bool OutcomeUnknown(const absl::Status& status);

// Why the node refused a call. ErrorReason in lapse/v1/cache.proto has the same numbers, and
// explains each.
enum class ErrorReason : uint8_t {
  kUnspecified,
  kWrongType,
  kNoSuchKey,
  kRoleUnchanged,
  kOutOfMemory,
  kTooBig,
  kOverLimit,
  kReadOnly,
  kLoading,
  kLogFailing,
  kNoReplicas,
  kPrimaryDown,
  kStale,
  kBehind,
  kLost,
  kBusy,
};
ErrorReason ReasonOf(const absl::Status& status);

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

struct LoadOptions {
  // The TTL is cut by a random share, up to this, so that keys do not fall due together. From 0
  // up to but not including 1.
  double jitter = 0;
  // How long the others wait for a loader whose process has died. A live one renews its lease.
  absl::Duration lease = absl::Seconds(5);
  // How long a caller waits for other callers' loaders.
  absl::Duration max_wait = absl::Seconds(30);
};

// A command's reply, in the shapes that RESP has.
struct Value {
  enum class Kind : uint8_t { kNil, kStatus, kBulk, kInteger, kArray, kMap, kError };

  Kind kind = Kind::kNil;
  // Of a status, such as "OK", of a bulk string, or of an error that a script put into an array.
  std::string bytes;
  int64_t integer = 0;
  // Of an array. A map has its keys and values in turn.
  std::vector<Value> elements;
};

}  // namespace lapse::sdk
