#include "replication/log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "common/check.h"
#include "common/text.h"
#include "replication/record.h"

namespace lapse {
namespace {

// A reader holds a whole frame in memory. Only one large group makes it longer.
constexpr size_t kFrameBytes = size_t{64} << 10;
constexpr size_t kKeptBufferBytes = size_t{1} << 20;
// A backlog is trimmed by whole files, so it overshoots by this share of its size.
constexpr uint64_t kFilesPerBacklog = 8;
constexpr uint64_t kMinBacklogFileBytes = uint64_t{1} << 20;

}  // namespace

void Log::Activate() {
  const std::scoped_lock lock(write_mutex_, queue_mutex_);
  last_sequence_ = flushed_sequence_ = files_.end().sequence;
  active_ = true;
}

void Log::Restart(uint64_t sequence, std::shared_ptr<File> file, uint64_t offset) {
  const std::scoped_lock lock(write_mutex_, queue_mutex_, error_mutex_);
  queue_.Clear();
  outgoing_.Clear();
  sealed_bytes_ = 0;
  open_frame_ = {};
  write_error_ = sync_error_ = absl::OkStatus();
  failing_ = false;
  files_.Reset(sequence);
  files_.AddFile(std::move(file), offset);
  last_sequence_ = flushed_sequence_ = sequence;
  active_ = true;
}

uint64_t Log::Append(std::string_view batch, uint32_t records) {
  if (!active()) return last_sequence_.fetch_add(records, std::memory_order_acq_rel) + records;
  const std::lock_guard lock(queue_mutex_);
  if (open_frame_.records == 0) {
    open_frame_ = {.kind = FrameKind::kLog,
                   .sequence = last_sequence(),
                   .detail = static_cast<uint64_t>(clock_.UnixMillis())};
    open_frame_offset_ = BeginFrame(queue_);
  }
  queue_.Append(batch);
  open_frame_.records += records;
  const uint64_t sequence = open_frame_.end_sequence();
  last_sequence_.store(sequence, std::memory_order_release);
  if (queue_.size() - open_frame_offset_ >= kFrameBytes) EndOpenFrame();
  return sequence;
}

void Log::AppendFrame(const Frame& frame) {
  const std::lock_guard lock(queue_mutex_);
  LAPSE_CHECK(frame.header.sequence == last_sequence() && sealed_bytes_ == queue_.size());
  queue_.Append(frame.bytes);
  sealed_bytes_ = queue_.size();
  last_sequence_.store(frame.header.end_sequence(), std::memory_order_release);
}

void Log::EndOpenFrame() {
  if (open_frame_.records == 0) return;
  EndFrame(open_frame_, open_frame_offset_, queue_);
  open_frame_.records = 0;
}

absl::Status Log::FlushQueue() {
  const uint64_t wanted = last_sequence();
  const std::lock_guard write_lock(write_mutex_);
  if (HasFlushed(wanted)) return absl::OkStatus();
  size_t unsealed_offset = outgoing_.size();
  size_t queue_bytes = 0;
  {
    const std::lock_guard queue_lock(queue_mutex_);
    EndOpenFrame();
    unsealed_offset += std::exchange(sealed_bytes_, 0);
    if (outgoing_.empty()) {
      outgoing_.swap(queue_);
    } else {
      outgoing_.Append(queue_.view());
      queue_.Clear();
    }
    outgoing_sequence_ = last_sequence();
    queue_bytes = queue_.capacity();
  }
  SealFrames(unsealed_offset, outgoing_);
  absl::Status status = WriteOutgoing();
  buffer_bytes_.store(queue_bytes + outgoing_.capacity(), std::memory_order_relaxed);
  if (!status.ok() || failing()) SetWriteError(status);
  return status;
}

absl::Status Log::WriteOutgoing() {
  LogFiles::Tail tail = files_.tail();
  const uint64_t file_bytes = std::max(kMinBacklogFileBytes, backlog_bytes_ / kFilesPerBacklog);
  if (!durable_ && tail.offset >= file_bytes) {
    LAPSE_ASSIGN_OR_RETURN(tail.file, disk_.CreateUnnamed());
    tail.offset = 0;
    files_.AddFile(tail.file, tail.offset);
  }
  LAPSE_RETURN_IF_ERROR(tail.file->WriteAt(tail.offset, outgoing_.view()));
  const LogPlace end{files_.end().byte + outgoing_.size(), outgoing_sequence_};
  if (durable_ && fsync_policy_ == FsyncPolicy::kAlways) {
    LAPSE_RETURN_IF_ERROR(SyncFile(*tail.file));
    synced_byte_ = end.byte;
  }
  files_.Extend(end);
  flushed_sequence_.store(end.sequence, std::memory_order_release);
  outgoing_.Clear();
  outgoing_.Trim(kKeptBufferBytes);
  return absl::OkStatus();
}

absl::Status Log::Sync() {
  LAPSE_RETURN_IF_ERROR(Flush());
  const uint64_t end = files_.end().byte;
  if (!durable_ || !active() || end == synced_byte_) return absl::OkStatus();
  const std::shared_ptr<File> file = files_.tail().file;
  if (file == nullptr) return absl::OkStatus();  // Restart() is replacing it.
  LAPSE_RETURN_IF_ERROR(SyncFile(*file));
  synced_byte_ = end;
  return absl::OkStatus();
}

absl::Status Log::SyncFile(File& file) {
  std::unique_lock lock(error_mutex_);
  LAPSE_RETURN_IF_ERROR(sync_error_);
  lock.unlock();
  absl::Status status = file.Sync();
  if (!status.ok()) {
    spdlog::error("Refusing writes until a restart: {}", MessageOf(status));
    lock.lock();
    sync_error_ = status;
    failing_ = true;
  }
  return status;
}

void Log::Maintain() {
  // Trimming comes first, since it may make room on a full disk.
  if (!durable_) files_.Trim(backlog_bytes_, keep_from_byte_);
  // Failures are logged where they happen, and show in error().
  (fsync_policy_ == FsyncPolicy::kNo ? Flush() : Sync()).IgnoreError();
}

absl::Status Log::error() const {
  const std::lock_guard lock(error_mutex_);
  return sync_error_.ok() ? write_error_ : sync_error_;
}

void Log::SetWriteError(const absl::Status& status) {
  const std::lock_guard lock(error_mutex_);
  if (!sync_error_.ok()) return;
  if (status.ok()) {
    spdlog::info("The log can be written again");
  } else if (write_error_.ok()) {
    spdlog::error("Refusing writes until the log can be written: {}", MessageOf(status));
  }
  write_error_ = status;
  failing_ = !status.ok();
}

void LogSink::Add(const Change& change) {
  if (log_.active()) EncodeRecord({change, records_ > 0}, batch_);
  ++records_;
}

void LogSink::Commit() {
  last_sequence_ = log_.Append(batch_.view(), std::exchange(records_, 0));
  batch_.Clear();
  batch_.Trim(kKeptBufferBytes);
}

}  // namespace lapse
