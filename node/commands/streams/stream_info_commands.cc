#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "node/commands/streams/families.h"
#include "node/commands/streams/streams.h"

namespace lapse {
namespace {

// Writes what XINFO says of one stream.
class StreamReport {
 public:
  StreamReport(const Call& call, const Item& item)
      : call_(call), reply_(call.reply), stream_(item.stream()) {}

  // Makes sure of room for what groups and consumers take, with up to `most` pending entries each.
  bool CheckSize(size_t most, size_t items = 0, size_t bytes = 0) const {
    constexpr size_t kFieldItems = 16;
    stream_.WalkGroups([&](std::string_view group, const StreamGroup& /*state*/) {
      items += kFieldItems;
      bytes += group.size();
      stream_.WalkConsumers(group, [&](std::string_view name, const StreamConsumer& consumer) {
        const size_t shown = std::min<size_t>(consumer.pending, most);
        items += kFieldItems * (shown + 1);
        bytes += (name.size() + 2 * kIdBytes) * (shown + 1);
      });
    });
    return call_.CheckArraySize(items + kFieldItems, bytes + items * kFieldItems);
  }

  void WriteSummary() const {
    std::array<EntryList, 2> ends;
    for (const bool last : {false, true}) {
      if (!ends[last].AddRange(call_, stream_, {}, StreamId::Max(), 1, last)) return;
    }
    if (!call_.CheckArraySize(ends[0].reply_items() + ends[1].reply_items(),
                              ends[0].reply_bytes() + ends[1].reply_bytes())) {
      return;
    }
    reply_.Map(10);
    WriteHead();
    Number("groups", CountGroups());
    for (const bool last : {false, true}) {
      reply_.Bulk(last ? "last-entry" : "first-entry");
      ends[last].size() > 0 ? ends[last].Write(reply_, 0) : reply_.Nil();
    }
  }

  void WriteFull(size_t most) const {
    EntryList entries;
    if (!entries.AddRange(call_, stream_, {}, StreamId::Max(), most) ||
        !CheckSize(most, entries.reply_items(), entries.reply_bytes())) {
      return;
    }
    reply_.Map(9);
    WriteHead();
    reply_.Bulk("entries");
    entries.WriteAll(reply_);
    reply_.Bulk("groups");
    reply_.Array(CountGroups());
    stream_.WalkGroups([&](std::string_view name, const StreamGroup& group) {
      WriteFullGroup(name, group, most);
    });
  }

  void WriteGroups() const {
    reply_.Array(CountGroups());
    stream_.WalkGroups([&](std::string_view name, const StreamGroup& group) {
      reply_.Map(6);
      Text("name", name);
      Number("consumers", CountConsumers(name));
      Number("pending", group.pending);
      WriteProgress(group);
    });
  }

  void WriteConsumers(std::string_view group) const {
    const int64_t now_ms = call_.transaction->now_ms();
    reply_.Array(CountConsumers(group));
    stream_.WalkConsumers(group, [&](std::string_view name, const StreamConsumer& consumer) {
      reply_.Map(4);
      Text("name", name);
      Number("pending", consumer.pending);
      Number("idle", std::max<int64_t>(now_ms - consumer.seen_ms, 0));
      Number("inactive",
             consumer.active_ms < 0 ? -1 : std::max<int64_t>(now_ms - consumer.active_ms, 0));
    });
  }

 private:
  template <typename Integer>
  void Number(std::string_view field, Integer number) const {
    reply_.Bulk(field);
    reply_.Integer(static_cast<int64_t>(number));
  }
  void NumberIfKnown(std::string_view field, int64_t number, bool known) const {
    reply_.Bulk(field);
    known ? reply_.Integer(number) : reply_.Nil();
  }
  void Text(std::string_view field, std::string_view text) const {
    reply_.Bulk(field);
    reply_.Bulk(text);
  }
  void Id(std::string_view field, StreamId id) const {
    reply_.Bulk(field);
    ReplyId(reply_, id);
  }

  size_t CountGroups() const {
    size_t count = 0;
    stream_.WalkGroups([&](auto /*name*/, const auto& /*group*/) { ++count; });
    return count;
  }
  size_t CountConsumers(std::string_view group) const {
    size_t count = 0;
    stream_.WalkConsumers(group, [&](auto /*name*/, const auto& /*consumer*/) { ++count; });
    return count;
  }

  void WriteHead() const {
    Number("length", head_.length);
    // Lapse has blocks and no tree, but clients fail on a reply that lacks these.
    Number("radix-tree-keys", stream_.block_count());
    Number("radix-tree-nodes", stream_.block_count());
    Id("last-generated-id", head_.last_id);
    Id("max-deleted-entry-id", head_.highest_deleted_id);
    Number("entries-added", head_.added);
    Id("recorded-first-entry-id", first_id_);
  }

  // How many of all the entries ever added no longer wait for the group.
  int64_t CountPassed(const StreamGroup& group) const {
    if (head_.length == 0 ||
        (group.delivered_id < first_id_ && head_.highest_deleted_id < first_id_)) {
      return static_cast<int64_t>(head_.added - head_.length);
    }
    if (group.entries_read != StreamGroup::kUnknown && !HasGapsFrom(head_, group.delivered_id)) {
      return group.entries_read;
    }
    return CountAddedThrough(head_, first_id_, group.delivered_id);
  }

  void WriteProgress(const StreamGroup& group) const {
    Id("last-delivered-id", group.delivered_id);
    NumberIfKnown("entries-read", group.entries_read, group.entries_read != StreamGroup::kUnknown);
    const int64_t passed = CountPassed(group);
    NumberIfKnown("lag", static_cast<int64_t>(head_.added - passed),
                  passed != StreamGroup::kUnknown);
  }

  // Those of one consumer, or else of all with their consumers' names.
  void WritePending(std::string_view group, std::optional<std::string_view> consumer, size_t total,
                    size_t most) const {
    Number("pel-count", total);
    size_t left = std::min(total, most);
    reply_.Bulk("pending");
    reply_.Array(left);
    stream_.WalkPending(group, {}, StreamId::Max(), false,
                        [&](StreamId id, const PendingEntry& pending) {
                          if (left == 0 || (consumer && pending.consumer != *consumer)) {
                            return left > 0;
                          }
                          reply_.Array(consumer ? 3 : 4);
                          ReplyId(reply_, id);
                          if (!consumer) reply_.Bulk(pending.consumer);
                          reply_.Integer(pending.delivered_ms);
                          reply_.Integer(pending.deliveries);
                          return --left > 0;
                        });
  }

  void WriteFullGroup(std::string_view group, const StreamGroup& state, size_t most) const {
    reply_.Map(7);
    Text("name", group);
    WriteProgress(state);
    WritePending(group, std::nullopt, state.pending, most);
    reply_.Bulk("consumers");
    reply_.Array(CountConsumers(group));
    stream_.WalkConsumers(group, [&](std::string_view name, const StreamConsumer& consumer) {
      reply_.Map(5);
      Text("name", name);
      Number("seen-time", consumer.seen_ms);
      Number("active-time", consumer.active_ms);
      WritePending(group, name, consumer.pending, most);
    });
  }

  const Call& call_;
  Reply& reply_;
  const StreamView stream_;
  const StreamHead head_ = stream_.head();
  const StreamId first_id_ = stream_.FirstId();
};

std::optional<Item> FindReported(const Call& call) {
  const Item item = call.Read(2);
  if (!item) call.Fail(kNoSuchKey);
  return item && call.Expect(item, kStream) ? std::optional(item) : std::nullopt;
}

void InfoOfStream(const Call& call) {
  constexpr int64_t kDefaultCount = 10;
  const std::optional<Item> item = FindReported(call);
  if (!item) return;
  const size_t count = call.arguments.size();
  if (count == 3) return StreamReport(call, *item).WriteSummary();
  if (!call.Is(3, "full") || (count != 4 && (count != 6 || !call.Is(4, "count")))) {
    return call.Fail(absl::StrCat("ERR unknown subcommand or wrong number of arguments for '",
                                  call.Excerpt(1), "'. Try XINFO HELP."));
  }
  const std::optional<int64_t> most = count == 6 ? call.IntegerAt(5) : kDefaultCount;
  if (most) {
    StreamReport(call, *item).WriteFull(*most == 0 ? INT64_MAX : *most < 0 ? kDefaultCount : *most);
  }
}

void InfoOfGroups(const Call& call) {
  const std::optional<Item> item = FindReported(call);
  if (!item) return;
  const StreamReport report(call, *item);
  if (report.CheckSize(0)) report.WriteGroups();
}

void InfoOfConsumers(const Call& call) {
  const std::optional<Item> item = FindReported(call);
  if (!item) return;
  if (!item->stream().FindGroup(call.arguments[3])) {
    return FailNoGroup(call, call.arguments[2], call.arguments[3]);
  }
  const StreamReport report(call, *item);
  if (report.CheckSize(0)) report.WriteConsumers(call.arguments[3]);
}

constexpr auto kInfoSubcommands = std::to_array<Subcommand>({
    {"stream", 3, SIZE_MAX, InfoOfStream, "key [FULL [COUNT n]]: describes the stream."},
    {"groups", 3, 3, InfoOfGroups, "key: describes each group, with its lag."},
    {"consumers", 4, 4, InfoOfConsumers, "key group: describes each of the group's consumers."},
});

constexpr auto kStreamInfoCommands = std::to_array<Command>({
    {"xinfo", -2, Command::Access::kRead, Command::Keys::kSecond, BySubcommand,
     "STREAM key [FULL [COUNT n]]|GROUPS key|CONSUMERS key group|HELP",
     "Describes a stream, its groups or their consumers.", 0, Command::Group::kOfFamily,
     kInfoSubcommands},
});

}  // namespace

std::span<const Command> StreamInfoCommands() { return kStreamInfoCommands; }

}  // namespace lapse
