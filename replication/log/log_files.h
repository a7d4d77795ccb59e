#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"

namespace lapse {

// A boundary between two frames.
struct LogPlace {
  // Counts the bytes of frames across files. It means nothing to another process.
  uint64_t byte = 0;
  uint64_t sequence = 0;
};

// The part of a log that has been written, which readers go through by
// position. It has one writer, and any thread may read.
class LogFiles {
 public:
  // One who follows the log as it grows. WakeReaders() notifies its `wakeup`, if it has one.
  class Reader {
   public:
    explicit Reader(LogFiles& files, Wakeup* wakeup = nullptr);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // Keeps Trim() from dropping the log from `byte` on.
    void KeepFrom(uint64_t byte) { byte_ = byte; }
    void KeepNothing() { KeepFrom(UINT64_MAX); }
    // For a sender: it has yet to read from `byte` on, and was at work at this monotonic time.
    void NoteProgress(uint64_t byte, absl::Duration now);

   private:
    friend class LogFiles;
    LogFiles& files_;
    Wakeup* const wakeup_;
    std::atomic<uint64_t> byte_ = UINT64_MAX;
    std::atomic<uint64_t> next_byte_ = UINT64_MAX;
    std::atomic<int64_t> moved_at_ms_ = INT64_MAX;
  };

  // Forgets every file. Bytes are counted on, so that old places are out of range.
  void Reset(uint64_t sequence);
  // Continues the log in `file`, whose frames begin at `offset`.
  void AddFile(std::shared_ptr<File> file, uint64_t offset);
  // Shows readers the frames up to `new_end`, which are in the last file.
  void Extend(LogPlace new_end);
  struct Keep {
    uint64_t bytes = 0;
    uint64_t from_byte = UINT64_MAX;
    // A sender that has made no progress since then keeps nothing.
    absl::Duration moved_since = -absl::InfiniteDuration();
    // Any other keeps what it has yet to read.
    bool unread = false;
  };
  // Closes old files, but for what `keep` says and what readers keep.
  void Trim(Keep keep);
  void DropAllButLast();
  size_t count() const;

  struct Tail {
    std::shared_ptr<File> file;  // Null if there is none.
    uint64_t offset = 0;
  };
  Tail tail() const;

  LogPlace start() const;
  LogPlace end() const;
  // The first byte of the file that holds `byte`, or of the first file if that is later.
  uint64_t FileStartOf(uint64_t byte) const;

  // OutOfRange if they were trimmed. Requires: they lie before end().
  absl::Status Read(uint64_t byte, std::span<char> bytes) const;

  struct Found {
    LogPlace place;
    std::optional<FrameHeader> header;  // Empty at the end of the log.
  };
  // The frame that holds the record after `sequence`, or OutOfRange.
  absl::StatusOr<Found> FindAfter(uint64_t sequence) const;

  // Says that there may be more to send.
  void WakeReaders() const;

 private:
  struct Segment {
    std::shared_ptr<File> file;
    uint64_t offset = 0;
    LogPlace start;
  };

  // The file is to be closed after unlocking, since that can be slow.
  Segment DropFirst() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::deque<Segment> segments_ ABSL_GUARDED_BY(mutex_);
  // Sparse. It holds the start of each segment.
  std::deque<LogPlace> index_ ABSL_GUARDED_BY(mutex_);
  LogPlace end_ ABSL_GUARDED_BY(mutex_);
  std::vector<Wakeup*> wakeups_ ABSL_GUARDED_BY(mutex_);
  std::vector<const Reader*> readers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
