#include "node/scripts/recorded_reply.h"

namespace lapse::scripts {

void RecordedReply::Begin(bool resp3, size_t room_bytes) {
  if (parts_.capacity() * sizeof(Part) > kKeptBytes) parts_ = std::vector<Part>();
  parts_.clear();
  bytes_.Clear();
  bytes_.Trim(kKeptBytes);
  resp3_ = resp3;
  room_bytes_ = room_bytes;
  memory_bytes_ = 0;
}

bool RecordedReply::Add(Kind kind, int64_t number, size_t text_bytes) {
  memory_bytes_ += sizeof(Part) + text_bytes;
  if (overflowed()) return false;
  parts_.push_back({kind, number});
  return true;
}

void RecordedReply::AddString(Kind kind, std::string_view text) {
  if (Add(kind, static_cast<int64_t>(text.size()), text.size())) bytes_.Append(text);
}

void RecordedReply::Verbatim(std::string_view text) {
  AddString(resp3_ ? Kind::kVerbatim : Kind::kBulk, text);
}

void RecordedReply::BigNumber(std::string_view digits) {
  AddString(resp3_ ? Kind::kBigNumber : Kind::kBulk, digits);
}

void RecordedReply::Double(double number) {
  if (!resp3_) return Reply::Double(number);
  Add(Kind::kDouble, std::bit_cast<int64_t>(number));
}

void RecordedReply::Truth(bool value) {
  Add(resp3_ ? Kind::kTruth : Kind::kInteger, value ? 1 : 0);
}

void RecordedReply::Map(size_t pairs) {
  if (!resp3_) return Array(2 * pairs);
  Add(Kind::kMap, static_cast<int64_t>(pairs));
}

void RecordedReply::Set(size_t items) {
  Add(resp3_ ? Kind::kSet : Kind::kArray, static_cast<int64_t>(items));
}

void RecordedReply::Replay(Reply& reply, bool ascii_lines) const {
  Reader reader(*this);
  for (size_t i = 0; i < parts_.size(); ++i) {
    switch (const Part part = reader.Next(); part.kind) {
      case Kind::kStatus:
        ascii_lines ? reply.Status(Printable(reader.text())) : reply.Status(reader.text());
        break;
      case Kind::kError:
        reply.Error(reader.text());
        break;
      case Kind::kBulk:
        reply.Bulk(reader.text());
        break;
      case Kind::kVerbatim:
        reply.Verbatim(reader.text());
        break;
      case Kind::kBigNumber:
        reply.BigNumber(reader.text());
        break;
      case Kind::kInteger:
        reply.Integer(part.number);
        break;
      case Kind::kDouble:
        reply.Double(part.real());
        break;
      case Kind::kTruth:
        reply.Truth(part.number != 0);
        break;
      case Kind::kNil:
        reply.Nil();
        break;
      case Kind::kArray:
        reply.Array(part.number);
        break;
      case Kind::kMap:
        reply.Map(part.number);
        break;
      case Kind::kSet:
        reply.Set(part.number);
        break;
    }
  }
}

}  // namespace lapse::scripts
