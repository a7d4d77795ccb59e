#include "replication/format/record.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/text.h"
#include "lapse/v1/log.pb.h"
#include "storage/values/packed.h"

namespace lapse {
namespace {

using google::protobuf::io::CodedOutputStream;

static_assert(kEffects.size() == v1::Effect_MAX,
              "each effect of log.proto needs a row in kEffects");

// A field's number and wire type, which fit one byte.
constexpr uint8_t NumberTag(int field) { return field << 3; }
constexpr uint8_t BytesTag(int field) { return field << 3 | 2; }

constexpr uint8_t kRecordTag = BytesTag(1);
constexpr uint8_t kEffectTag = NumberTag(1);
constexpr uint8_t kDatabaseTag = NumberTag(2);
constexpr uint8_t kKeyTag = BytesTag(3);
constexpr uint8_t kValueTag = BytesTag(4);
constexpr uint8_t kDeadlineTag = NumberTag(5);
constexpr uint8_t kOffsetTag = NumberTag(6);
constexpr uint8_t kReasonTag = NumberTag(7);
constexpr uint8_t kJoinsTag = NumberTag(8);
constexpr uint8_t kTypeTag = NumberTag(9);
constexpr uint8_t kCountTag = NumberTag(10);

// Beyond any string, so that a damaged record cannot ask for absurd memory.
constexpr uint64_t kMaxPatchEnd = uint64_t{1} << 30;

size_t FieldSize(uint64_t number) {
  return number == 0 ? 0 : 1 + CodedOutputStream::VarintSize64(number);
}
size_t FieldSize(std::string_view bytes) { return FieldSize(bytes.size()) + bytes.size(); }

[[gnu::always_inline]] inline uint8_t* PutField(uint8_t* out, uint8_t tag, uint64_t number) {
  if (number == 0) return out;
  *out = tag;
  return CodedOutputStream::WriteVarint64ToArray(number, out + 1);
}
[[gnu::always_inline]] inline uint8_t* PutField(uint8_t* out, uint8_t tag, std::string_view bytes) {
  if (bytes.empty()) return out;
  out = PutField(out, tag, bytes.size());
  std::memcpy(out, bytes.data(), bytes.size());
  return out + bytes.size();
}

struct Field {
  uint8_t tag = 0;
  uint64_t number = 0;
  std::string_view bytes;
};

// Requires: `input` is not empty.
[[gnu::always_inline]] inline bool TakeField(std::string_view& input, Field& field) {
  field.tag = input[0];
  if (input.size() < 2) return false;
  field.number = static_cast<uint8_t>(input[1]);
  size_t used = 2;
  if (field.number >= 0x80) {
    field.number &= 0x7f;
    for (int shift = 7;; shift += 7) {
      if (used == input.size() || shift > 63) return false;
      const uint8_t byte = input[used++];
      field.number |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
  }
  input.remove_prefix(used);
  if (field.tag != BytesTag(field.tag >> 3)) return true;
  if (field.number > input.size()) return false;
  field.bytes = input.substr(0, field.number);
  input.remove_prefix(field.number);
  return true;
}

// An unknown field is an error, since to skip it would apply half an effect.
bool DecodeRecord(std::string_view input, Record& record) {
  Change& change = record.change;
  for (Field field; !input.empty();) {
    if (!TakeField(input, field)) return false;
    switch (field.tag) {
      case kEffectTag:
        if (field.number > kEffects.size()) return false;
        change.effect = static_cast<Effect>(field.number);
        break;
      case kDatabaseTag:
        if (field.number > UINT32_MAX) return false;
        change.database = field.number;
        break;
      case kKeyTag:
        change.key = field.bytes;
        break;
      case kValueTag:
        change.value = field.bytes;
        break;
      case kDeadlineTag:
        change.deadline_ms = static_cast<int64_t>(field.number);
        break;
      case kOffsetTag:
        change.offset = field.number;
        break;
      case kReasonTag:
        if (field.number > static_cast<uint8_t>(DeleteReason::kEvicted)) return false;
        change.reason = static_cast<DeleteReason>(field.number);
        break;
      case kJoinsTag:
        record.joins_previous = field.number != 0;
        break;
      case kTypeTag:
        if (field.number > static_cast<uint8_t>(ValueType::kStream)) return false;
        change.type = static_cast<ValueType>(field.number);
        break;
      case kCountTag:
        change.count = field.number;
        break;
      default:
        return false;
    }
  }
  if (change.effect == Effect{} || change.deadline_ms < 0) return false;
  return change.offset <= kMaxPatchEnd || RowOf(change.effect).offset != EffectRow::kByte;
}

const char* NameOf(DeleteReason reason) {
  constexpr std::array kNames{"client", "client", "expired", "evicted"};
  return kNames.at(static_cast<size_t>(reason));
}

// The first few, as a person would type them.
std::string DescribeMembers(const Change& change) {
  constexpr size_t kMembersShown = 8;
  const ValueType type = change.packed_as();
  if (!IsWellFormed(type, change.value)) return " malformed members " + Quoted(change.value);
  std::string text;
  PackedReader reader(change.value);
  for (size_t shown = 0; shown < kMembersShown && !reader.done(); ++shown) {
    const Member member = reader.Next(type);
    absl::StrAppend(&text, " ", Quoted(member.name));
    if (type == ValueType::kHash || type == ValueType::kStream) {
      absl::StrAppend(&text, "=", Quoted(member.value));
    }
    if (type == ValueType::kSortedSet) absl::StrAppend(&text, "=", FormatDouble(member.score()));
  }
  if (!reader.done()) {
    absl::StrAppend(&text, " ... (", CountMembers(type, change.value), " in all)");
  }
  return text;
}

}  // namespace

void EncodeRecord(const Record& record, ByteBuffer& batch) {
  const Change& change = record.change;
  const auto effect = static_cast<uint64_t>(change.effect);
  const auto deadline = static_cast<uint64_t>(change.deadline_ms);
  const auto reason = static_cast<uint64_t>(change.reason);
  const auto joins = static_cast<uint64_t>(record.joins_previous);
  const auto type = static_cast<uint64_t>(change.type);
  const size_t size = FieldSize(effect) + FieldSize(change.database) + FieldSize(change.key) +
                      FieldSize(change.value) + FieldSize(deadline) + FieldSize(change.offset) +
                      FieldSize(reason) + FieldSize(joins) + FieldSize(type) +
                      FieldSize(change.count);
  const size_t total = FieldSize(size) + size;
  auto* out = reinterpret_cast<uint8_t*>(batch.Room(total));
  out = PutField(out, kRecordTag, size);
  out = PutField(out, kEffectTag, effect);
  out = PutField(out, kDatabaseTag, change.database);
  out = PutField(out, kKeyTag, change.key);
  out = PutField(out, kValueTag, change.value);
  out = PutField(out, kDeadlineTag, deadline);
  out = PutField(out, kOffsetTag, change.offset);
  out = PutField(out, kReasonTag, reason);
  out = PutField(out, kJoinsTag, joins);
  out = PutField(out, kTypeTag, type);
  PutField(out, kCountTag, change.count);
  batch.Commit(total);
}

absl::Status DecodeBatch(std::string_view batch, std::vector<Record>& records) {
  records.clear();
  for (Field field; !batch.empty();) {
    if (!TakeField(batch, field) || field.tag != kRecordTag ||
        !DecodeRecord(field.bytes, records.emplace_back())) {
      return absl::DataLossError("a record is malformed, or from a newer version of Lapse");
    }
  }
  return absl::OkStatus();
}

std::string FormatUnixMillis(int64_t unix_ms) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromUnixMillis(unix_ms),
                          absl::UTCTimeZone());
}

std::string Describe(const Change& change) {
  constexpr size_t kKeyBytesShown = 256;
  const EffectRow& row = RowOf(change.effect);
  const bool whole_collection = row.value == EffectRow::kWhole && change.type != ValueType::kString;
  const bool has_members = whole_collection || row.value >= EffectRow::kMembers;
  const bool has_deadline = change.deadline_ms != kNoDeadline;
  std::string text = whole_collection ? "PUT" : row.name;
  if (row.target == EffectRow::kKeyDeadline && !has_deadline) text = "PERSIST";
  if (row.target != EffectRow::kAllDatabases) absl::StrAppend(&text, " db=", change.database);
  if (row.target == EffectRow::kTwoDatabases) absl::StrAppend(&text, " db=", change.offset);
  if (change.has_key()) absl::StrAppend(&text, " ", Quoted(change.key, kKeyBytesShown));
  if (has_members) absl::StrAppend(&text, " type=", TypeName(change.type));
  if (row.offset == EffectRow::kIndex) {
    absl::StrAppend(&text, " index=", change.offset, " count=", change.count);
  }
  if (change.has_source()) {
    absl::StrAppend(&text, " from db=", change.offset, " ",
                    Quoted(change.source_key(), kKeyBytesShown));
  } else if (row.value != EffectRow::kNoValue) {
    text += has_members ? DescribeMembers(change) : " " + Quoted(change.value);
  }
  if (row.offset == EffectRow::kByte) absl::StrAppend(&text, " offset=", change.offset);
  if (row.target == EffectRow::kKeyExistence) {
    absl::StrAppend(&text, " reason=", NameOf(change.reason));
  }
  if (has_deadline) absl::StrAppend(&text, " deadline=", FormatUnixMillis(change.deadline_ms));
  return text;
}

}  // namespace lapse
