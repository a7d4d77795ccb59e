#include "replication/log/log_queue.h"

#include <algorithm>
#include <utility>

#include "common/check.h"
#include "common/mutex.h"
#include "storage/table/prefetch.h"

namespace lapse {
namespace {

// A reader holds a whole frame in memory. A group is never split, and so may make it longer.
constexpr size_t kFrameBytes = size_t{64} << 10;

void Discard(ByteBuffer& buffer) {
  buffer.Clear();
  buffer.Trim(LogQueue::kKeptBufferBytes);
}

void MoveBytes(ByteBuffer& from, ByteBuffer& to) {
  if (from.empty()) return;
  if (to.empty()) return to.swap(from);
  to.Append(from.view());
  Discard(from);
}

}  // namespace

// The analysis cannot follow a lock that is adopted.
uint64_t LogQueue::Add(size_t buffer_number, ByteBuffer& group, uint32_t records,
                       bool& waited) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  AppendBuffer& buffer = buffers_[buffer_number];
  if (!buffer.mutex.try_lock()) [[unlikely]] {
    waited = true;
    buffer.mutex.lock();
  }
  const std::lock_guard lock(buffer.mutex, std::adopt_lock);
  const bool takes_memory = group.size() >= kFrameBytes && buffer.frames.empty();
  // If memory is to run out, it must be before the records have their numbers.
  buffer.frames.Room(takes_memory ? sizeof(FrameHeader) : group.size());
  const uint64_t sequence = Count(records) - records;
  const bool fresh =
      !buffer.frames.empty() && buffer.frames.size() - buffer.timed_offset < kFrameBytes;
  if (!fresh || sequence != buffer.open.end_sequence()) {
    buffer.EndOpenFrame();
    // When threads take turns each group begins a frame, which is too often to read the clock.
    const uint64_t unix_ms = fresh ? buffer.open.detail : clock_.UnixMillis();
    buffer.open = {.kind = FrameKind::kLog, .sequence = sequence, .detail = unix_ms};
    buffer.open_offset = BeginFrame(buffer.frames);
    if (!fresh) buffer.timed_offset = buffer.open_offset;
  }
  if (takes_memory) [[unlikely]] {
    buffer.frames.swap(group);
  } else {
    buffer.frames.Append(group.view().substr(sizeof(FrameHeader)));
  }
  Discard(group);
  buffer.open.records += records;
  // The room ahead is in the cache of whichever core flushed it last.
  const uintptr_t end = reinterpret_cast<uintptr_t>(buffer.frames.data()) + buffer.frames.size();
  for (const size_t ahead : {192, 256}) PrefetchLineToWrite(reinterpret_cast<void*>(end + ahead));
  return sequence + records;
}

void LogQueue::AddFrame(const Frame& frame) {
  const MutexLock lock(buffers_.front().mutex);
  LAPSE_CHECK(frame.header.sequence == last_sequence() && framed_sequence_ == last_sequence());
  LAPSE_CHECK(frame.bytes.size() == frame.header.frame_bytes());
  received_.Append(frame.bytes);
  framed_sequence_ = Count(frame.header.records);
}

size_t LogQueue::AssignBuffer() { return assigned_++ % kAppendBuffers; }

std::span<LogQueue::AppendBuffer> LogQueue::BuffersInUse() {
  return std::span(buffers_).first(std::clamp<size_t>(assigned_, 1, kAppendBuffers));
}

// The analysis cannot follow locks that are taken in a loop.
uint64_t LogQueue::MoveTo(ByteBuffer& frames) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const std::span<AppendBuffer> buffers = BuffersInUse();
  for (AppendBuffer& buffer : buffers) buffer.mutex.lock();
  const uint64_t last = last_sequence();
  const uint64_t first = std::exchange(framed_sequence_, last);
  MoveBytes(received_, frames);
  buffer_bytes_ = received_.capacity();
  for (size_t i = 0; i < buffers.size(); ++i) {
    AppendBuffer& buffer = buffers[i];
    buffer.EndOpenFrame();
    MoveBytes(buffer.frames, taken_[i]);
    buffer_bytes_ += buffer.frames.capacity();
    buffer.mutex.unlock();
  }

  const size_t unsealed_offset = frames.size();
  MergeTaken(first, frames);
  SealFrames(unsealed_offset, frames);
  for (ByteBuffer& taken : taken_) {
    taken.Trim(kKeptBufferBytes);
    buffer_bytes_ += taken.capacity();
  }
  return last;
}

void LogQueue::MergeTaken(uint64_t sequence, ByteBuffer& frames) {
  const auto has_frames = [](const ByteBuffer& taken) { return !taken.empty(); };
  const auto comes_next = [&](const ByteBuffer& taken) {
    return !taken.empty() && UncheckedFrameHeader(taken.view()).sequence == sequence;
  };
  if (std::ranges::count_if(taken_, has_frames) <= 1) {
    for (ByteBuffer& taken : taken_) MoveBytes(taken, frames);
    return;
  }
  // Growing step by step could hold a large group three times.
  size_t bytes = 0;
  for (const ByteBuffer& taken : taken_) bytes += taken.size();
  frames.Room(bytes);
  uint64_t latest_unix_ms = 0;
  auto* next = std::ranges::find_if(taken_, comes_next);
  while (next != taken_.end()) {
    FrameHeader merged = UncheckedFrameHeader(next->view());
    merged.detail = std::max(merged.detail, latest_unix_ms);
    const size_t offset = BeginFrame(frames);
    do {
      const FrameHeader part = UncheckedFrameHeader(next->view());
      frames.Append(next->view().substr(sizeof part, part.payload_bytes));
      next->Consume(part.frame_bytes());
      sequence = part.end_sequence();
      latest_unix_ms = std::max(latest_unix_ms, part.detail);
      next = std::ranges::find_if(taken_, comes_next);
    } while (next != taken_.end() &&
             frames.size() - offset + UncheckedFrameHeader(next->view()).payload_bytes <=
                 kFrameBytes);
    merged.records = sequence - merged.sequence;
    EndFrame(merged, offset, frames);
  }
  LAPSE_CHECK(std::ranges::none_of(taken_, has_frames));
}

// The analysis cannot follow locks that are taken in a loop.
void LogQueue::Reset(uint64_t sequence) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const std::span<AppendBuffer> buffers = BuffersInUse();
  for (AppendBuffer& buffer : buffers) buffer.mutex.lock();
  Discard(received_);
  last_sequence_ = framed_sequence_ = sequence;
  for (AppendBuffer& buffer : buffers) {
    Discard(buffer.frames);
    buffer.mutex.unlock();
  }
}

}  // namespace lapse
