#include "node/gate.h"

#include <algorithm>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/text.h"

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

}  // namespace

Gate::Gate(Node& node)
    : node_(node),
      sink_(node.log()),
      accessor_(node.store(), node.deadline_clock(), sink_, std::random_device()()),
      evictor_(accessor_, node.clock()),
      counters_(node.counters().NewSet()) {}

void Gate::Run(Session& session, Arguments arguments, Reply& reply) {
  BeginBatch();
  Run(session, FindCommand(arguments[0]), arguments, reply);
  if (Evict()) node_.hooks().wake_expiry();
}

void Gate::Run(Session& session, const Command* command, Arguments arguments, Reply& reply) {
  if (command == nullptr) {
    counters_.Add(Counter::kErrorReplies);
    return reply.Error(UnknownCommand(arguments));
  }
  Call call{node_, session, *command, arguments, reply, counters_};
  if (!FitsArity(*command, arguments.size())) return call.FailArity();
  if (command->keys == Command::Keys::kNone) return Admit(call, true);
  const bool has_room = command->access != Command::Access::kGrow || MakeRoom(arguments);
  const uint64_t sequence_before = sink_.last_sequence();
  RunLocked(call, has_room);
  // A read may have expired a key, but its reply does not depend on that being kept.
  if (command->writes() && sink_.last_sequence() != sequence_before) {
    session.written_sequence = sink_.last_sequence();
  }
}

bool Gate::MakeRoom(Arguments arguments) {
  const MemoryLimit& limit = node_.store().limit();
  if (limit.bytes() == SIZE_MAX) return true;
  size_t bytes = 0;
  for (const std::string_view argument : arguments) bytes += sizeof(Entry) + argument.size();
  if (!limit.Admits(bytes)) return false;
  return evictor_.MakeRoom(absl::InfiniteDuration()) == Evictor::Room::kEnough;
}

void Gate::RunLocked(Call& call, bool has_room) {
  Transaction transaction = call.command.keys == Command::Keys::kKeyspace
                                ? Transaction(accessor_, kAllStripes)
                                : Transaction(accessor_, KeysOf(call.command, call.arguments));
  call.transaction = &transaction;
  Admit(call, has_room);
  call.transaction = nullptr;
}

// It runs under the command's locks, so a sync cannot begin between check and use.
void Gate::Admit(Call& call, bool has_room) {
  const Command::Access access = call.command.access;
  if (call.command.writes()) {
    if (node_.is_replica()) {
      return call.Fail("READONLY You can't write against a read only replica.");
    }
    if (node_.log().failing()) {
      return call.Fail(
          absl::StrCat("MISCONF Errors writing to the AOF file: ", node_.log().error().message()));
    }
  }
  if (access != Command::Access::kAlways && node_.loading()) {
    return call.Fail("LOADING Redis is loading the dataset in memory");
  }
  if (!has_room) return call.Fail(kOutOfMemory);
  call.command.run(call);
  counters_.Add(Counter::kCommands);
}

}  // namespace lapse
