#include "node/transactions/recorded_reply.h"

#include <cstring>

namespace lapse {

void RecordedReply::Add(Kind kind, uint64_t number) {
  char* head = bytes_.Room(kHeadBytes);
  *head = static_cast<char>(kind);
  std::memcpy(head + sizeof kind, &number, sizeof number);
  bytes_.Commit(kHeadBytes);
}

void RecordedReply::AddText(Kind kind, std::string_view text) {
  Add(kind, text.size());
  bytes_.Append(text);
}

void RecordedReply::Play(size_t begin, size_t end, Reply& reply) const {
  for (std::string_view rest = bytes_.view().substr(begin, end - begin); !rest.empty();) {
    const auto kind = static_cast<Kind>(rest[0]);
    uint64_t number = 0;
    std::memcpy(&number, &rest[sizeof kind], sizeof number);
    const std::string_view text = rest.substr(kHeadBytes, kind < Kind::kInteger ? number : 0);
    rest.remove_prefix(kHeadBytes + text.size());
    PlayOne(kind, number, text, reply);
  }
}

void RecordedReply::PlayOne(Kind kind, uint64_t number, std::string_view text, Reply& reply) {
  switch (kind) {
    case Kind::kStatus:
      return reply.Status(text);
    case Kind::kError:
      return reply.Error(text);
    case Kind::kBulk:
      return reply.Bulk(text);
    case Kind::kVerbatim:
      return reply.Verbatim(text);
    case Kind::kBigNumber:
      return reply.BigNumber(text);
    case Kind::kInteger:
      return reply.Integer(static_cast<int64_t>(number));
    case Kind::kDouble:
      return reply.Double(std::bit_cast<double>(number));
    case Kind::kTruth:
      return reply.Truth(number != 0);
    case Kind::kNil:
      return reply.Nil();
    case Kind::kNilArray:
      return reply.NilArray();
    case Kind::kArray:
      return reply.Array(number);
    case Kind::kMap:
      return reply.Map(number);
    case Kind::kSet:
      return reply.Set(number);
    case Kind::kPush:
      return reply.Push(number);
  }
}

}  // namespace lapse
