#include "node/gate.h"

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

KeyList KeysOf(const Command& command, Arguments arguments) {
  if (command.keys == Command::Keys::kFirst) return {arguments.subspan(1, 1)};
  return {arguments.subspan(1), command.keys == Command::Keys::kPairs ? size_t{2} : size_t{1}};
}

}  // namespace

Gate::Gate(Node& node)
    : node_(node),
      sink_(node.log()),
      accessor_(node.store(), node.deadline_clock(), sink_, std::random_device()()),
      counters_(node.counters().NewSet()) {}

void Gate::Run(Session& session, const Command* command, Arguments arguments, Reply& reply) {
  if (command == nullptr) {
    counters_.Add(Counter::kErrorReplies);
    return reply.Error(UnknownCommand(arguments));
  }
  Call call{node_, session, *command, arguments, reply, counters_};
  if (!FitsArity(*command, arguments.size())) return call.FailArity();
  if (command->keys == Command::Keys::kNone) return Admit(call);
  const uint64_t sequence_before = sink_.last_sequence();
  RunLocked(call);
  // A read may have expired a key, but its reply does not depend on that being kept.
  if (command->writes() && sink_.last_sequence() != sequence_before) {
    session.written_sequence = sink_.last_sequence();
  }
}

void Gate::RunLocked(Call& call) {
  Transaction transaction = call.command.keys == Command::Keys::kKeyspace
                                ? Transaction(accessor_, kAllStripes)
                                : Transaction(accessor_, KeysOf(call.command, call.arguments));
  call.transaction = &transaction;
  Admit(call);
  call.transaction = nullptr;
}

// It runs under the command's locks, so a sync cannot begin between check and use.
void Gate::Admit(Call& call) {
  const Command::Access access = call.command.access;
  if (access == Command::Access::kWrite) {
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
  call.command.run(call);
  counters_.Add(Counter::kCommands);
}

}  // namespace lapse
