#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "node/commands/data/blocking.h"
#include "node/commands/streams/families.h"
#include "node/commands/streams/group_edit.h"

namespace lapse {
namespace {

struct ReadOptions {
  Arguments keys;
  size_t first_id = 0;  // Among the call's arguments.
  size_t most = SIZE_MAX;
  std::optional<absl::Duration> timeout;
  std::optional<std::string_view> group;
  std::string_view consumer;
  bool keeps_pending = true;
};

// What a read gets from one stream.
struct StreamRead {
  std::string_view key;
  Item item;
  StreamId after;
  // It asks for the consumer's own pending entries, and not for new ones.
  bool rereads = false;
  EntryList entries;

  bool answers() const { return rereads || entries.size() > 0; }
};

std::optional<ReadOptions> ParseReadOptions(const Call& call) {
  const bool of_group = call.command.writes();
  const auto refuse_option = [&](const char* option) {
    return call.Refuse(absl::StrCat(
        "ERR The ", option, " option is only supported by XREADGROUP. You called XREAD instead."));
  };
  ReadOptions options;
  for (size_t i = 1; i < call.arguments.size() && options.keys.empty(); ++i) {
    const size_t after = call.arguments.size() - i - 1;
    if (after > 0 && call.Is(i, "block")) {
      if (options.timeout = TimeoutInMillisecondsAt(call, ++i); !options.timeout) {
        return std::nullopt;
      }
    } else if (after > 0 && call.Is(i, "count")) {
      const std::optional<int64_t> count = call.IntegerAt(++i);
      if (!count) return std::nullopt;
      options.most = *count > 0 ? *count : SIZE_MAX;
    } else if (after > 0 && call.Is(i, "streams")) {
      if (after % 2 != 0) {
        return call.Refuse(absl::StrCat("ERR Unbalanced '", ToAbsl(call.command.name),
                                        "' list of streams: for each stream key an ID or '",
                                        of_group ? ">" : "$", "' must be specified."));
      }
      options.keys = call.arguments.subspan(i + 1, after / 2);
      options.first_id = i + 1 + after / 2;
    } else if (after >= 2 && call.Is(i, "group")) {
      if (!of_group) return refuse_option("GROUP");
      options.group = call.arguments[++i];
      options.consumer = call.arguments[++i];
    } else if (call.Is(i, "noack")) {
      if (!of_group) return refuse_option("NOACK");
      options.keeps_pending = false;
    } else {
      return call.Refuse(kSyntaxError);
    }
  }
  if (options.keys.empty()) return call.Refuse(kSyntaxError);
  if (of_group && !options.group) return call.Refuse("ERR Missing GROUP option for XREADGROUP");
  return options;
}

// The id after which XREAD begins.
std::optional<StreamId> StartOfRead(const Call& call, size_t index, const StreamView& stream) {
  if (call.Is(index, ">")) {
    return call.Refuse(
        "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> "
        "<consumer> option.");
  }
  if (!call.Is(index, "$") && !call.Is(index, "+")) return IdAt(call, index);
  StreamId start = stream.head().last_id;
  if (call.Is(index, "$")) return start;
  stream.WalkEntries({}, StreamId::Max(), true, [&](StreamId id, std::string_view /*fields*/) {
    start = id.Previous().value_or(id);
    return false;
  });
  return start;
}

// Answers with those that have something to say, if any has and they fit.
bool ReplyReads(const Call& call, const std::vector<StreamRead>& reads) {
  size_t items = 0;
  size_t bytes = 0;
  for (const StreamRead& read : reads) {
    items += 3 + read.entries.reply_items();
    bytes += read.key.size() + read.entries.reply_bytes();
  }
  if (!call.CheckArraySize(items, bytes)) return false;
  const size_t count = std::ranges::count_if(reads, &StreamRead::answers);
  call.reply.resp3() ? call.reply.Map(count) : call.reply.Array(count);
  for (const StreamRead& read : reads) {
    if (!read.answers()) continue;
    if (!call.reply.resp3()) call.reply.Array(2);
    call.reply.Bulk(read.key);
    read.entries.WriteAll(call.reply);
  }
  return true;
}

bool CollectNew(const Call& call, StreamRead& read, size_t most) {
  const std::optional<StreamId> first = read.after.Next();
  return !first || read.entries.AddRange(call, read.item.stream(), *first, StreamId::Max(), most);
}

void XRead(Call& call) {
  const std::optional<ReadOptions> options = ParseReadOptions(call);
  if (!options || !call.CheckWorkingMemory(options->keys.size() * sizeof(StreamRead))) return;
  const Blocking blocking(call, {call.session.database, kStream}, options->keys,
                          options->timeout.value_or(absl::ZeroDuration()));
  std::vector<StreamRead> reads;
  for (const std::string_view key : options->keys) {
    const size_t index = reads.size();
    Item item = call.transaction->Find(call.session.database, key, Lookup::kRead);
    if (blocking.has_blocked() && !item.CanBe(kStream)) item = Item();
    if (!call.Expect(item, kStream)) return;
    const std::optional<StreamId> after =
        blocking.has_blocked() ? call.session.parking->stream_ids[index]
                               : StartOfRead(call, options->first_id + index, item.stream());
    if (!after) return;
    reads.push_back({key, item, *after});
  }
  for (size_t i = 0; i < reads.size(); ++i) {
    const bool only_last = call.Is(options->first_id + i, "+");
    if (!CollectNew(call, reads[i], only_last ? 1 : options->most)) return;
  }
  if (std::ranges::any_of(reads, &StreamRead::answers)) {
    if (blocking.Proceed()) ReplyReads(call, reads);
    return;
  }
  blocking.Block();
  if (!call.parked || blocking.has_blocked()) return;
  std::vector<StreamId>& starts = call.session.parking->stream_ids;
  starts.clear();
  for (const StreamRead& read : reads) starts.push_back(read.after);
}

std::optional<StreamRead> BeginGroupRead(const Call& call, const ReadOptions& options, size_t index,
                                         bool has_blocked) {
  StreamRead read{.key = options.keys[index]};
  read.item = call.transaction->Find(call.session.database, read.key, Lookup::kRead);
  if (has_blocked && (!read.item || !read.item.CanBe(kStream))) {
    return call.Refuse("UNBLOCKED the stream key no longer exists");
  }
  if (!call.Expect(read.item, kStream)) return std::nullopt;
  const std::string_view name = options.group.value_or("");
  const std::optional<StreamGroup> group = read.item.stream().FindGroup(name);
  if (!group) {
    FailNoKeyOrGroup(call, read.key, name, " in XREADGROUP with GROUP option");
    return std::nullopt;
  }
  const size_t id_index = options.first_id + index;
  if (call.Is(id_index, "$")) {
    return call.Refuse(
        "ERR The $ ID is meaningless in the context of XREADGROUP: give > for new entries, or an "
        "id for pending ones");
  }
  const std::optional<StreamId> after =
      call.Is(id_index, ">") ? StreamId::Max() : IdAt(call, id_index);
  if (!after) return std::nullopt;
  read.rereads = *after != StreamId::Max();
  read.after = read.rereads ? *after : group->delivered_id;
  return read;
}

bool CollectPending(const Call& call, const ReadOptions& options, StreamRead& read) {
  const StreamView stream = read.item.stream();
  const std::string_view group = options.group.value_or("");
  const size_t most = std::min<size_t>(
      options.most,
      stream.FindConsumer(group, options.consumer).value_or(StreamConsumer()).pending);
  if (most == 0) return true;
  stream.WalkPending(
      group, read.after.Next().value_or(read.after), StreamId::Max(), false,
      [&](StreamId id, const PendingEntry& pending) {
        return pending.consumer != options.consumer ||
               (read.entries.Add(call, id, stream.FindEntry(id)) && read.entries.size() < most);
      });
  return !call.stopped();
}

void AdvanceGroup(const StreamView& stream, const EntryList& entries, StreamGroup& group) {
  const StreamHead head = stream.head();
  const StreamId first_id = stream.FirstId();
  for (size_t i = 0; i < entries.size(); ++i) {
    const bool follows = group.entries_read != StreamGroup::kUnknown &&
                         group.delivered_id >= first_id && !HasGapsFrom(head, group.delivered_id);
    group.delivered_id = entries.id(i);
    group.entries_read =
        follows ? group.entries_read + 1 : CountAddedThrough(head, first_id, entries.id(i));
  }
}

void RecordDelivery(const Call& call, const ReadOptions& options, const StreamRead& read) {
  // Another read of the same key may have changed it.
  Item item = call.transaction->Find(call.session.database, read.key, Lookup::kPeek);
  const StreamView stream = item.stream();
  const std::string_view name = options.group.value_or("");
  GroupEdit edit(item, name, stream.FindGroup(name).value_or(StreamGroup()));
  const int64_t now_ms = call.transaction->now_ms();
  const bool gets_new = !read.rereads && read.entries.size() > 0;
  edit.NoteSeen(options.consumer, now_ms, gets_new);
  if (gets_new) AdvanceGroup(stream, read.entries, edit.group());
  for (size_t i = 0; i < read.entries.size() && (read.rereads || options.keeps_pending); ++i) {
    const StreamId id = read.entries.id(i);
    if (read.rereads && !stream.FindEntry(id)) continue;
    const std::optional<PendingEntry> old = edit.Find(id);
    const int64_t deliveries = read.rereads && old ? old->deliveries + 1 : 1;
    edit.Put(id, old, {std::string(options.consumer), now_ms, deliveries});
  }
  edit.Apply(call, item);
}

void XReadGroup(Call& call) {
  const std::optional<ReadOptions> options = ParseReadOptions(call);
  if (!options || !call.CheckWorkingMemory(options->keys.size() * sizeof(StreamRead))) return;
  Blocking blocking(call, {call.session.database, kStream, options->group}, options->keys,
                    options->timeout.value_or(absl::ZeroDuration()));
  std::vector<StreamRead> reads;
  while (reads.size() < options->keys.size()) {
    std::optional<StreamRead> read =
        BeginGroupRead(call, *options, reads.size(), blocking.has_blocked());
    if (!read) return;
    reads.push_back(*std::move(read));
  }
  absl::flat_hash_map<absl::string_view, StreamId> delivered;  // A key may be named twice.
  for (StreamRead& read : reads) {
    if (read.rereads) {
      if (!CollectPending(call, *options, read)) return;
    } else if (!options->timeout || read.after >= read.item.stream().head().last_id ||
               blocking.HasTurnAt(read.key)) {
      if (const auto earlier = delivered.find(ToAbsl(read.key)); earlier != delivered.end()) {
        read.after = earlier->second;
      }
      if (!CollectNew(call, read, options->most)) return;
      const size_t count = read.entries.size();
      if (count > 0 && reads.size() > 1) delivered[ToAbsl(read.key)] = read.entries.id(count - 1);
    }
  }
  const bool answers = std::ranges::any_of(reads, &StreamRead::answers);
  if (answers && !(blocking.Proceed() && ReplyReads(call, reads))) return;
  // With nothing to deliver this only notes the consumer, which may be done again after a wait.
  for (const StreamRead& read : reads) RecordDelivery(call, *options, read);
  if (!answers) blocking.Block();
}

constexpr auto kReadCommands = std::to_array<Command>({
    {"xread", -4, Command::Access::kRead, Command::Keys::kStreams, XRead,
     "[COUNT n] [BLOCK ms] STREAMS key... id...",
     "Returns each stream's entries after its id. `$` means new ones only, and `+` the last.",
     Command::kBlocking},
    {"xreadgroup", -7, Command::Access::kWrite, Command::Keys::kStreams, XReadGroup,
     "GROUP group consumer [COUNT n] [BLOCK ms] [NOACK] STREAMS key... id...",
     "With `>`, takes entries that the group has not had. With an id, rereads the consumer's "
     "pending ones.",
     Command::kBlocking},
});

}  // namespace

std::span<const Command> ReadCommands() { return kReadCommands; }

}  // namespace lapse
