#include <array>
#include <optional>

#include "absl/strings/str_cat.h"
#include "node/commands/streams/families.h"
#include "node/commands/streams/streams.h"

namespace lapse {
namespace {

// The arguments of XGROUP, and the stream that they name.
struct GroupTarget {
  Item item;
  std::string_view name;
  std::optional<StreamGroup> group;
  bool makes_stream = false;
  int64_t entries_read = StreamGroup::kUnknown;
};

std::optional<GroupTarget> FindGroupTarget(const Call& call, bool needs_group) {
  GroupTarget target{.name = call.arguments[3]};
  for (size_t i = 5; i < call.arguments.size(); ++i) {
    if (call.Is(1, "create") && call.Is(i, "mkstream")) {
      target.makes_stream = true;
    } else if (call.Is(i, "entriesread") && i + 1 < call.arguments.size()) {
      const std::optional<int64_t> count = call.IntegerAt(++i);
      if (!count) return std::nullopt;
      if (*count < -1) return call.Refuse("ERR value for ENTRIESREAD must be positive or -1");
      target.entries_read = *count;
    } else {
      return call.Refuse(absl::StrCat("ERR unknown subcommand or wrong number of arguments for '",
                                      call.Excerpt(1), "'. Try XGROUP HELP."));
    }
  }
  target.item = call.FindToWrite(2);
  if (!call.Expect(target.item, kStream)) return std::nullopt;
  if (!target.item && !target.makes_stream) {
    return call.Refuse(
        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to "
        "use the MKSTREAM option to create an empty stream automatically.");
  }
  target.group = target.item.stream().FindGroup(target.name);
  if (target.group || !needs_group) return target;
  FailNoGroup(call, call.arguments[2], target.name);
  return std::nullopt;
}

// The row cannot ask for room, since its other subcommands free memory.
bool CheckRoomToCreate(const Call& call) {
  const bool evicts = call.transaction->eviction().policy.order != EvictionPolicy::Order::kNone;
  return evicts || !call.store().over_limit() || call.Deny(kOutOfMemory);
}

void ApplyToGroup(const Call& call, GroupTarget& target, const StreamEdit& edit,
                  std::string_view event) {
  ApplyEdit(call, target.item, edit);
  call.Announce(EventClass::kStream, event, target.item);
}

void WakeReaders(const Call& call) {
  call.store().key_queues().Signal(call.session.database, kStream, call.arguments[2]);
}

void CreateGroup(const Call& call) {
  std::optional<GroupTarget> target = FindGroupTarget(call, false);
  if (!target) return;
  const StreamHead head = target->item.stream().head();
  const std::optional<StreamId> id = call.Is(4, "$") ? head.last_id : IdAt(call, 4);
  if (!id) return;
  if (target->group) return call.Fail("BUSYGROUP Consumer Group name already exists");
  if (!CheckRoomToCreate(call)) return;
  StreamEdit edit;
  if (!target->item) edit.PutHead(head);
  edit.PutGroup(target->name, {*id, target->entries_read});
  ApplyToGroup(call, *target, edit, "xgroup-create");
  call.reply.Ok();
}

void SetGroupId(const Call& call) {
  std::optional<GroupTarget> target = FindGroupTarget(call, true);
  if (!target) return;
  const std::optional<StreamId> id =
      call.Is(4, "$") ? target->item.stream().head().last_id : IdOrEndAt(call, 4);
  if (!id) return;
  StreamEdit edit;
  edit.PutGroup(target->name,
                {*id, target->entries_read, target->group.value_or(StreamGroup()).pending});
  ApplyToGroup(call, *target, edit, "xgroup-setid");
  WakeReaders(call);
  call.reply.Ok();
}

void DestroyGroup(const Call& call) {
  std::optional<GroupTarget> target = FindGroupTarget(call, false);
  if (!target) return;
  call.reply.Boolean(target->group.has_value());
  if (!target->group) return;
  const StreamView stream = target->item.stream();
  const std::string_view name = target->name;
  StreamEdit edit;
  edit.RemoveGroup(name);
  stream.WalkConsumers(name, [&](std::string_view consumer, const StreamConsumer& /*state*/) {
    edit.RemoveConsumer(name, consumer);
  });
  stream.WalkPending(name, {}, StreamId::Max(), false,
                     [&](StreamId id, const PendingEntry& /*pending*/) {
                       edit.RemovePending(name, id);
                       return true;
                     });
  ApplyToGroup(call, *target, edit, "xgroup-destroy");
  WakeReaders(call);
}

void CreateConsumer(const Call& call) {
  std::optional<GroupTarget> target = FindGroupTarget(call, true);
  if (!target) return;
  if (target->item.stream().FindConsumer(target->name, call.arguments[4])) {
    return call.reply.Integer(0);
  }
  if (!CheckRoomToCreate(call)) return;
  StreamEdit edit;
  edit.PutConsumer(target->name, call.arguments[4], {.seen_ms = call.transaction->now_ms()});
  ApplyToGroup(call, *target, edit, "xgroup-createconsumer");
  call.reply.Integer(1);
}

void DeleteConsumer(const Call& call) {
  std::optional<GroupTarget> target = FindGroupTarget(call, true);
  if (!target) return;
  const StreamView stream = target->item.stream();
  const std::optional<StreamConsumer> consumer =
      stream.FindConsumer(target->name, call.arguments[4]);
  if (!consumer) return call.reply.Integer(0);
  StreamGroup group = target->group.value_or(StreamGroup());
  group.pending -= consumer->pending;
  StreamEdit edit;
  edit.PutGroup(target->name, group);
  edit.RemoveConsumer(target->name, call.arguments[4]);
  uint64_t left = consumer->pending;
  stream.WalkPending(target->name, {}, StreamId::Max(), false,
                     [&](StreamId id, const PendingEntry& pending) {
                       if (pending.consumer == call.arguments[4]) {
                         edit.RemovePending(target->name, id);
                         --left;
                       }
                       return left > 0;
                     });
  ApplyToGroup(call, *target, edit, "xgroup-delconsumer");
  call.reply.Count(consumer->pending);
}

constexpr auto kGroupSubcommands = std::to_array<Subcommand>({
    {"create", 5, SIZE_MAX, CreateGroup,
     "key group id [MKSTREAM] [ENTRIESREAD n]: makes a group that begins after the id, or after "
     "`$`."},
    {"setid", 5, SIZE_MAX, SetGroupId, "key group id [ENTRIESREAD n]: moves the group to the id."},
    {"destroy", 4, 4, DestroyGroup, "key group: removes the group."},
    {"createconsumer", 5, 5, CreateConsumer, "key group consumer: adds a consumer."},
    {"delconsumer", 5, 5, DeleteConsumer,
     "key group consumer: removes a consumer and its pending entries."},
});

constexpr auto kGroupCommands = std::to_array<Command>({
    {"xgroup", -2, Command::Access::kWrite, Command::Keys::kSecond, BySubcommand,
     "CREATE key group id [MKSTREAM] [ENTRIESREAD n]|SETID key group id [ENTRIESREAD n]|DESTROY "
     "key group|"
     "CREATECONSUMER key group consumer|DELCONSUMER key group consumer|HELP",
     "Makes, moves and removes consumer groups and their consumers.", 0, Command::Group::kOfFamily,
     kGroupSubcommands},
});

}  // namespace

std::span<const Command> GroupCommands() { return kGroupCommands; }

}  // namespace lapse
