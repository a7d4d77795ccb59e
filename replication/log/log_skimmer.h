#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "replication/log/log_files.h"
#include "storage/table/change.h"

namespace lapse {

// Goes through a log's records without their values, in the same little memory however large they
// are. It keeps nothing from being trimmed: a call then fails with OutOfRange. For one thread.
class LogSkimmer {
 public:
  static constexpr size_t kMaxKeyBytes = size_t{64} << 10;

  struct Outline {
    Effect effect{};
    uint32_t database = 0;
    uint64_t offset = 0;
    std::string key;  // Its first kMaxKeyBytes.
    bool key_truncated = false;
    int64_t deadline_ms = kNoDeadline;
    DeleteReason reason = DeleteReason::kNone;
    bool joins_previous = false;
    int64_t logged_at_unix_ms = 0;
  };

  // A boundary between two records. With the sequence alone, the rest is searched for.
  struct Place {
    uint64_t sequence = 0;
    bool found = false;  // Whether the next three are known.
    uint64_t byte = 0;
    uint64_t frame_end_byte = 0;
    int64_t logged_at_unix_ms = 0;
  };

  // Begins with the record after `place`.
  LogSkimmer(const LogFiles& files, const Place& place)
      : files_(files),
        sequence_(place.sequence),
        placed_(place.found),
        byte_(place.byte),
        frame_end_byte_(place.frame_end_byte),
        next_{.logged_at_unix_ms = place.logged_at_unix_ms} {}

  // After the last record taken. Requires: Peek() has not been called since.
  Place place() const {
    return {sequence_, placed_, byte_, frame_end_byte_, next_.logged_at_unix_ms};
  }

  // The next record, which lasts until Take(). Requires: it is in the files.
  absl::StatusOr<const Outline*> Peek();
  // Requires: Peek() has succeeded.
  void Take();

 private:
  absl::Status Seek();
  absl::Status EnterFrame();
  absl::Status ReadRecord();
  // From `byte` on: `count` bytes, or as many of them as the log has.
  absl::StatusOr<std::string_view> BytesAt(uint64_t byte, size_t count);
  absl::StatusOr<uint64_t> ReadNumber();
  absl::Status Damaged() const;

  const LogFiles& files_;
  uint64_t sequence_;
  bool placed_;  // Whether the next two are known.
  uint64_t byte_;
  uint64_t frame_end_byte_;
  bool peeked_ = false;
  Outline next_;
  std::string window_;
  uint64_t window_byte_ = 0;
};

}  // namespace lapse
