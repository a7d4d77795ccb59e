#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/byte_buffer.h"
#include "common/clock.h"
#include "common/histogram.h"
#include "common/mutex.h"
#include "common/wait_signals.h"
#include "common/wakeup.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"
#include "replication/log/log_files.h"
#include "replication/log/log_queue.h"
#include "replication/log/throttle.h"
#include "storage/table/change.h"

namespace lapse {

enum class FsyncPolicy : uint8_t { kAlways, kEverySecond, kNo };

// Puts records in one order and writes them out. Any thread may call it.
//
// A record is queued, then written, then synced. It is *committed*, and clients
// and replicas may hear of it, once it is written, or under kAlways once it is synced.
//
// It begins inactive: until it has a file it counts records and keeps none.
class Log {
 public:
  // A log that is not `durable` keeps a backlog in memory.
  Log(const Clock& clock, bool durable) : clock_(clock), durable_(durable), queue_(clock) {}

  LogFiles& files() { return files_; }
  const LogFiles& files() const { return files_; }
  // The whole node's. The log itself signals commits, and changes of its health.
  WaitSignals& signals() { return signals_; }
  Throttle& throttle() { return throttle_; }
  const Throttle& throttle() const { return throttle_; }

  // Starts appending at the end of files(), which are synced. Requires: no append is under way.
  void Activate();
  // Drops all records, and goes on after `sequence` in `file`, at `offset`.
  // Requires: no append is under way.
  void Restart(uint64_t sequence, std::shared_ptr<File> file, uint64_t offset);
  // Goes on in `file`, at `offset`, and returns the place at which it did.
  LogPlace SwitchTo(std::shared_ptr<File> file, uint64_t offset);
  bool active() const { return active_.load(std::memory_order_relaxed); }

  // Queues a frame of another node's log. Requires: it begins at last_sequence().
  void AppendFrame(const Frame& frame) { queue_.AddFrame(frame); }

  uint64_t last_sequence() const { return queue_.last_sequence(); }
  bool HasCommitted(uint64_t sequence) const {
    return !active() || committed_sequence_.load(std::memory_order_acquire) >= sequence;
  }
  uint64_t committed_sequence() const {
    return active() ? committed_sequence_.load() : last_sequence();
  }
  LogPlace committed() const;
  bool commits_on_sync() const { return durable_ && fsync_policy_ == FsyncPolicy::kAlways; }

  // Hands all that is queued to the kernel, and never waits for the disk. After
  // a failure it stays queued, and the next call tries again.
  absl::Status Flush() {
    const bool written = written_sequence_.load(std::memory_order_acquire) >= last_sequence();
    return written || !active() ? absl::OkStatus() : FlushQueue();
  }
  // Waits until what is written is on the disk. Appends and flushes go on meanwhile.
  absl::Status SyncWritten();
  // Both of those.
  absl::Status Sync();
  // Retries, syncs and trims, and returns how long to wait for wakeup() before
  // the next call. One sync commits all that was written while the last one ran.
  absl::Duration Maintain();
  Wakeup& wakeup() { return wakeup_; }
  Histogram fsync_durations() const { return fsync_durations_.Read(); }

  // The memory that holds records on their way to the file, as of the last write.
  size_t buffer_bytes() const { return buffer_bytes_.load(std::memory_order_relaxed); }

  bool failing() const { return failing_.load(std::memory_order_relaxed); }
  absl::Status error() const;
  // After a failed sync the kernel may have dropped the pages, and a retry would
  // not say so. Nothing is committed until a new snapshot has replaced the files.
  bool sync_failed() const;
  // Says that one has, and that the log is synced up to `synced`.
  void ClearSyncFailure(LogPlace synced);
  // Whether the last write failed for want of room.
  bool lacks_room() const;
  // Runs `work` while no retry of that write takes what room there is. It is told the write's size.
  void WhileNotWriting(absl::FunctionRef<void(uint64_t unwritten_bytes)> work);
  // Gives that write up, and with it the files, as if a sync had failed.
  // Requires: the store holds every record.
  void DropUnwritten();

  void set_fsync_policy(FsyncPolicy policy);
  uint64_t backlog_bytes() const;
  void set_backlog_bytes(uint64_t bytes) { backlog_bytes_ = bytes; }
  // The most that a log which is not durable holds, with what a full sync or the applier keeps.
  uint64_t memory_limit_bytes() const { return memory_limit_bytes_; }
  void set_memory_limit_bytes(uint64_t bytes) { memory_limit_bytes_ = bytes; }
  // What it holds now.
  uint64_t memory_bytes() const;
  // Trimming goes by whole files, so a file is ended at about this size.
  uint64_t file_bytes() const;

 private:
  friend class LogSink;

  size_t AssignBuffer();
  absl::Status FlushQueue();
  absl::Status WriteOutgoing() ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_);
  void TrimMemory();
  void WriteSyncMark() ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_);
  void StartAtEnd() ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_);
  void Commit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_);
  void SetSyncError(const absl::Status& status);
  void SetWriteError(const absl::Status& status);

  const Clock& clock_;
  const bool durable_;
  LogFiles files_;
  WaitSignals signals_;
  Throttle throttle_{clock_, signals_};
  Wakeup wakeup_;
  std::atomic<bool> active_ = false;
  std::atomic<bool> failing_ = false;
  std::atomic<FsyncPolicy> fsync_policy_ = FsyncPolicy::kEverySecond;
  std::atomic<uint64_t> backlog_bytes_ = uint64_t{256} << 20;
  std::atomic<uint64_t> memory_limit_bytes_ = uint64_t{1} << 30;
  // For the thread that calls Maintain(): since when the backlog has been over that limit.
  absl::Duration oversized_at_ = absl::InfiniteDuration();

  LogQueue queue_;

  // Also held for those calls of the queue that take one thread at a time.
  alignas(64) Mutex write_mutex_;
  std::atomic<uint64_t> written_sequence_ = 0;
  std::atomic<uint64_t> committed_sequence_ = 0;
  ByteBuffer outgoing_ ABSL_GUARDED_BY(write_mutex_);
  uint64_t outgoing_sequence_ ABSL_GUARDED_BY(write_mutex_) = 0;
  std::atomic<size_t> buffer_bytes_ = 0;
  LogPlace synced_ ABSL_GUARDED_BY(write_mutex_);
  // The last file may hold records that it does not call synced.
  bool mark_due_ ABSL_GUARDED_BY(write_mutex_) = false;
  // Part of a mark may follow its last frame.
  bool mark_failed_ ABSL_GUARDED_BY(write_mutex_) = false;
  std::vector<std::shared_ptr<File>> ended_unsynced_ ABSL_GUARDED_BY(write_mutex_);

  Mutex sync_mutex_;  // Held while waiting for the disk.
  LiveHistogram fsync_durations_;

  mutable Mutex state_mutex_;
  LogPlace committed_ ABSL_GUARDED_BY(state_mutex_);
  absl::Status write_error_ ABSL_GUARDED_BY(state_mutex_);
  absl::Status sync_error_ ABSL_GUARDED_BY(state_mutex_);
};

// Gathers one thread's changes, and appends each transaction's as a group.
class LogSink final : public ChangeSink {
 public:
  explicit LogSink(Log& log) : log_(log), buffer_number_(log.AssignBuffer()) {}

  void Add(const Change& change) override;
  void Commit() override;
  void Discard() override;

  // The end of the last group that it appended.
  uint64_t last_sequence() const { return last_sequence_; }
  uint64_t groups() const { return groups_; }
  // Of the group that it is gathering.
  size_t pending_bytes() const { return batch_.size(); }
  uint32_t pending_records() const { return records_; }
  // Whether it has waited for another thread since the last call.
  bool TakeWaited() { return std::exchange(waited_, false); }

 private:
  Log& log_;
  const size_t buffer_number_;
  ByteBuffer batch_;
  size_t unnoted_bytes_ = 0;  // Those that the throttle has not been told of.
  uint32_t records_ = 0;
  bool waited_ = false;
  uint64_t last_sequence_ = 0;
  uint64_t groups_ = 0;
};

}  // namespace lapse
