#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "node/commands/streams/families.h"
#include "node/commands/streams/group_edit.h"

namespace lapse {
namespace {

using PendingList = std::vector<std::pair<StreamId, PendingEntry>>;

// The group in the second argument, of the stream in the first.
std::optional<StreamGroup> FindNamedGroup(const Call& call, const Item& item) {
  if (!call.Expect(item, kStream)) return std::nullopt;
  const std::optional<StreamGroup> group = item.stream().FindGroup(call.arguments[2]);
  if (!group) FailNoKeyOrGroup(call, call.arguments[1], call.arguments[2]);
  return group;
}

void XAck(Call& call) {
  Item item = call.FindToWrite();
  if (!call.Expect(item, kStream)) return;
  const std::optional<StreamGroup> group = item.stream().FindGroup(call.arguments[2]);
  if (!group) return call.reply.Integer(0);
  const std::optional<std::vector<StreamId>> ids = IdsFrom(call, 3);
  if (!ids) return;
  GroupEdit edit(item, call.arguments[2], *group);
  for (const StreamId id : *ids) {
    if (const std::optional<PendingEntry> pending = edit.Find(id)) edit.Remove(id, *pending);
  }
  const size_t count = group->pending - edit.group().pending;
  if (count > 0) edit.Apply(call, item);
  call.reply.Count(count);
}

void SummarizePending(const Call& call) {
  const Item item = call.Read();
  const std::optional<StreamGroup> group = FindNamedGroup(call, item);
  if (!group) return;
  std::vector<std::pair<std::string, uint64_t>> consumers;
  size_t bytes = 0;
  item.stream().WalkConsumers(call.arguments[2],
                              [&](std::string_view name, const StreamConsumer& consumer) {
                                if (consumer.pending == 0) return;
                                consumers.emplace_back(name, consumer.pending);
                                bytes += name.size();
                              });
  if (!call.CheckArraySize(3 * consumers.size(), bytes)) return;
  call.reply.Array(4);
  call.reply.Count(group->pending);
  for (const bool downwards : {false, true}) {
    std::optional<StreamId> end;
    item.stream().WalkPending(call.arguments[2], {}, StreamId::Max(), downwards,
                              [&](StreamId id, const PendingEntry& /*pending*/) {
                                end = id;
                                return false;
                              });
    end ? ReplyId(call.reply, *end) : call.reply.Nil();
  }
  consumers.empty() ? call.reply.NilArray() : call.reply.Array(consumers.size());
  for (const auto& [name, count] : consumers) {
    call.reply.Array(2);
    call.reply.Bulk(name);
    call.reply.Bulk(absl::StrCat(count));
  }
}

void XPending(Call& call) {
  const size_t count = call.arguments.size();
  if (count == 3) return SummarizePending(call);
  if (count < 6 || count > 9) return call.Fail(kSyntaxError);
  const bool by_idle = call.Is(3, "idle");
  const std::optional<int64_t> least_idle_ms = by_idle ? call.IntegerAt(4) : 0;
  if (!least_idle_ms) return;
  if (by_idle && count < 8) return call.Fail(kSyntaxError);
  const size_t first = by_idle ? 5 : 3;
  const std::optional<int64_t> most = call.IntegerAt(first + 2);
  const std::optional<StreamId> low = most ? RangeEndAt(call, first, false) : std::nullopt;
  const std::optional<StreamId> high = low ? RangeEndAt(call, first + 1, true) : std::nullopt;
  if (!most || !low || !high) return;
  const Item item = call.Read();
  if (!FindNamedGroup(call, item)) return;
  const int64_t now_ms = call.transaction->now_ms();
  const auto idle_ms = [&](const PendingEntry& pending) {
    return std::max<int64_t>(now_ms - pending.delivered_ms, 0);
  };
  PendingList found;
  size_t bytes = 0;
  item.stream().WalkPending(
      call.arguments[2], *low, *high, false, [&](StreamId id, const PendingEntry& pending) {
        if (std::ssize(found) >= *most) return false;
        if (idle_ms(pending) < *least_idle_ms) return true;
        if (first + 3 < count && pending.consumer != call.arguments[first + 3]) return true;
        bytes += kIdBytes + pending.consumer.size();
        call.Collect(found, {id, pending}, 2 * (sizeof(found[0]) + pending.consumer.size()));
        return !call.stopped();
      });
  if (call.stopped() || !call.CheckArraySize(5 * found.size(), bytes)) return;
  call.reply.Array(found.size());
  for (const auto& [id, pending] : found) {
    call.reply.Array(4);
    ReplyId(call.reply, id);
    call.reply.Bulk(pending.consumer);
    call.reply.Integer(idle_ms(pending));
    call.reply.Integer(pending.deliveries);
  }
}

// Moves pending entries to the consumer in the third argument.
class Claim {
 public:
  Claim(const Call& call, const Item& item, const StreamGroup& group, int64_t least_idle_ms)
      : call_(call),
        item_(item),
        edit_(item, call.arguments[2], group),
        least_idle_ms_(least_idle_ms) {}

  // Reads one of XCLAIM's options, and moves to its last word.
  bool ReadOption(size_t& index) {
    const bool has_value = index + 1 < call_.arguments.size();
    const auto number = [&](const char* name) {
      return call_
          .IntegerAt(++index, INT64_MIN,
                     absl::StrCat("ERR Invalid ", name, " option argument for XCLAIM"))
          .value_or(0);
    };
    if (call_.Is(index, "force")) {
      forces_ = true;
    } else if (call_.Is(index, "justid")) {
      only_ids_ = true;
    } else if (has_value && call_.Is(index, "idle")) {
      delivered_ms_ = now_ms_ - std::max<int64_t>(number("IDLE"), 0);
    } else if (has_value && call_.Is(index, "time")) {
      delivered_ms_ = number("TIME");
    } else if (has_value && call_.Is(index, "retrycount")) {
      deliveries_ = number("RETRYCOUNT");
    } else if (has_value && call_.Is(index, "lastid")) {
      last_id_ = IdAt(call_, ++index).value_or(StreamId());
    } else {
      call_.Fail(absl::StrCat("ERR Unrecognized XCLAIM option '", call_.Excerpt(index), "'"));
    }
    return !call_.failed;
  }
  void set_only_ids(bool only_ids) { only_ids_ = only_ids; }

  // False if the call has been parked or failed.
  bool Try(StreamId id) {
    const std::optional<PendingEntry> old = edit_.Find(id);
    const std::optional<std::string> fields = item_.stream().FindEntry(id);
    if (!fields) {
      if (old) edit_.Remove(id, *old);
      if (old) deleted_.push_back(id);
      return true;
    }
    if (old ? least_idle_ms_ > 0 && now_ms_ - old->delivered_ms < least_idle_ms_ : !forces_) {
      return true;
    }
    const int64_t deliveries =
        std::min<int64_t>(old ? old->deliveries : 1, INT64_MAX - 1) + (only_ids_ ? 0 : 1);
    edit_.Put(id, old,
              {std::string(call_.arguments[3]),
               delivered_ms_ < 0 || delivered_ms_ > now_ms_ ? now_ms_ : delivered_ms_,
               deliveries_ >= 0 ? deliveries_ : deliveries});
    return claimed_.Add(call_, id, only_ids_ ? std::nullopt : fields);
  }

  size_t handled() const { return claimed_.size() + deleted_.size(); }
  bool CheckReplySize() const {
    return call_.CheckArraySize(claimed_.reply_items() + deleted_.size(),
                                claimed_.reply_bytes() + deleted_.size() * kIdBytes);
  }
  void WriteClaimed() const {
    if (!only_ids_) return claimed_.WriteAll(call_.reply);
    call_.reply.Array(claimed_.size());
    for (size_t i = 0; i < claimed_.size(); ++i) ReplyId(call_.reply, claimed_.id(i));
  }
  void WriteDeleted() const {
    call_.reply.Array(deleted_.size());
    for (const StreamId id : deleted_) ReplyId(call_.reply, id);
  }

  void Apply() {
    edit_.group().delivered_id = std::max(edit_.group().delivered_id, last_id_);
    edit_.NoteSeen(call_.arguments[3], now_ms_, claimed_.size() > 0);
    edit_.Apply(call_, item_);
  }

 private:
  const Call& call_;
  Item item_;
  GroupEdit edit_;
  const int64_t least_idle_ms_;
  const int64_t now_ms_ = call_.transaction->now_ms();
  bool forces_ = false;
  bool only_ids_ = false;
  int64_t delivered_ms_ = -1;
  int64_t deliveries_ = -1;
  StreamId last_id_;
  EntryList claimed_;
  std::vector<StreamId> deleted_;
};

std::optional<int64_t> LeastIdleAt(const Call& call, const char* command) {
  return call.IntegerAt(4, INT64_MIN,
                        absl::StrCat("ERR Invalid min-idle-time argument for ", command));
}

void XClaim(Call& call) {
  const Item item = call.FindToWrite();
  const std::optional<StreamGroup> group = FindNamedGroup(call, item);
  const std::optional<int64_t> least_idle_ms = group ? LeastIdleAt(call, "XCLAIM") : std::nullopt;
  if (!group || !least_idle_ms) return;
  Claim claim(call, item, *group, *least_idle_ms);
  std::vector<StreamId> ids;
  size_t index = 5;
  for (; index < call.arguments.size(); ++index) {
    const std::optional<StreamId> id = ParseId(call.arguments[index]);
    if (!id) break;
    ids.push_back(*id);
  }
  for (; index < call.arguments.size(); ++index) {
    if (!claim.ReadOption(index)) return;
  }
  if (!std::ranges::all_of(ids, [&](StreamId id) { return claim.Try(id); }) ||
      !claim.CheckReplySize()) {
    return;
  }
  claim.WriteClaimed();
  claim.Apply();
}

void XAutoClaim(Call& call) {
  // It looks at this many for each that it may claim.
  constexpr int64_t kLooksPerClaim = 10;
  const std::optional<int64_t> least_idle_ms = LeastIdleAt(call, "XAUTOCLAIM");
  const std::optional<StreamId> first = least_idle_ms ? RangeEndAt(call, 5, false) : std::nullopt;
  if (!least_idle_ms || !first) return;
  int64_t most = 100;
  bool only_ids = false;
  for (size_t i = 6; i < call.arguments.size(); ++i) {
    if (call.Is(i, "count") && i + 1 < call.arguments.size()) {
      most = ParseInteger(call.arguments[++i]).value_or(0);
      if (most < 1 || most > INT64_MAX / 16) return call.Fail("ERR COUNT must be > 0");
    } else if (call.Is(i, "justid")) {
      only_ids = true;
    } else {
      return call.Fail(kSyntaxError);
    }
  }
  const Item item = call.FindToWrite();
  const std::optional<StreamGroup> group = FindNamedGroup(call, item);
  if (!group) return;
  Claim claim(call, item, *group, *least_idle_ms);
  claim.set_only_ids(only_ids);
  StreamId cursor;
  int64_t looks_left = most * kLooksPerClaim;
  item.stream().WalkPending(call.arguments[2], *first, StreamId::Max(), false,
                            [&](StreamId id, const PendingEntry& /*pending*/) {
                              if (looks_left-- > 0 && std::cmp_less(claim.handled(), most)) {
                                return claim.Try(id);
                              }
                              cursor = id;
                              return false;
                            });
  if (call.stopped() || !claim.CheckReplySize()) return;
  call.reply.Array(3);
  ReplyId(call.reply, cursor);
  claim.WriteClaimed();
  claim.WriteDeleted();
  claim.Apply();
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kPendingCommands = std::to_array<Command>({
    {"xack", -4, kWrite, kFirst, XAck, "key group id...",
     "Confirms entries, so that they are no longer pending.", kFast},
    {"xpending", -3, kRead, kFirst, XPending, "key group [[IDLE ms] low high count [consumer]]",
     "Sums up the group's pending entries, or lists a range of them."},
    {"xclaim", -6, kWrite, kFirst, XClaim,
     "key group consumer idle-ms id... [IDLE ms] [TIME unix-ms] [RETRYCOUNT n] [FORCE] [JUSTID] "
     "[LASTID id]",
     "Gives the consumer those of the pending entries that have been idle so long.", kFast},
    {"xautoclaim", -6, kWrite, kFirst, XAutoClaim,
     "key group consumer idle-ms cursor [COUNT n] [JUSTID]",
     "XCLAIM on the pending entries from the cursor on.", kFast},
});

}  // namespace

std::span<const Command> PendingCommands() { return kPendingCommands; }

}  // namespace lapse
