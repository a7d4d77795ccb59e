#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "common/byte_buffer.h"
#include "common/clock.h"
#include "replication/disk.h"
#include "replication/frame.h"
#include "replication/log_files.h"
#include "storage/change.h"

namespace lapse {

enum class FsyncPolicy : uint8_t { kAlways, kEverySecond, kNo };

// Puts records in one order and writes them out. Any thread may call it.
//
// It begins dormant: until it has a file it counts records and keeps none.
class Log {
 public:
  // A log that is not `durable` keeps a backlog in unnamed files on `disk`.
  Log(Disk& disk, const Clock& clock, bool durable)
      : disk_(disk), clock_(clock), durable_(durable) {}

  LogFiles& files() { return files_; }
  const LogFiles& files() const { return files_; }

  // Starts appending at the end of files(). Requires: no append is under way.
  void Activate();
  // Drops all records, and goes on after `sequence` in `file`, at `offset`.
  // Requires: no append is under way.
  void Restart(uint64_t sequence, std::shared_ptr<File> file, uint64_t offset);
  bool active() const { return active_.load(std::memory_order_relaxed); }

  // Queues one group of encoded records, and returns the sequence of its last.
  uint64_t Append(std::string_view batch, uint32_t records);
  // Queues a frame of another node's log. Requires: it begins at last_sequence().
  void AppendFrame(const Frame& frame);

  uint64_t last_sequence() const { return last_sequence_.load(std::memory_order_acquire); }
  // Whether clients may be told of the records up to `sequence`.
  bool HasFlushed(uint64_t sequence) const {
    return !active() || flushed_sequence_.load(std::memory_order_acquire) >= sequence;
  }

  // Hands all that is queued to the kernel, and under kAlways to the disk. After
  // a failure it stays queued, and the next call tries again.
  absl::Status Flush() { return HasFlushed(last_sequence()) ? absl::OkStatus() : FlushQueue(); }
  // Flushes, and waits for the disk. Appends and flushes go on meanwhile.
  absl::Status Sync();
  // Call every second. It retries, syncs and trims.
  void Maintain();

  // The memory that holds records on their way to the file, as of the last write.
  size_t buffer_bytes() const { return buffer_bytes_.load(std::memory_order_relaxed); }

  bool failing() const { return failing_.load(std::memory_order_relaxed); }
  absl::Status error() const;

  void set_fsync_policy(FsyncPolicy policy) { fsync_policy_ = policy; }
  uint64_t backlog_bytes() const { return backlog_bytes_; }
  void set_backlog_bytes(uint64_t bytes) { backlog_bytes_ = bytes; }
  // Trimming spares what a replica has yet to apply.
  void KeepFrom(uint64_t byte) { keep_from_byte_.store(byte, std::memory_order_relaxed); }

 private:
  void EndOpenFrame();
  absl::Status FlushQueue();
  absl::Status WriteOutgoing();
  absl::Status SyncFile(File& file);
  void SetWriteError(const absl::Status& status);

  Disk& disk_;
  const Clock& clock_;
  const bool durable_;
  LogFiles files_;
  std::atomic<bool> active_ = false;
  std::atomic<bool> failing_ = false;
  std::atomic<FsyncPolicy> fsync_policy_ = FsyncPolicy::kEverySecond;
  std::atomic<uint64_t> backlog_bytes_ = uint64_t{256} << 20;
  std::atomic<uint64_t> keep_from_byte_ = UINT64_MAX;
  std::atomic<uint64_t> synced_byte_ = 0;

  alignas(64) std::mutex queue_mutex_;
  std::atomic<uint64_t> last_sequence_ = 0;
  ByteBuffer queue_;
  size_t sealed_bytes_ = 0;  // Of the queue: frames that came with their checksums.
  FrameHeader open_frame_;   // It has no records if there is none.
  size_t open_frame_offset_ = 0;

  // Taken before queue_mutex_.
  alignas(64) std::mutex write_mutex_;
  std::atomic<uint64_t> flushed_sequence_ = 0;
  ByteBuffer outgoing_;
  uint64_t outgoing_sequence_ = 0;
  std::atomic<size_t> buffer_bytes_ = 0;

  mutable std::mutex error_mutex_;
  absl::Status write_error_;
  // It never clears: the kernel may have dropped the pages, and a retry would not say so.
  absl::Status sync_error_;
};

// Gathers one thread's changes, and appends each transaction's as a group.
class LogSink final : public ChangeSink {
 public:
  explicit LogSink(Log& log) : log_(log) {}

  void Add(const Change& change) override;
  void Commit() override;

  // The end of the last group that it appended.
  uint64_t last_sequence() const { return last_sequence_; }

 private:
  Log& log_;
  ByteBuffer batch_;
  uint32_t records_ = 0;
  uint64_t last_sequence_ = 0;
};

}  // namespace lapse
