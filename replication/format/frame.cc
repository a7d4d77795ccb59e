#include "replication/format/frame.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace lapse {
namespace {

uint32_t HeaderCrc(const FrameHeader& header) {
  return Crc32c({reinterpret_cast<const char*>(&header), offsetof(FrameHeader, header_crc)});
}

}  // namespace

uint32_t Crc32c(std::string_view bytes, uint32_t before) {
  uint32_t crc = ~before;
  while (!bytes.empty()) {
    const size_t count = std::min<size_t>(bytes.size(), INT_MAX);
    // The library takes a pointer to non-const bytes, and only reads them.
    auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
    crc = crc32_iscsi(data, static_cast<int>(count), crc);
    bytes.remove_prefix(count);
  }
  return ~crc;
}

size_t BeginFrame(ByteBuffer& out) {
  const size_t offset = out.size();
  out.Room(sizeof(FrameHeader));
  out.Commit(sizeof(FrameHeader));
  return offset;
}

void EndFrame(FrameHeader header, size_t offset, ByteBuffer& out) {
  header.payload_bytes = out.size() - offset - sizeof header;
  std::memcpy(out.data() + offset, &header, sizeof header);
}

void SealFrames(size_t offset, ByteBuffer& frames) {
  for (FrameHeader header; offset < frames.size(); offset += header.frame_bytes()) {
    const std::string_view rest = frames.view().substr(offset);
    header = UncheckedFrameHeader(rest);
    header.payload_crc = Crc32c(rest.substr(sizeof header, header.payload_bytes));
    header.header_crc = HeaderCrc(header);
    std::memcpy(frames.data() + offset, &header, sizeof header);
  }
}

void StampSynced(uint64_t sequence, size_t offset, ByteBuffer& frames) {
  for (FrameHeader header; offset < frames.size(); offset += header.frame_bytes()) {
    header = UncheckedFrameHeader(frames.view().substr(offset));
    header.unsynced_records = std::min(header.sequence - sequence, FrameHeader::kTooManyUnsynced);
    header.header_crc = HeaderCrc(header);
    std::memcpy(frames.data() + offset, &header, sizeof header);
  }
}

std::string SyncMark(uint64_t synced_sequence, uint64_t end_sequence) {
  ByteBuffer mark;
  EndFrame({.kind = FrameKind::kSyncMark, .sequence = end_sequence}, BeginFrame(mark), mark);
  SealFrames(0, mark);
  StampSynced(synced_sequence, 0, mark);
  return std::string(mark.view());
}

std::optional<FrameHeader> ReadFrameHeader(std::string_view bytes) {
  if (bytes.size() < sizeof(FrameHeader)) return std::nullopt;
  const FrameHeader header = UncheckedFrameHeader(bytes);
  return header.header_crc == HeaderCrc(header) ? std::optional(header) : std::nullopt;
}

std::optional<FrameHeader> ReadLogHeader(std::string_view bytes) {
  if (bytes.size() < sizeof(FrameHeader)) return std::nullopt;
  const FrameKind kind = UncheckedFrameHeader(bytes).kind;
  if (kind != FrameKind::kLog && kind != FrameKind::kSyncMark) return std::nullopt;
  return ReadFrameHeader(bytes);
}

absl::StatusOr<std::optional<Frame>> TakeFrame(ByteBuffer& input) {
  if (input.size() < sizeof(FrameHeader)) return std::optional<Frame>();
  const std::optional<FrameHeader> header = ReadFrameHeader(input.view());
  if (!header) return absl::DataLossError("a frame's header fails its checksum");
  if (input.size() < header->frame_bytes()) return std::optional<Frame>();
  const Frame frame{*header, input.view().substr(0, header->frame_bytes())};
  if (Crc32c(frame.payload()) != header->payload_crc) {
    return absl::DataLossError("a frame's records fail their checksum");
  }
  input.Consume(frame.bytes.size());
  return std::optional(frame);
}

}  // namespace lapse
