#include "storage/values/stream.h"

#include <algorithm>
#include <bit>
#include <initializer_list>

namespace lapse {
namespace {

// The first byte of a member's name. Entries come last, since they grow at their end.
constexpr char kConsumerTag = 'c';
constexpr char kGroupTag = 'g';
constexpr char kHeadTag = 'h';
constexpr char kPendingTag = 'p';
constexpr char kEntryTag = 'z';

// Its length and then its bytes, the highest first, so that numbers sort as their bytes do.
void AppendNumber(std::string& text, uint64_t number) {
  const int bytes = (64 - std::countl_zero(number) + 7) / 8;
  text.push_back(static_cast<char>(bytes));
  for (int i = bytes - 1; i >= 0; --i) text.push_back(static_cast<char>(number >> (8 * i)));
}

std::string WithNumbers(std::string text, std::initializer_list<uint64_t> numbers) {
  for (const uint64_t number : numbers) AppendNumber(text, number);
  return text;
}

// Bytes that are cut short read as zeros.
class NumberReader {
 public:
  explicit NumberReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t Number() {
    const std::string_view length = Bytes(1);
    uint64_t number = 0;
    for (const char byte : Bytes(length.empty() ? 0 : static_cast<uint8_t>(length[0]))) {
      number = number << 8 | static_cast<uint8_t>(byte);
    }
    return number;
  }
  int64_t Signed() { return static_cast<int64_t>(Number()); }
  StreamId Id() { return {Number(), Number()}; }
  std::string_view Bytes(size_t count) {
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

 private:
  std::string_view rest_;
};

std::string WithText(std::string start, std::string_view text) {
  AppendNumber(start, text.size());
  start += text;
  return start;
}

std::string WithId(const std::string& prefix, StreamId id) {
  return WithNumbers(prefix, {id.ms, id.sequence});
}

std::string GroupName(std::string_view group) { return kGroupTag + std::string(group); }
std::string ConsumersOf(std::string_view group) { return WithText({kConsumerTag}, group); }
std::string PendingOf(std::string_view group) { return WithText({kPendingTag}, group); }

// -1 is stored as 0, which is shorter.
uint64_t PlusOne(int64_t number) { return static_cast<uint64_t>(number) + 1; }
int64_t LessOne(uint64_t number) { return static_cast<int64_t>(number - 1); }

StreamGroup ReadGroup(std::string_view value) {
  NumberReader reader(value);
  return {reader.Id(), LessOne(reader.Number()), reader.Number()};
}

StreamConsumer ReadConsumer(std::string_view value) {
  NumberReader reader(value);
  return {reader.Signed(), LessOne(reader.Number()), reader.Number()};
}

PendingEntry ReadPending(std::string_view value) {
  NumberReader reader(value);
  return {std::string(reader.Bytes(reader.Number())), reader.Signed(), reader.Signed()};
}

}  // namespace

std::optional<StreamId> StreamId::Next() const {
  if (*this == Max()) return std::nullopt;
  return StreamId{sequence == UINT64_MAX ? ms + 1 : ms, sequence + 1};
}

std::optional<StreamId> StreamId::Previous() const {
  if (*this == StreamId()) return std::nullopt;
  return StreamId{sequence == 0 ? ms - 1 : ms, sequence - 1};
}

std::string StreamFields::Pack(std::span<const std::string_view> fields_and_values) {
  std::string packed;
  for (const size_t first : {0, 1}) {
    for (size_t i = first; i < fields_and_values.size(); i += 2) {
      PackItem(packed, fields_and_values[i]);
    }
  }
  return packed;
}

StreamFields::StreamFields(std::string_view packed)
    : packed_(packed),
      pairs_(IsWellFormed(ValueType::kHash, packed) ? CountMembers(ValueType::kHash, packed) : 0) {}

void StreamFields::ForEach(absl::FunctionRef<void(const Member&)> visit) const {
  PackedReader fields(packed_);
  PackedReader values(packed_);
  values.Skip(pairs_);
  for (size_t i = 0; i < pairs_; ++i) visit({fields.Item(), values.Item()});
}

std::optional<std::string> StreamView::Find(const std::string& name) const {
  return table_ != nullptr ? table_->Find(name) : std::nullopt;
}

StreamHead StreamView::head() const {
  const std::string value = Find({kHeadTag}).value_or("");
  NumberReader reader(value);
  return {reader.Number(), reader.Number(), reader.Id(), reader.Id()};
}

StreamId StreamView::FirstId() const {
  StreamId first;
  WalkEntries({}, StreamId::Max(), false, [&](StreamId id, std::string_view /*fields*/) {
    first = id;
    return false;
  });
  return first;
}

std::optional<std::string> StreamView::FindEntry(StreamId id) const {
  return Find(WithId({kEntryTag}, id));
}

std::optional<StreamGroup> StreamView::FindGroup(std::string_view group) const {
  const std::optional<std::string> value = Find(GroupName(group));
  return value ? std::optional(ReadGroup(*value)) : std::nullopt;
}

std::optional<StreamConsumer> StreamView::FindConsumer(std::string_view group,
                                                       std::string_view name) const {
  const std::optional<std::string> value = Find(ConsumersOf(group).append(name));
  return value ? std::optional(ReadConsumer(*value)) : std::nullopt;
}

std::optional<PendingEntry> StreamView::FindPending(std::string_view group, StreamId id) const {
  const std::optional<std::string> value = Find(WithId(PendingOf(group), id));
  return value ? std::optional(ReadPending(*value)) : std::nullopt;
}

void StreamView::WalkIds(const std::string& prefix, StreamId low, StreamId high, bool downwards,
                         absl::FunctionRef<bool(StreamId, std::string_view)> visit) const {
  if (table_ == nullptr) return;
  const auto visit_member = [&](const Member& member) {
    if (!member.name.starts_with(prefix)) return false;
    const StreamId id = NumberReader(member.name.substr(prefix.size())).Id();
    return id >= low && id <= high && visit(id, member.value);
  };
  downwards ? table_->WalkBack(WithId(prefix, high), visit_member)
            : table_->Walk(WithId(prefix, low), visit_member);
}

void StreamView::WalkNames(const std::string& prefix,
                           absl::FunctionRef<void(const Member&)> visit) const {
  if (table_ == nullptr) return;
  table_->Walk(prefix, [&](const Member& member) {
    if (!member.name.starts_with(prefix)) return false;
    visit({member.name.substr(prefix.size()), member.value});
    return true;
  });
}

void StreamView::WalkEntries(StreamId low, StreamId high, bool downwards,
                             absl::FunctionRef<bool(StreamId, std::string_view)> visit) const {
  WalkIds({kEntryTag}, low, high, downwards, visit);
}

void StreamView::WalkPending(std::string_view group, StreamId low, StreamId high, bool downwards,
                             absl::FunctionRef<bool(StreamId, const PendingEntry&)> visit) const {
  WalkIds(PendingOf(group), low, high, downwards,
          [&](StreamId id, std::string_view value) { return visit(id, ReadPending(value)); });
}

void StreamView::WalkGroups(
    absl::FunctionRef<void(std::string_view, const StreamGroup&)> visit) const {
  WalkNames({kGroupTag}, [&](const Member& group) { visit(group.name, ReadGroup(group.value)); });
}

void StreamView::WalkConsumers(
    std::string_view group,
    absl::FunctionRef<void(std::string_view, const StreamConsumer&)> visit) const {
  WalkNames(ConsumersOf(group),
            [&](const Member& consumer) { visit(consumer.name, ReadConsumer(consumer.value)); });
}

void StreamEdit::PutHead(const StreamHead& head) {
  PackItem(added_, {&kHeadTag, 1});
  PackItem(added_, WithNumbers({}, {head.length, head.added, head.last_id.ms, head.last_id.sequence,
                                    head.highest_deleted_id.ms, head.highest_deleted_id.sequence}));
}

void StreamEdit::PutEntry(StreamId id, std::string_view fields) {
  PackItem(added_, WithId({kEntryTag}, id));
  PackItem(added_, fields);
}

void StreamEdit::PutGroup(std::string_view group, const StreamGroup& state) {
  PackItem(added_, GroupName(group));
  PackItem(added_, WithNumbers({}, {state.delivered_id.ms, state.delivered_id.sequence,
                                    PlusOne(state.entries_read), state.pending}));
}

void StreamEdit::PutConsumer(std::string_view group, std::string_view name,
                             const StreamConsumer& state) {
  PackItem(added_, ConsumersOf(group).append(name));
  PackItem(added_, WithNumbers({}, {static_cast<uint64_t>(state.seen_ms), PlusOne(state.active_ms),
                                    state.pending}));
}

void StreamEdit::PutPending(std::string_view group, StreamId id, const PendingEntry& pending) {
  PackItem(added_, WithId(PendingOf(group), id));
  PackItem(added_, WithNumbers(WithText({}, pending.consumer),
                               {static_cast<uint64_t>(pending.delivered_ms),
                                static_cast<uint64_t>(pending.deliveries)}));
}

void StreamEdit::RemoveEntry(StreamId id) { PackItem(removed_, WithId({kEntryTag}, id)); }

void StreamEdit::RemoveGroup(std::string_view group) { PackItem(removed_, GroupName(group)); }

void StreamEdit::RemoveConsumer(std::string_view group, std::string_view name) {
  PackItem(removed_, ConsumersOf(group).append(name));
}

void StreamEdit::RemovePending(std::string_view group, StreamId id) {
  PackItem(removed_, WithId(PendingOf(group), id));
}

bool ChangesOnlyGroups(const Change& change) {
  if (!change.edits_in_place() || change.value.empty()) return false;
  const std::string_view name = PackedReader(change.value).Item();
  return !name.starts_with(kHeadTag) && !name.starts_with(kEntryTag);
}

bool ChangesEntries(const Change& change) {
  PackedReader reader(change.value);
  // An entry that is added follows the head.
  for (int i = 0; i < 2 && !reader.done(); ++i) {
    if (reader.Next(change.packed_as()).name.starts_with(kEntryTag)) return true;
  }
  return false;
}

}  // namespace lapse
