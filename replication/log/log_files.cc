#include "replication/log/log_files.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"

namespace lapse {
namespace {

// A search reads the headers within this span, and the index takes 16 bytes for it.
constexpr uint64_t kIndexGapBytes = uint64_t{64} << 10;

absl::Status Trimmed() {
  return absl::OutOfRangeError(
      "the log no longer reaches back that far: consider a larger repl-backlog-size");
}

}  // namespace

LogFiles::Reader::Reader(LogFiles& files, Wakeup* wakeup) : files_(files), wakeup_(wakeup) {
  const MutexLock lock(files_.mutex_);
  files_.readers_.push_back(this);
  if (wakeup_ != nullptr) files_.wakeups_.push_back(wakeup_);
}

LogFiles::Reader::~Reader() {
  const MutexLock lock(files_.mutex_);
  std::erase(files_.readers_, this);
  std::erase(files_.wakeups_, wakeup_);
}

void LogFiles::Reader::NoteProgress(uint64_t byte, absl::Duration now) {
  next_byte_ = byte;
  moved_at_ms_ = absl::ToInt64Milliseconds(now);
}

void LogFiles::Reset(uint64_t sequence) {
  std::deque<Segment> closed_after_unlocking;
  const MutexLock lock(mutex_);
  closed_after_unlocking.swap(segments_);
  index_.clear();
  end_ = {end_.byte + 1, sequence};
}

void LogFiles::AddFile(std::shared_ptr<File> file, uint64_t offset) {
  const MutexLock lock(mutex_);
  segments_.push_back({std::move(file), offset, end_});
  index_.push_back(end_);
}

void LogFiles::Extend(LogPlace new_end) {
  const MutexLock lock(mutex_);
  end_ = new_end;
  if (end_.byte - index_.back().byte >= kIndexGapBytes) index_.push_back(end_);
}

void LogFiles::Trim(Keep keep) {
  std::vector<Segment> closed_after_unlocking;
  const MutexLock lock(mutex_);
  for (const Reader* reader : readers_) {
    if (absl::Milliseconds(reader->moved_at_ms_.load()) < keep.moved_since) continue;
    keep.from_byte = std::min(keep.from_byte, reader->byte_.load());
    if (keep.unread) keep.from_byte = std::min(keep.from_byte, reader->next_byte_.load());
  }
  while (segments_.size() > 1) {
    const uint64_t new_start = segments_[1].start.byte;
    if (end_.byte - new_start < keep.bytes || new_start > keep.from_byte) break;
    closed_after_unlocking.push_back(DropFirst());
  }
}

void LogFiles::DropAllButLast() {
  std::vector<Segment> closed_after_unlocking;
  const MutexLock lock(mutex_);
  while (segments_.size() > 1) closed_after_unlocking.push_back(DropFirst());
}

LogFiles::Segment LogFiles::DropFirst() {
  Segment first = std::move(segments_.front());
  segments_.pop_front();
  while (index_.front().byte < segments_.front().start.byte) index_.pop_front();
  return first;
}

size_t LogFiles::count() const {
  const MutexLock lock(mutex_);
  return segments_.size();
}

LogFiles::Tail LogFiles::tail() const {
  const MutexLock lock(mutex_);
  if (segments_.empty()) return {};
  const Segment& last = segments_.back();
  return {last.file, last.offset + end_.byte - last.start.byte};
}

LogPlace LogFiles::start() const {
  const MutexLock lock(mutex_);
  return segments_.empty() ? end_ : segments_.front().start;
}

LogPlace LogFiles::end() const {
  const MutexLock lock(mutex_);
  return end_;
}

uint64_t LogFiles::FileStartOf(uint64_t byte) const {
  const MutexLock lock(mutex_);
  uint64_t start = segments_.empty() ? end_.byte : segments_.front().start.byte;
  for (const Segment& segment : segments_) {
    if (segment.start.byte <= byte) start = segment.start.byte;
  }
  return start;
}

absl::Status LogFiles::Read(uint64_t byte, std::span<char> bytes) const {
  while (!bytes.empty()) {
    MutexLock lock(mutex_);
    const auto next =
        std::partition_point(segments_.begin(), segments_.end(),
                             [&](const Segment& segment) { return segment.start.byte <= byte; });
    if (next == segments_.begin()) return Trimmed();
    const Segment segment = *std::prev(next);
    const uint64_t segment_end = next == segments_.end() ? end_.byte : next->start.byte;
    lock.unlock();
    // A full sync may have replaced the log since the caller looked.
    if (byte >= segment_end) return Trimmed();
    const size_t count = std::min<uint64_t>(bytes.size(), segment_end - byte);
    LAPSE_RETURN_IF_ERROR(
        segment.file->ReadAt(segment.offset + byte - segment.start.byte, bytes.first(count)));
    byte += count;
    bytes = bytes.subspan(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<LogFiles::Found> LogFiles::FindAfter(uint64_t sequence) const {
  MutexLock lock(mutex_);
  if (sequence > end_.sequence) {
    return absl::OutOfRangeError(absl::StrCat("the log ends at sequence ", end_.sequence));
  }
  const auto next = std::partition_point(
      index_.begin(), index_.end(), [&](LogPlace place) { return place.sequence <= sequence; });
  if (next == index_.begin()) return Trimmed();
  if (sequence == end_.sequence) return Found{end_, std::nullopt};
  LogPlace place = *std::prev(next);
  lock.unlock();
  while (true) {
    std::array<char, sizeof(FrameHeader)> bytes{};
    LAPSE_RETURN_IF_ERROR(Read(place.byte, bytes));
    const std::optional<FrameHeader> header = ReadFrameHeader({bytes.data(), bytes.size()});
    if (!header) {
      return absl::DataLossError(
          absl::StrCat("the log is damaged after sequence ", place.sequence));
    }
    if (header->end_sequence() > sequence) return Found{place, header};
    place = {place.byte + header->frame_bytes(), header->end_sequence()};
  }
}

void LogFiles::WakeReaders() const {
  const MutexLock lock(mutex_);
  for (Wakeup* wakeup : wakeups_) wakeup->Notify();
}

}  // namespace lapse
