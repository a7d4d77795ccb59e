#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/types.h"

namespace lapse::sdk {

namespace internal {
struct Context;
class Watch;
}  // namespace internal

// One change to a key. It holds no value: to see this change or a later one, read the key with
// `position` as the bound's `after`.
struct Event {
  enum class Kind : uint8_t {
    kUnknown,  // From a newer node.
    kWritten,
    kDeadlineChanged,
    kDeleted,
    kExpired,
    kEvicted,
    kFlushed,  // Any key of the database may be gone or swapped. The event has no key.
  };

  Kind kind = Kind::kUnknown;
  // Its first 64 KiB.
  std::string key;
  bool key_truncated = false;
  Position position;
  // The deadline that passed, or the one that the change gave the key.
  std::optional<absl::Time> deadline;
  // When the primary logged the change.
  absl::Time logged_at;
};

struct WatchOptions {
  // An event's position, or a write's, after which to go on. Unset means now.
  std::optional<Position> after;
};

// The changes to the keys with one prefix, in the order of the log. It resumes by itself after a
// lost connection or a change of primary, and reads no further ahead than gRPC's window. Not
// thread-safe.
class Watcher {
 public:
  Watcher(Watcher&& other) noexcept;
  Watcher& operator=(Watcher&& other) noexcept;
  ~Watcher();

  // Unset if there was no change within `timeout`. It fails with:
  //   UNAVAILABLE   no node has taken the watch for the client's timeout; call again to go on.
  //   OUT_OF_RANGE  the next change has left the log (TRIMMED).
  //   DATA_LOSS     the position was lost in a failover (LOST).
  // After the last two, changes have been missed: watch from now, and read the keys anew.
  absl::StatusOr<std::optional<Event>> Next(absl::Duration timeout = absl::InfiniteDuration());

  // Where another watch could take over: every change up to here has been returned.
  Position position() const;

 private:
  friend class Client;

  static absl::StatusOr<Watcher> Open(const internal::Context& context, std::string_view prefix,
                                      const WatchOptions& options);
  explicit Watcher(std::unique_ptr<internal::Watch> watch);

  std::unique_ptr<internal::Watch> watch_;
};

}  // namespace lapse::sdk
