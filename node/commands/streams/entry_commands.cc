#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/streams/families.h"
#include "node/commands/streams/streams.h"

namespace lapse {
namespace {

// Trimming with `~` removes whole hundreds, as Redis does with its default nodes.
constexpr size_t kTrimStep = 100;
constexpr size_t kDefaultTrimLimit = 100 * kTrimStep;

struct Trimming {
  std::optional<int64_t> max_length;
  std::optional<StreamId> min_id;
  bool approximate = false;
  std::optional<int64_t> limit;

  bool given() const { return max_length || min_id; }
};

// Reads the option at `index`, and moves to its last word. False if it is none of trimming's.
bool ReadTrimOption(const Call& call, size_t& index, Trimming& trimming) {
  const size_t words_after = call.arguments.size() - index - 1;
  const auto count = [&](const char* error) -> std::optional<int64_t> {
    const std::optional<int64_t> number = call.IntegerAt(++index);
    return number && *number < 0 ? call.Refuse(error) : number;
  };
  if (words_after == 0) return false;
  if (call.Is(index, "limit")) {
    trimming.limit = count("ERR The LIMIT argument must be >= 0.");
    return true;
  }
  const bool by_length = call.Is(index, "maxlen");
  if (!by_length && !call.Is(index, "minid")) return false;
  if (trimming.given()) {
    call.Fail("ERR syntax error, MAXLEN and MINID options at the same time are not compatible");
    return true;
  }
  if (words_after >= 2 && (call.Is(index + 1, "~") || call.Is(index + 1, "="))) {
    trimming.approximate = call.Is(++index, "~");
  }
  if (by_length) {
    trimming.max_length = count("ERR The MAXLEN argument must be >= 0.");
  } else {
    trimming.min_id = IdAt(call, ++index);
  }
  return true;
}

bool CheckTrimming(const Call& call, const Trimming& trimming, bool required) {
  if (trimming.limit.value_or(0) > 0 && !trimming.given()) {
    return call.Deny(
        "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy");
  }
  if (required && !trimming.given()) {
    return call.Deny("ERR syntax error, XTRIM must be called with a trimming strategy");
  }
  return !trimming.limit || trimming.approximate ||
         call.Deny("ERR syntax error, LIMIT cannot be used without the special ~ option");
}

// Returns how many entries it has removed.
size_t Trim(const Call& call, Item& item, StreamHead head, const Trimming& trimming) {
  size_t most = head.length;
  if (trimming.max_length) most -= std::min<size_t>(most, *trimming.max_length);
  const size_t limit = trimming.approximate ? trimming.limit.value_or(kDefaultTrimLimit) : 0;
  if (limit > 0) most = std::min(most, limit);
  const auto in_steps = [&](size_t count) {
    return trimming.approximate && count < head.length ? count - count % kTrimStep : count;
  };
  most = in_steps(most);
  if (most == 0) return 0;
  std::vector<StreamId> ids;
  item.stream().WalkEntries({}, StreamId::Max(), false,
                            [&](StreamId id, std::string_view /*fields*/) {
                              if (trimming.min_id && id >= *trimming.min_id) return false;
                              ids.push_back(id);
                              return ids.size() < most;
                            });
  ids.resize(in_steps(ids.size()));
  if (ids.empty()) return 0;
  head.length -= ids.size();
  StreamEdit edit;
  edit.PutHead(head);
  for (const StreamId id : ids) edit.RemoveEntry(id);
  ApplyEdit(call, item, edit);
  call.Announce(EventClass::kStream, "xtrim", item);
  return ids.size();
}

// An id as XADD takes it: `*`, `ms-*` or a whole one.
struct WantedId {
  std::optional<uint64_t> ms;
  std::optional<uint64_t> sequence;
};

std::optional<WantedId> WantedIdAt(const Call& call, size_t index) {
  const std::string_view text = call.arguments[index];
  if (text == "*") return WantedId();
  const bool any_sequence = text.ends_with("-*") && text.find('-') == text.size() - 2;
  const std::optional<StreamId> id = ParseId(text.substr(0, text.size() - (any_sequence ? 2 : 0)));
  if (!id) return call.Refuse(kBadId);
  return WantedId{id->ms, any_sequence ? std::nullopt : std::optional(id->sequence)};
}

std::optional<StreamId> ChooseId(const Call& call, const WantedId& wanted, StreamId last) {
  const std::optional<StreamId> next = last.Next();
  if (!next) {
    return call.Refuse(
        "ERR The stream has exhausted the last possible ID, unable to add more items");
  }
  if (!wanted.ms) return std::max(*next, {static_cast<uint64_t>(call.transaction->now_ms()), 0});
  const StreamId id{*wanted.ms,
                    wanted.sequence.value_or(*wanted.ms == last.ms ? last.sequence + 1 : 0)};
  if (id > last) return id;
  return call.Refuse(
      "ERR The ID specified in XADD is equal or smaller than the target stream top item");
}

void XAdd(Call& call) {
  Trimming trimming;
  bool may_create = true;
  size_t index = 2;
  for (; index < call.arguments.size(); ++index) {
    if (call.Is(index, "nomkstream")) {
      may_create = false;
    } else if (!ReadTrimOption(call, index, trimming)) {
      break;
    }
    if (call.failed) return;
  }
  const std::optional<WantedId> wanted =
      index < call.arguments.size() ? WantedIdAt(call, index) : WantedId();
  if (!wanted || !CheckTrimming(call, trimming, false)) return;
  const Arguments fields = call.arguments.subspan(std::min(index + 1, call.arguments.size()));
  if (fields.empty() || fields.size() % 2 != 0) return call.FailArity();
  if (wanted->ms == 0 && wanted->sequence == 0) {
    return call.Fail("ERR The ID specified in XADD must be greater than 0-0");
  }
  Item item = call.FindToWrite();
  if (!call.Expect(item, kStream)) return;
  if (!item && !may_create) return call.reply.Nil();
  StreamHead head = item.stream().head();
  const std::optional<StreamId> id = ChooseId(call, *wanted, head.last_id);
  const std::string packed = StreamFields::Pack(fields);
  if (!id || !call.CheckValueSize(packed.size() + (trimming.given() ? 0 : item.memory_bytes()))) {
    return;
  }
  ++head.length;
  ++head.added;
  head.last_id = *id;
  StreamEdit edit;
  edit.PutHead(head);
  edit.PutEntry(*id, packed);
  ApplyEdit(call, item, edit);
  call.AnnounceCommand(EventClass::kStream, item);
  if (trimming.given()) Trim(call, item, head, trimming);
  ReplyId(call.reply, *id);
}

void XTrim(Call& call) {
  Trimming trimming;
  for (size_t index = 2; index < call.arguments.size(); ++index) {
    if (!ReadTrimOption(call, index, trimming)) return call.Fail(kSyntaxError);
    if (call.failed) return;
  }
  if (!CheckTrimming(call, trimming, true)) return;
  Item item = call.FindToWrite();
  if (call.Expect(item, kStream)) {
    call.reply.Count(Trim(call, item, item.stream().head(), trimming));
  }
}

void XDel(Call& call) {
  Item item = call.FindToWrite();
  if (!call.Expect(item, kStream)) return;
  if (!item) return call.reply.Integer(0);
  std::optional<std::vector<StreamId>> ids = IdsFrom(call, 2);
  if (!ids) return;
  std::ranges::sort(*ids);
  ids->erase(std::unique(ids->begin(), ids->end()), ids->end());
  std::erase_if(*ids, [&](StreamId id) { return !item.stream().FindEntry(id); });
  call.reply.Count(ids->size());
  if (ids->empty()) return;
  StreamHead head = item.stream().head();
  head.length -= ids->size();
  head.highest_deleted_id = std::max(head.highest_deleted_id, ids->back());
  StreamEdit edit;
  edit.PutHead(head);
  for (const StreamId id : *ids) edit.RemoveEntry(id);
  ApplyEdit(call, item, edit);
  call.AnnounceCommand(EventClass::kStream, item);
}

void XSetId(Call& call) {
  const std::optional<StreamId> last_id = IdAt(call, 2);
  if (!last_id) return;
  std::optional<int64_t> added;
  std::optional<StreamId> deleted_id = StreamId();
  for (size_t i = 3; i < call.arguments.size(); i += 2) {
    const bool has_value = i + 1 < call.arguments.size();
    if (has_value && call.Is(i, "entriesadded")) {
      if (added = call.IntegerAt(i + 1); !added) return;
      if (*added < 0) return call.Fail("ERR entries_added must be positive");
    } else if (has_value && call.Is(i, "maxdeletedid")) {
      if (deleted_id = IdAt(call, i + 1); !deleted_id) return;
      if (*last_id < *deleted_id) {
        return call.Fail(
            "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id");
      }
    } else {
      return call.Fail(kSyntaxError);
    }
  }
  Item item = call.FindToWrite();
  if (!item) return call.Fail(kNoSuchKey);
  if (!call.Expect(item, kStream)) return;
  StreamHead head = item.stream().head();
  if (*last_id < head.highest_deleted_id) {
    return call.Fail("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id");
  }
  bool has_higher = false;
  item.stream().WalkEntries(*last_id, StreamId::Max(), false,
                            [&](StreamId id, std::string_view /*fields*/) {
                              has_higher = id > *last_id;
                              return !has_higher;
                            });
  if (has_higher) {
    return call.Fail("ERR The ID specified in XSETID is smaller than the target stream top item");
  }
  if (added && static_cast<uint64_t>(*added) < head.length) {
    return call.Fail(
        "ERR The entries_added specified in XSETID is smaller than the target stream length");
  }
  head.last_id = *last_id;
  head.added = added.value_or(head.added);
  if (*deleted_id != StreamId()) head.highest_deleted_id = *deleted_id;
  StreamEdit edit;
  edit.PutHead(head);
  ApplyEdit(call, item, edit);
  call.AnnounceCommand(EventClass::kStream, item);
  call.reply.Ok();
}

void XLen(Call& call) {
  const Item item = call.Read();
  if (call.Expect(item, kStream)) call.reply.Count(item.stream().head().length);
}

template <bool kDownwards>
void XRange(Call& call) {
  const std::optional<StreamId> low = RangeEndAt(call, kDownwards ? 3 : 2, false);
  const std::optional<StreamId> high =
      low ? RangeEndAt(call, kDownwards ? 2 : 3, true) : std::nullopt;
  if (!high) return;
  std::optional<int64_t> most = INT64_MAX;
  for (size_t i = 4; i < call.arguments.size(); i += 2) {
    if (!call.Is(i, "count") || i + 1 == call.arguments.size()) return call.Fail(kSyntaxError);
    if (most = call.IntegerAt(i + 1); !most) return;
  }
  const Item item = call.Read();
  if (!call.Expect(item, kStream)) return;
  if (item && *most <= 0) return call.reply.NilArray();
  EntryList entries;
  if (entries.AddRange(call, item.stream(), *low, *high, *most, kDownwards) &&
      entries.CheckReplySize(call)) {
    entries.WriteAll(call.reply);
  }
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kEntryCommands = std::to_array<Command>({
    {"xadd", -5, kGrow, kFirst, XAdd,
     "key [NOMKSTREAM] [MAXLEN|MINID [~] threshold [LIMIT n]] id field value...",
     "Appends an entry, and returns its id. The id `*` takes the next.", kFast},
    {"xtrim", -4, kWrite, kFirst, XTrim, "key MAXLEN|MINID [~] threshold [LIMIT n]",
     "Removes the oldest entries. With `~` it removes only whole hundreds."},
    {"xdel", -3, kWrite, kFirst, XDel, "key id...", "Removes entries.", kFast},
    {"xsetid", -3, kGrow, kFirst, XSetId, "key id [ENTRIESADDED n] [MAXDELETEDID id]",
     "Sets the last id that the stream has given.", kFast},
    {"xlen", 2, kRead, kFirst, XLen, "key", "Counts the entries.", kFast},
    {"xrange", -4, kRead, kFirst, XRange<false>, "key low high [COUNT n]",
     "Returns the entries between two ids. `-` and `+` are the ends, and `(` excludes an id."},
    {"xrevrange", -4, kRead, kFirst, XRange<true>, "key high low [COUNT n]",
     "XRANGE from the newest."},
});

}  // namespace

std::span<const Command> EntryCommands() { return kEntryCommands; }

}  // namespace lapse
