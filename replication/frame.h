#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/byte_buffer.h"

// The checksummed unit of files and of the replication stream. See docs/log.md.
namespace lapse {

// Of files, frames and records together.
inline constexpr uint32_t kFormatVersion = 1;

// Each is four letters in a file.
enum class FrameKind : uint32_t {
  kLog = 0x5f474f4c,        // LOG_: whole groups of records.
  kChunkPart = 0x54524150,  // PART: some of a snapshot's chunk.
  kChunkEnd = 0x4b4e4843,   // CHNK: the rest of it.
  kManifest = 0x494e414d,   // MANI
};

// Stored as it lies in memory.
struct FrameHeader {
  FrameKind kind{};
  uint32_t records = 0;
  uint64_t payload_bytes = 0;
  // The sequence before a log frame's first record, or the one at which a chunk was copied.
  uint64_t sequence = 0;
  // The Unix milliseconds at which a log frame was begun, or a chunk's last hash.
  uint64_t detail = 0;
  uint32_t payload_crc = 0;
  uint32_t header_crc = 0;

  uint64_t frame_bytes() const { return sizeof(FrameHeader) + payload_bytes; }
  uint64_t end_sequence() const { return sequence + records; }
};
static_assert(sizeof(FrameHeader) == 40 && std::endian::native == std::endian::little);

// Borrows its bytes.
struct Frame {
  FrameHeader header;
  std::string_view bytes;

  std::string_view payload() const { return bytes.substr(sizeof(FrameHeader)); }
};

// Leaves room for a header at the end of `out`, and returns its offset.
size_t BeginFrame(ByteBuffer& out);
// Makes a frame of all that follows `offset`. It still lacks its checksums.
void EndFrame(FrameHeader header, size_t offset, ByteBuffer& out);
// Fills in the checksums of the frames from `offset` to the end.
void SealFrames(size_t offset, ByteBuffer& frames);

// Requires: `bytes` is at least as long as a header.
inline FrameHeader UncheckedFrameHeader(std::string_view bytes) {
  FrameHeader header;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}
// Empty if `bytes` does not begin with an intact header.
std::optional<FrameHeader> ReadFrameHeader(std::string_view bytes);

// Takes the first frame out of `input`, once all of it is there. Its bytes last
// until `input` next grows. A damaged frame is an error, and is not taken.
absl::StatusOr<std::optional<Frame>> TakeFrame(ByteBuffer& input);

}  // namespace lapse
