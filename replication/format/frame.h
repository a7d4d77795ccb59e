#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/byte_buffer.h"

// The checksummed unit of files and of the replication stream. See docs/log.md.
namespace lapse {

// Of files and frames. A frame of an earlier version is also one of this.
inline constexpr uint32_t kFormatVersion = 2;

// Each is four letters in a file.
enum class FrameKind : uint32_t {
  kLog = 0x5f474f4c,        // LOG_: whole groups of records.
  kChunkPart = 0x54524150,  // PART: some of a snapshot's chunk.
  kChunkEnd = 0x4b4e4843,   // CHNK: the rest of it.
  kManifest = 0x494e414d,   // MANI
  kSyncMark = 0x434e5953,   // SYNC: a header alone, which the log's next frame overwrites.
};

// Stored as it lies in memory.
struct FrameHeader {
  static constexpr uint64_t kTooManyUnsynced = (1 << 24) - 1;

  FrameKind kind{};
  uint32_t records = 0;
  uint64_t payload_bytes : 40 = 0;
  // In a log: how many of the records before this frame were not yet synced when it was written.
  uint64_t unsynced_records : 24 = 0;
  // The sequence before a log frame's first record, or the one at which a chunk was copied.
  uint64_t sequence = 0;
  // The Unix milliseconds at which a log frame was begun, or a chunk's last hash.
  uint64_t detail = 0;
  uint32_t payload_crc = 0;
  uint32_t header_crc = 0;

  uint64_t frame_bytes() const { return sizeof(FrameHeader) + payload_bytes; }
  uint64_t end_sequence() const { return sequence + records; }
  // The last record that this frame knows to be on the disk. 0 if it does not say.
  uint64_t synced_sequence() const {
    const uint64_t unsynced = unsynced_records;
    return unsynced == kTooManyUnsynced || unsynced > sequence ? 0 : sequence - unsynced;
  }
};
static_assert(sizeof(FrameHeader) == 40 && std::endian::native == std::endian::little);

// Borrows its bytes.
struct Frame {
  FrameHeader header;
  std::string_view bytes;

  std::string_view payload() const { return bytes.substr(sizeof(FrameHeader)); }
};

// `before` is the CRC32C of the bytes that precede these, if any do.
uint32_t Crc32c(std::string_view bytes, uint32_t before = 0);

// Leaves room for a header at the end of `out`, and returns its offset.
size_t BeginFrame(ByteBuffer& out);
// Makes a frame of all that follows `offset`. It still lacks its checksums.
void EndFrame(FrameHeader header, size_t offset, ByteBuffer& out);
// Fills in the checksums of the frames from `offset` to the end.
void SealFrames(size_t offset, ByteBuffer& frames);
// Makes the sealed frames from `offset` to the end say that the log is synced up to `sequence`.
// Requires: none begins before that.
void StampSynced(uint64_t sequence, size_t offset, ByteBuffer& frames);
// Says the same after a log's last record, `end_sequence`, where there is no frame to say it.
std::string SyncMark(uint64_t synced_sequence, uint64_t end_sequence);

// Requires: `bytes` is at least as long as a header.
inline FrameHeader UncheckedFrameHeader(std::string_view bytes) {
  FrameHeader header;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}
// Empty if `bytes` does not begin with an intact header.
std::optional<FrameHeader> ReadFrameHeader(std::string_view bytes);
// The same, for the kinds that a log file holds. It is quick enough to try at every byte.
std::optional<FrameHeader> ReadLogHeader(std::string_view bytes);

// Takes the first frame out of `input`, once all of it is there. Its bytes last
// until `input` next grows. A damaged frame is an error, and is not taken.
absl::StatusOr<std::optional<Frame>> TakeFrame(ByteBuffer& input);

}  // namespace lapse
