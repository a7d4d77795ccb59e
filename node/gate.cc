#include "node/gate.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/read_bounds.h"

namespace lapse {
namespace {

std::string UnknownCommand(Arguments arguments) {
  constexpr size_t kBytesShown = 128;
  std::string shown;
  for (const std::string_view argument : arguments.subspan(1)) {
    if (shown.size() >= kBytesShown) break;
    absl::StrAppend(&shown, "'", ToAbsl(argument.substr(0, kBytesShown - shown.size())), "' ");
  }
  return absl::StrCat("ERR unknown command '", ToAbsl(arguments[0].substr(0, kBytesShown)),
                      "', with args beginning with: ", shown);
}

bool FitsArity(const Command& command, size_t count) {
  if (command.keys == Command::Keys::kPairs && count % 2 == 0) return false;
  return command.arity < 0 ? count >= static_cast<size_t>(-command.arity)
                           : count == static_cast<size_t>(command.arity);
}

// The number itself is among the names, and a bad one is left for the command to refuse.
KeyList CountedKeys(Arguments arguments, size_t count_index) {
  const auto count = static_cast<uint64_t>(ParseInteger(arguments[count_index]).value_or(0));
  return {arguments.subspan(1, count_index + std::min(count, arguments.size() - 1 - count_index))};
}

KeyList KeysOf(const Command& command, Arguments arguments) {
  using enum Command::Keys;
  switch (command.keys) {
    case kFirst:
      return {arguments.subspan(1, 1)};
    case kSecond:
      return {arguments.subspan(2, arguments.size() > 2 ? 1 : 0)};
    case kFirstTwo:
      return {arguments.subspan(1, 2)};
    case kPairs:
      return {arguments.subspan(1), 2};
    case kCounted:
      return CountedKeys(arguments, 1);
    case kFirstAndCounted:
      return CountedKeys(arguments, 2);
    case kNone:
    case kAll:
    case kKeyspace:
      break;
  }
  return {arguments.subspan(1)};
}

// No two gates are made in the same nanosecond, unless a test holds the clock still.
uint64_t SeedFor(const Node& node) {
  return Random(node.id() + absl::ToInt64Nanoseconds(node.uptime())).Next();
}

}  // namespace

Gate::Gate(Node& node)
    : node_(node),
      sink_(node.log()),
      accessor_(node.store(), node.deadline_clock(), sink_, SeedFor(node)),
      evictor_(accessor_, node.clock()),
      counters_(node.counters().NewSet()),
      timer_(node, counters_) {}

void Gate::BeginBatch(size_t commands) {
  const absl::Duration now = node_.clock().Monotonic();
  node_.store().use_clock().Advance(now);
  timer_.BeginBatch(now, commands);
}

void Gate::Run(Session& session, Arguments arguments, Reply& reply) {
  if (!timer_.in_batch()) BeginBatch();
  Run(session, FindCommand(arguments[0]), arguments, reply);
  if (Evict()) node_.hooks().wake_expiry();
}

void Gate::Run(Session& session, const Command* command, Arguments arguments, Reply& reply) {
  if (command == nullptr) {
    counters_.AddError("ERR");
    timer_.OnNotRun();
    // Before login they may hold a password, as those of HELLO do, and clients log errors.
    return reply.Error(UnknownCommand(node_.LocksOut(session) ? arguments.first(1) : arguments));
  }
  Call call{node_, session, *command, arguments, reply, counters_};
  Count(call, Dispatch(call));
  if (session.parking && !call.parked) session.parking.reset();
}

bool Gate::Dispatch(Call& call) {
  const Command& command = call.command;
  if (!FitsArity(command, call.arguments.size())) {
    call.FailArity();
    return false;
  }
  if (node_.LocksOut(call.session) && command.access != Command::Access::kBeforeLogin) {
    return call.Deny(kNoAuth);
  }
  if (command.keys != Command::Keys::kNone) return RunWithKeys(call);
  if (!Admit(call, true)) return false;
  command.run(call);
  return true;
}

bool Gate::MakeRoom(Arguments arguments) {
  const MemoryLimit& limit = node_.store().limit();
  if (limit.bytes() == SIZE_MAX) return true;
  size_t bytes = 0;
  for (const std::string_view argument : arguments) bytes += sizeof(Entry) + argument.size();
  if (!limit.Admits(bytes)) return false;
  return evictor_.MakeRoom(absl::InfiniteDuration()) == Evictor::Room::kEnough;
}

bool Gate::RunWithKeys(Call& call) {
  const Command& command = call.command;
  if (command.writes() && node_.store().due_policy() != DuePolicy::kExpire && !node_.is_replica()) {
    node_.RefreshDuePolicy();
  }
  const bool has_room = command.access != Command::Access::kGrow || MakeRoom(call.arguments);
  const uint64_t groups_before = sink_.groups();
  {
    Transaction transaction = command.keys == Command::Keys::kKeyspace
                                  ? Transaction(accessor_, kAllStripes)
                                  : Transaction(accessor_, KeysOf(command, call.arguments));
    call.transaction = &transaction;
    if (!Admit(call, has_room)) return false;
    command.run(call);
    const Lineage& lineage = node_.journal().lineage();
    if (command.writes() && lineage_version_ != lineage.version()) {
      lineage_version_ = lineage.version();
      epoch_ = Token::Of(lineage.PositionAt(UINT64_MAX));
    }
  }
  Session& session = call.session;
  const Log& log = node_.log();
  // A read may have expired a key, but its reply does not depend on that being kept.
  const bool wrote = command.writes() && sink_.groups() != groups_before;
  if (wrote) {
    session.owed.written_sequence = sink_.last_sequence();
  } else if (log.commits_on_sync()) {
    session.owed.seen_sequence = log.last_sequence();
  }
  if (!command.writes()) return true;
  // A write that changed nothing still vouches for what it found.
  session.last_write = epoch_;
  session.last_write.sequence = wrote ? sink_.last_sequence() : log.last_sequence();
  return true;
}

// It runs under the command's locks, so the node's state cannot change between check and use.
bool Gate::Admit(const Call& call, bool has_room) {
  if (call.command.access <= Command::Access::kAlways) return true;
  const bool replica = node_.is_replica();
  if (replica && call.command.writes()) {
    return call.Deny("READONLY You can't write against a read only replica.");
  }
  if (replica && !node_.live_options().serve_stale_data && !node_.links().upstream_connected()) {
    return call.Deny(
        "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
  }
  if (node_.loading()) return call.Deny("LOADING Redis is loading the dataset in memory");
  if (call.command.writes()) return AdmitWrite(call, has_room);
  if (call.transaction == nullptr || (!replica && call.session.bound.after.empty())) return true;
  return MeetsReadBound(call);
}

bool Gate::AdmitWrite(const Call& call, bool has_room) {
  if (node_.log().failing()) {
    return call.Deny(
        absl::StrCat("MISCONF Errors writing to the AOF file: ", node_.log().error().message()));
  }
  // Writes are paused, or the role is changing.
  if (call.transaction->due_policy() != DuePolicy::kExpire) {
    call.Wait(absl::InfiniteDuration());
    // Made after its client had given up, the write could overwrite that client's next one.
    call.session.parking->endless = true;
    return false;
  }
  if (!node_.HasEnoughReplicas()) return call.Deny("NOREPLICAS Not enough good replicas to write.");
  return has_room || call.Deny(kOutOfMemory);
}

void Gate::Count(const Call& call, bool ran) {
  const size_t command = call.command.number;
  if (call.failed) counters_.Add(command, ran ? Tally::kFailed : Tally::kRejected);
  if (!ran || call.parked) return timer_.OnNotRun();
  counters_.Add(command, Tally::kCalls);
  timer_.OnRan(call);
}

}  // namespace lapse
