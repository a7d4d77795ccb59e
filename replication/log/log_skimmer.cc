#include "replication/log/log_skimmer.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "lapse/v1/log.pb.h"
#include "replication/format/frame.h"

namespace lapse {
namespace {

// Nearly every frame fits, and is then read only once.
constexpr size_t kWindowBytes = size_t{128} << 10;
constexpr size_t kMaxNumberBytes = 10;
constexpr int kWireTypeBits = 3;

}  // namespace

absl::StatusOr<const LogSkimmer::Outline*> LogSkimmer::Peek() {
  if (peeked_) return &next_;
  LAPSE_RETURN_IF_ERROR(placed_ ? absl::OkStatus() : Seek());
  LAPSE_RETURN_IF_ERROR(ReadRecord());
  peeked_ = true;
  return &next_;
}

void LogSkimmer::Take() {
  peeked_ = false;
  ++sequence_;
}

absl::Status LogSkimmer::Seek() {
  LAPSE_ASSIGN_OR_RETURN(const LogFiles::Found found, files_.FindAfter(sequence_));
  byte_ = frame_end_byte_ = found.place.byte;
  for (uint64_t passed = found.place.sequence; passed < sequence_; ++passed) {
    LAPSE_RETURN_IF_ERROR(ReadRecord());
  }
  placed_ = true;
  return absl::OkStatus();
}

absl::Status LogSkimmer::EnterFrame() {
  LAPSE_ASSIGN_OR_RETURN(const std::string_view bytes, BytesAt(byte_, sizeof(FrameHeader)));
  const std::optional<FrameHeader> header = ReadFrameHeader(bytes);
  if (!header) return Damaged();
  frame_end_byte_ = byte_ + header->frame_bytes();
  byte_ += sizeof(FrameHeader);
  next_.logged_at_unix_ms = static_cast<int64_t>(header->detail);
  uint32_t crc = 0;
  for (uint64_t byte = byte_; byte < frame_end_byte_; byte += kWindowBytes) {
    LAPSE_ASSIGN_OR_RETURN(const std::string_view piece,
                           BytesAt(byte, std::min(kWindowBytes, frame_end_byte_ - byte)));
    crc = Crc32c(piece, crc);
  }
  return crc == header->payload_crc ? absl::OkStatus() : Damaged();
}

absl::Status LogSkimmer::ReadRecord() {
  LAPSE_RETURN_IF_ERROR(byte_ == frame_end_byte_ ? EnterFrame() : absl::OkStatus());
  LAPSE_RETURN_IF_ERROR(ReadNumber().status());  // A Batch has only the one field.
  LAPSE_ASSIGN_OR_RETURN(const uint64_t record_bytes, ReadNumber());
  const uint64_t end_byte = byte_ + record_bytes;
  next_.key.clear();
  next_ = {.key = std::move(next_.key), .logged_at_unix_ms = next_.logged_at_unix_ms};
  while (byte_ < end_byte) {
    LAPSE_ASSIGN_OR_RETURN(const uint64_t tag, ReadNumber());
    LAPSE_ASSIGN_OR_RETURN(const uint64_t number, ReadNumber());
    const uint64_t field = tag >> kWireTypeBits;
    if (field == v1::Record::kKeyFieldNumber) {
      LAPSE_ASSIGN_OR_RETURN(next_.key, BytesAt(byte_, std::min(number, kMaxKeyBytes)));
      next_.key_truncated = number > kMaxKeyBytes;
    }
    if (field == v1::Record::kKeyFieldNumber || field == v1::Record::kValueFieldNumber) {
      byte_ += number;
    }
    if (field == v1::Record::kEffectFieldNumber) next_.effect = static_cast<Effect>(number);
    if (field == v1::Record::kDatabaseFieldNumber) next_.database = number;
    if (field == v1::Record::kOffsetFieldNumber) next_.offset = number;
    if (field == v1::Record::kDeadlineMsFieldNumber) {
      next_.deadline_ms = static_cast<int64_t>(number);
    }
    if (field == v1::Record::kReasonFieldNumber) next_.reason = static_cast<DeleteReason>(number);
    if (field == v1::Record::kJoinsPreviousFieldNumber) next_.joins_previous = number != 0;
  }
  const bool whole = byte_ == end_byte && byte_ <= frame_end_byte_;
  return whole && IsEffect(static_cast<uint64_t>(next_.effect)) ? absl::OkStatus() : Damaged();
}

absl::StatusOr<std::string_view> LogSkimmer::BytesAt(uint64_t byte, size_t count) {
  if (byte < window_byte_ || byte + count > window_byte_ + window_.size()) {
    const uint64_t end_byte = files_.end().byte;
    if (byte >= end_byte) return Damaged();
    window_.resize(std::min(kWindowBytes, end_byte - byte));
    window_byte_ = byte;
    LAPSE_RETURN_IF_ERROR(files_.Read(byte, window_));
  }
  return std::string_view(window_).substr(byte - window_byte_, count);
}

absl::StatusOr<uint64_t> LogSkimmer::ReadNumber() {
  if (byte_ >= frame_end_byte_) return Damaged();
  LAPSE_ASSIGN_OR_RETURN(const std::string_view bytes,
                         BytesAt(byte_, std::min(kMaxNumberBytes, frame_end_byte_ - byte_)));
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  uint64_t number = 0;
  if (!input.ReadVarint64(&number)) return Damaged();
  byte_ += input.CurrentPosition();
  return number;
}

absl::Status LogSkimmer::Damaged() const {
  return absl::InternalError(absl::StrCat("the log is damaged after sequence ", sequence_));
}

}  // namespace lapse
