#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "common/brief_mutex.h"
#include "common/byte_buffer.h"
#include "common/clock.h"
#include "replication/format/frame.h"

namespace lapse {

// Numbers records, and holds them until they are written. Threads add to different buffers, so that
// of all that a write changes here only the last sequence passes between cores.
class LogQueue {
 public:
  // More threads share them. Each one in use is a lock for every flush to take.
  static constexpr size_t kAppendBuffers = 8;
  // The most that a buffer keeps of the memory which a burst needed.
  static constexpr size_t kKeptBufferBytes = size_t{1} << 20;

  explicit LogQueue(const Clock& clock) : clock_(clock) {}

  // Any thread may call these.

  uint64_t last_sequence() const { return last_sequence_.load(std::memory_order_acquire); }
  // Numbers records without keeping them, and returns the sequence of the last.
  uint64_t Count(uint32_t records) {
    return last_sequence_.fetch_add(records, std::memory_order_acq_rel) + records;
  }
  // The same for a group of encoded records, which it keeps. Sets `waited` if the buffer was held.
  // `group` begins with room for a frame's header, so that a large one need not be copied. It is
  // left empty.
  uint64_t Add(size_t buffer_number, ByteBuffer& group, uint32_t records, bool& waited);
  // Requires: it begins at last_sequence(), and no group is queued.
  void AddFrame(const Frame& frame);

  // One thread at a time may call these.

  size_t AssignBuffer();
  // Appends all that is queued to `frames`, in order and sealed. Returns the last sequence.
  uint64_t MoveTo(ByteBuffer& frames);
  // Drops all that is queued, and goes on after `sequence`.
  void Reset(uint64_t sequence);
  // As of the last MoveTo().
  size_t buffer_bytes() const { return buffer_bytes_; }

 private:
  // It begins a new frame wherever another buffer has taken the sequences in between.
  struct alignas(64) AppendBuffer {
    void EndOpenFrame() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
      if (!frames.empty()) EndFrame(open, open_offset, frames);
    }

    BriefMutex mutex;
    ByteBuffer frames ABSL_GUARDED_BY(mutex);  // Without their checksums.
    // Of the last of them. It is copied there when the frame ends.
    FrameHeader open ABSL_GUARDED_BY(mutex);
    size_t open_offset ABSL_GUARDED_BY(mutex) = 0;
    // Of the last frame for which the clock was read.
    size_t timed_offset ABSL_GUARDED_BY(mutex) = 0;
  };

  std::span<AppendBuffer> BuffersInUse();
  // Requires: the records of taken_ follow `sequence` without a gap.
  void MergeTaken(uint64_t sequence, ByteBuffer& frames);

  const Clock& clock_;
  alignas(64) std::atomic<uint64_t> last_sequence_ = 0;
  std::array<AppendBuffer, kAppendBuffers> buffers_;

  ByteBuffer received_ ABSL_GUARDED_BY(buffers_.front().mutex);
  // Any record after it is in a buffer.
  uint64_t framed_sequence_ ABSL_GUARDED_BY(buffers_.front().mutex) = 0;

  size_t assigned_ = 0;
  std::array<ByteBuffer, kAppendBuffers> taken_;
  size_t buffer_bytes_ = 0;
};

}  // namespace lapse
