#include "node/exec/recorded_reply.h"

#include <cstring>

namespace lapse {
namespace {

void PlayOne(const RecordedReply::Part& part, Reply& reply) {
  using enum RecordedReply::Kind;
  switch (part.kind) {
    case kStatus:
      return reply.Status(part.text);
    case kError:
      return reply.Error(part.text);
    case kBulk:
      return reply.Bulk(part.text);
    case kVerbatim:
      return reply.Verbatim(part.text);
    case kBigNumber:
      return reply.BigNumber(part.text);
    case kInteger:
      return reply.Integer(part.number);
    case kDouble:
      return reply.Double(part.real());
    case kTruth:
      return reply.Truth(part.number != 0);
    case kNil:
      return reply.Nil();
    case kNilArray:
      return reply.NilArray();
    case kArray:
      return reply.Array(part.number);
    case kMap:
      return reply.Map(part.number);
    case kSet:
      return reply.Set(part.number);
    case kPush:
      return reply.Push(part.number);
  }
}

}  // namespace

RecordedReply::Part RecordedReply::Reader::Next() {
  Head head;
  std::memcpy(&head, rest_.data(), sizeof head);
  const std::string_view text =
      rest_.substr(sizeof head, head.kind < Kind::kInteger ? head.number : 0);
  rest_.remove_prefix(sizeof head + text.size());
  return {head.kind, static_cast<int64_t>(head.number), text};
}

void RecordedReply::Restart(bool resp3, size_t room_bytes) {
  Truncate(0);
  bytes_.Trim(kKeptBytes);
  resp3_ = resp3;
  room_bytes_ = room_bytes;
}

void RecordedReply::Add(Kind kind, uint64_t number, std::string_view text) {
  const Head head{kind, number};
  size_ += sizeof head + text.size();
  if (overflowed()) return;
  bytes_.Append({reinterpret_cast<const char*>(&head), sizeof head});
  bytes_.Append(text);
}

void RecordedReply::JoinedBulk(std::span<const std::string_view> pieces, size_t bytes) {
  Add(Kind::kBulk, bytes);
  size_ += bytes;
  if (overflowed()) return;
  bytes_.Room(bytes);
  for (const std::string_view piece : pieces) bytes_.Append(piece);
}

void RecordedReply::SetItemCount(size_t offset, size_t count) {
  const uint64_t number = count;
  std::memcpy(bytes_.data() + offset + offsetof(Head, number), &number, sizeof number);
}

void RecordedReply::Truncate(size_t offset) {
  bytes_.Truncate(offset);
  size_ = offset;
}

void RecordedReply::Play(size_t begin, size_t end, Reply& reply) const {
  Reader reader(*this);
  reader.rest_ = reader.rest_.substr(begin, end - begin);
  while (!reader.rest_.empty()) PlayOne(reader.Next(), reply);
}

}  // namespace lapse
