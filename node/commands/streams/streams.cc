#include "node/commands/streams/streams.h"

#include <array>
#include <charconv>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lapse {
namespace {

// A longer name is cut short in an error.
constexpr size_t kNameBytesShown = 128;

std::optional<uint64_t> ParseUnsigned(std::string_view text) {
  uint64_t number = 0;
  const bool ends_in_digit = !text.empty() && absl::ascii_isdigit(text.back());
  return ends_in_digit && absl::SimpleAtoi(ToAbsl(text), &number) ? std::optional(number)
                                                                  : std::nullopt;
}

std::optional<StreamId> ParseIdOrEnd(std::string_view text, uint64_t sequence) {
  if (text == "-") return StreamId();
  return text == "+" ? StreamId::Max() : ParseId(text, sequence);
}

absl::string_view ShortName(std::string_view name) {
  return ToAbsl(name.substr(0, kNameBytesShown));
}

}  // namespace

std::optional<StreamId> ParseId(std::string_view text, uint64_t sequence) {
  const size_t dash = text.find('-');
  const std::optional<uint64_t> ms = ParseUnsigned(text.substr(0, dash));
  const std::optional<uint64_t> second =
      dash == text.npos ? sequence : ParseUnsigned(text.substr(dash + 1));
  if (!ms || !second) return std::nullopt;
  return StreamId{*ms, *second};
}

std::optional<StreamId> IdAt(const Call& call, size_t index) {
  const std::optional<StreamId> id = ParseId(call.arguments[index]);
  return id ? id : call.Refuse(kBadId);
}

std::optional<StreamId> IdOrEndAt(const Call& call, size_t index, uint64_t sequence) {
  const std::optional<StreamId> id = ParseIdOrEnd(call.arguments[index], sequence);
  return id ? id : call.Refuse(kBadId);
}

std::optional<StreamId> RangeEndAt(const Call& call, size_t index, bool high) {
  const std::string_view text = call.arguments[index];
  const uint64_t sequence = high ? UINT64_MAX : 0;
  if (text.size() < 2 || text[0] != '(') return IdOrEndAt(call, index, sequence);
  const std::optional<StreamId> excluded = ParseId(text.substr(1), sequence);
  if (!excluded) return call.Refuse(kBadId);
  const std::optional<StreamId> id = high ? excluded->Previous() : excluded->Next();
  return id ? id
            : call.Refuse(
                  absl::StrCat("ERR invalid ", high ? "end" : "start", " ID for the interval"));
}

std::optional<std::vector<StreamId>> IdsFrom(const Call& call, size_t first) {
  std::vector<StreamId> ids;
  for (size_t i = first; i < call.arguments.size(); ++i) {
    const std::optional<StreamId> id = IdAt(call, i);
    if (!id) return std::nullopt;
    ids.push_back(*id);
  }
  return ids;
}

void ReplyId(Reply& reply, StreamId id) {
  constexpr size_t kDigits = 20;
  std::array<char, kIdBytes> text;
  char* end = std::to_chars(text.data(), text.data() + kDigits, id.ms).ptr;
  *end++ = '-';
  reply.Bulk({text.data(), std::to_chars(end, end + kDigits, id.sequence).ptr});
}

bool EntryList::Add(const Call& call, StreamId id, std::optional<std::string_view> fields) {
  const std::string_view bytes = fields.value_or("");
  if (fields_.size() + bytes.size() > fields_.capacity() &&
      !call.CheckWorkingMemory(fields_.size() + bytes.size())) {
    return false;
  }
  fields_ += bytes;
  items_ += 3 + 2 * StreamFields(bytes).pairs();
  call.Collect(entries_, {id, fields_.size()});
  return !call.stopped();
}

bool EntryList::AddRange(const Call& call, const StreamView& stream, StreamId low, StreamId high,
                         size_t most, bool downwards) {
  stream.WalkEntries(low, high, downwards, [&](StreamId id, std::string_view fields) {
    return Add(call, id, fields) && size() < most;
  });
  return !call.stopped();
}

void EntryList::WriteAll(Reply& reply) const {
  reply.Array(size());
  for (size_t index = 0; index < size(); ++index) Write(reply, index);
}

void EntryList::Write(Reply& reply, size_t index) const {
  const size_t begin = index == 0 ? 0 : entries_[index - 1].fields_end;
  const StreamFields fields(
      std::string_view(fields_).substr(begin, entries_[index].fields_end - begin));
  reply.Array(2);
  ReplyId(reply, id(index));
  if (fields.pairs() == 0) return reply.NilArray();
  reply.Array(2 * fields.pairs());
  fields.ForEach([&](const Member& field) {
    reply.Bulk(field.name);
    reply.Bulk(field.value);
  });
}

void ApplyEdit(const Call& call, Item& item, const StreamEdit& edit) {
  if (!edit.added().empty()) call.transaction->AddMembers(item, kStream, edit.added());
  if (!edit.removed().empty()) call.transaction->RemoveMembers(item, edit.removed());
}

void FailNoKeyOrGroup(const Call& call, std::string_view key, std::string_view group,
                      std::string_view ending) {
  call.Fail(absl::StrCat("NOGROUP No such key '", ShortName(key), "' or consumer group '",
                         ShortName(group), "'", ToAbsl(ending)));
}

void FailNoGroup(const Call& call, std::string_view key, std::string_view group) {
  call.Fail(absl::StrCat("NOGROUP No such consumer group '", ShortName(group), "' for key name '",
                         ShortName(key), "'"));
}

int64_t CountAddedThrough(const StreamHead& head, StreamId first_id, StreamId id) {
  const auto added = static_cast<int64_t>(head.added);
  if (added == 0 || id == head.last_id || (head.length == 0 && id < head.last_id)) return added;
  const bool has_gaps =
      head.highest_deleted_id != StreamId() && head.highest_deleted_id >= first_id;
  if (id > head.last_id || id > first_id || has_gaps) return StreamGroup::kUnknown;
  return added - static_cast<int64_t>(head.length) + (id == first_id ? 1 : 0);
}

}  // namespace lapse
