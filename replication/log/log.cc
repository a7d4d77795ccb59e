#include "replication/log/log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "common/check.h"
#include "common/excess.h"
#include "common/text.h"
#include "replication/format/record.h"
#include "replication/log/ram_file.h"

namespace lapse {
namespace {

// A backlog is trimmed by whole files, so it overshoots by this share of its size.
constexpr uint64_t kFilesPerBacklog = 8;
constexpr uint64_t kMinBacklogFileBytes = uint64_t{1} << 20;
// A sink tells the throttle of this many bytes at once, since all threads share the count.
constexpr size_t kNotedBytes = size_t{16} << 10;
constexpr absl::Duration kSyncInterval = absl::Seconds(1);
constexpr absl::Duration kRetryInterval = absl::Milliseconds(100);

}  // namespace

void Log::Activate() {
  const MutexLock lock(write_mutex_);
  StartAtEnd();
  mark_due_ = true;
}

void Log::Restart(uint64_t sequence, std::shared_ptr<File> file, uint64_t offset) {
  const MutexLock sync_lock(sync_mutex_);
  const MutexLock write_lock(write_mutex_);
  outgoing_.Clear();
  files_.Reset(sequence);
  files_.AddFile(std::move(file), offset);
  StartAtEnd();
}

void Log::StartAtEnd() {
  ended_unsynced_.clear();
  mark_due_ = mark_failed_ = false;
  synced_ = files_.end();
  queue_.Reset(synced_.sequence);
  throttle_.NoteEnd(synced_.byte, throttle_.queued_bytes());
  const MutexLock lock(state_mutex_);
  committed_ = synced_;
  write_error_ = sync_error_ = absl::OkStatus();
  failing_ = false;
  written_sequence_ = committed_sequence_ = synced_.sequence;
  active_ = true;
}

LogPlace Log::SwitchTo(std::shared_ptr<File> file, uint64_t offset) {
  const MutexLock lock(write_mutex_);
  const LogFiles::Tail ended = files_.tail();
  // A write that failed may have left bytes, which no retry will now overwrite.
  if (!outgoing_.empty() || mark_failed_) {
    if (const absl::Status cut = ended.file->Truncate(ended.offset); !cut.ok()) SetSyncError(cut);
  }
  mark_due_ = mark_failed_ = false;
  ended_unsynced_.push_back(ended.file);
  files_.AddFile(std::move(file), offset);
  return files_.end();
}

size_t Log::AssignBuffer() {
  const MutexLock lock(write_mutex_);
  return queue_.AssignBuffer();
}

absl::Status Log::FlushQueue() {
  const uint64_t wanted = last_sequence();
  const MutexLock write_lock(write_mutex_);
  // Restart() may have dropped the wanted records meanwhile.
  if (written_sequence_ >= std::min(wanted, last_sequence())) return absl::OkStatus();
  const size_t offset = outgoing_.size();
  const uint64_t dequeued_bytes = throttle_.queued_bytes();
  outgoing_sequence_ = queue_.MoveTo(outgoing_);
  throttle_.NoteEnd(files_.end().byte + outgoing_.size(), dequeued_bytes);
  // Also a primary's frames, which tell of that node's disk.
  StampSynced(synced_.sequence, offset, outgoing_);
  absl::Status status = WriteOutgoing();
  buffer_bytes_.store(queue_.buffer_bytes() + outgoing_.capacity(), std::memory_order_relaxed);
  if (!status.ok() || failing()) SetWriteError(status);
  return status;
}

absl::Status Log::WriteOutgoing() {
  const LogFiles::Tail tail = files_.tail();
  LAPSE_RETURN_IF_ERROR(tail.file->WriteAt(tail.offset, outgoing_.view()));
  files_.Extend({files_.end().byte + outgoing_.size(), outgoing_sequence_});
  if (!durable_ && tail.offset + outgoing_.size() >= file_bytes()) {
    files_.AddFile(NewRamFile(), 0);
    TrimMemory();
  }
  outgoing_.Clear();
  outgoing_.Trim(LogQueue::kKeptBufferBytes);
  mark_due_ = true;
  mark_failed_ = false;
  // In this order, a thread that finds nothing to flush also finds its records committed.
  if (!commits_on_sync()) Commit();
  written_sequence_.store(outgoing_sequence_, std::memory_order_release);
  if (commits_on_sync()) wakeup_.Notify();
  return absl::OkStatus();
}

void Log::TrimMemory() {
  LogFiles::Keep keep{.bytes = backlog_bytes(), .unread = memory_bytes() <= memory_limit_bytes_};
  if (!keep.unread) keep.moved_since = clock_.Monotonic() - kSenderPatience;
  files_.Trim(keep);
}

// Without it, damage to the last writes before a pause or a stop would pass for a torn tail.
void Log::WriteSyncMark() {
  if (!mark_due_ || !outgoing_.empty()) return;
  const LogFiles::Tail tail = files_.tail();
  const uint64_t end = files_.end().sequence;
  // No record depends on it, so a failure stops nothing.
  mark_failed_ = !tail.file->WriteAt(tail.offset, SyncMark(synced_.sequence, end)).ok();
  mark_due_ = mark_failed_ || synced_.sequence < end;
}

void Log::Commit() {
  const LogPlace place = commits_on_sync() ? synced_ : files_.end();
  {
    const MutexLock lock(state_mutex_);
    if (!sync_error_.ok() || place.byte <= committed_.byte) return;
    committed_ = place;
    committed_sequence_.store(place.sequence, std::memory_order_release);
  }
  files_.WakeReaders();
  signals_.Signal(WaitReason::kCommit);
}

LogPlace Log::committed() const {
  const MutexLock lock(state_mutex_);
  return committed_;
}

absl::Status Log::Sync() {
  LAPSE_RETURN_IF_ERROR(Flush());
  return SyncWritten();
}

absl::Status Log::SyncWritten() {
  if (!durable_ || !active()) return absl::OkStatus();
  const MutexLock sync_lock(sync_mutex_);
  if (sync_failed()) return error();
  MutexLock write_lock(write_mutex_);
  const LogPlace end = files_.end();
  std::vector<std::shared_ptr<File>> files = std::exchange(ended_unsynced_, {});
  if (end.byte == synced_.byte && files.empty()) {
    WriteSyncMark();
    return absl::OkStatus();
  }
  if (std::shared_ptr<File> tail = files_.tail().file) files.push_back(std::move(tail));
  write_lock.unlock();
  for (const std::shared_ptr<File>& file : files) {
    const absl::Duration began = clock_.Monotonic();
    absl::Status status = file->Sync();
    fsync_durations_.Add(absl::ToDoubleSeconds(clock_.Monotonic() - began));
    if (status.ok()) continue;
    SetSyncError(status);
    return status;
  }
  write_lock.lock();
  synced_ = end;
  Commit();
  WriteSyncMark();
  return absl::OkStatus();
}

absl::Duration Log::Maintain() {
  const absl::Duration began = clock_.Monotonic();
  if (!durable_) {
    // One large write can outlast the limit, and then stays only for readers to take it.
    const bool oversized = memory_bytes() > memory_limit_bytes_ + file_bytes();
    oversized_at_ = oversized ? std::min(oversized_at_, began) : absl::InfiniteDuration();
    TrimMemory();
    if (began - oversized_at_ > kSenderPatience) {
      files_.Trim({.bytes = 0, .moved_since = began - kSenderPatience, .unread = true});
    }
  }
  // Failures are logged where they happen, and show in error().
  Flush().IgnoreError();
  if (fsync_policy_ != FsyncPolicy::kNo) SyncWritten().IgnoreError();
  return began + (failing() ? kRetryInterval : kSyncInterval) - clock_.Monotonic();
}

absl::Status Log::error() const {
  const MutexLock lock(state_mutex_);
  return sync_error_.ok() ? write_error_ : sync_error_;
}

bool Log::sync_failed() const {
  const MutexLock lock(state_mutex_);
  return !sync_error_.ok();
}

void Log::ClearSyncFailure(LogPlace synced) {
  const MutexLock write_lock(write_mutex_);
  ended_unsynced_.clear();
  synced_ = synced;
  {
    const MutexLock lock(state_mutex_);
    sync_error_ = absl::OkStatus();
    failing_ = !write_error_.ok();
  }
  spdlog::info("The log can be synced again");
  Commit();
  signals_.SignalAll();
}

bool Log::lacks_room() const {
  const MutexLock lock(state_mutex_);
  return absl::IsResourceExhausted(write_error_);
}

void Log::WhileNotWriting(absl::FunctionRef<void(uint64_t)> work) {
  const MutexLock lock(write_mutex_);
  if (!outgoing_.empty()) {
    const LogFiles::Tail tail = files_.tail();
    // If the part that was written stays, there is only less room.
    tail.file->Truncate(tail.offset).IgnoreError();
  }
  work(outgoing_.size());
}

void Log::DropUnwritten() {
  const MutexLock sync_lock(sync_mutex_);
  const MutexLock write_lock(write_mutex_);
  if (outgoing_.empty()) return;
  const LogFiles::Tail tail = files_.tail();
  tail.file->Truncate(tail.offset).IgnoreError();
  SetSyncError(error());
  {
    const MutexLock lock(state_mutex_);
    write_error_ = absl::OkStatus();
  }
  const uint64_t dequeued_bytes = throttle_.queued_bytes();
  const uint64_t sequence = queue_.MoveTo(outgoing_);
  outgoing_ = {};
  files_.Reset(sequence);
  files_.AddFile(NewRamFile(), 0);
  throttle_.NoteEnd(files_.end().byte, dequeued_bytes);
  written_sequence_ = sequence;
}

void Log::set_fsync_policy(FsyncPolicy policy) {
  const MutexLock lock(write_mutex_);
  if (fsync_policy_.exchange(policy) == policy || !active()) return;
  Commit();
  wakeup_.Notify();
}

uint64_t Log::backlog_bytes() const {
  const uint64_t most = memory_limit_bytes_ - memory_limit_bytes_ / kFilesPerBacklog;
  return durable_ ? backlog_bytes_.load() : std::min(backlog_bytes_.load(), most);
}

uint64_t Log::memory_bytes() const {
  if (durable_) return 0;
  const uint64_t start_byte = files_.start().byte;
  return files_.end().byte - start_byte;
}

uint64_t Log::file_bytes() const {
  const uint64_t bytes = std::max(kMinBacklogFileBytes, backlog_bytes() / kFilesPerBacklog);
  return durable_ ? bytes : std::min(bytes, memory_limit_bytes_ / kFilesPerBacklog);
}

void Log::SetSyncError(const absl::Status& status) {
  spdlog::error("Refusing writes until a new snapshot can be written: {}", MessageOf(status));
  {
    const MutexLock lock(state_mutex_);
    sync_error_ = status;
    failing_ = true;
  }
  signals_.SignalAll();
}

void Log::SetWriteError(const absl::Status& status) {
  {
    const MutexLock lock(state_mutex_);
    if (status.ok() == write_error_.ok()) return;
    write_error_ = status;
    failing_ = !status.ok() || !sync_error_.ok();
  }
  if (status.ok()) {
    spdlog::info("The log can be written again");
  } else {
    spdlog::error("Refusing writes until the log can be written: {}", MessageOf(status));
  }
  wakeup_.Notify();
  signals_.SignalAll();
}

void LogSink::Add(const Change& change) {
  if (log_.active()) {
    if (batch_.empty()) BeginFrame(batch_);
    EncodeRecord({change, records_ > 0}, batch_);
  }
  ++records_;
}

void LogSink::Discard() {
  records_ = 0;
  batch_ = ByteBuffer();
}

void LogSink::Commit() {
  LogQueue& queue = log_.queue_;
  const uint32_t records = std::exchange(records_, 0);
  // Before the records are queued, so that a flush follows, which takes the bytes off again.
  unnoted_bytes_ += Excess(batch_.size(), sizeof(FrameHeader));
  if (unnoted_bytes_ >= kNotedBytes) log_.throttle_.NoteQueued(std::exchange(unnoted_bytes_, 0));
  last_sequence_ =
      batch_.empty() ? queue.Count(records) : queue.Add(buffer_number_, batch_, records, waited_);
  ++groups_;
}

}  // namespace lapse
