// The parts of Gate that take the commands of a transaction or a script.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/exec/former_primary.h"
#include "node/exec/gate.h"
#include "node/exec/multi.h"
#include "node/exec/unknown.h"

namespace lapse {
namespace {

// Commands such as COPY log far more than their own size, and a group is held in memory whole.
size_t MaxGroupBytes(const Core& core) {
  constexpr size_t kLeastBytes = size_t{256} << 20;
  return std::max(kLeastBytes, 2 * core.live_options().query_buffer_bytes);
}

}  // namespace

bool Gate::Queue(Call& call) {
  const Command& command = call.command;
  if (command.Has(Command::kNoMulti)) {
    return call.Deny(
        absl::StrCat("ERR Command '", ToAbsl(command.name), "' not allowed inside a transaction"));
  }
  call.has_room = command.access != Command::Access::kGrow || MakeRoom(call.arguments);
  if (!Admit(call) || !call.session.multi->Queue(call)) return false;
  call.reply.Status("QUEUED");
  return true;
}

void Gate::RunInside(const Call& outer, Session& session, const Command* command,
                     Arguments arguments, Reply& reply) {
  if (command == nullptr) {
    counters_.AddError("ERR");
    return reply.Error(UnknownCommand(arguments));
  }
  Call call{core_, session, *command, arguments, reply, counters_, *this};
  call.transaction = outer.transaction;
  call.inside = true;
  call.has_room = outer.has_room;
  const bool admitted = AdmitInside(outer, call);
  if (admitted) command->run(call);
  // A script within an EXEC passes on that it has written.
  outer.writing = outer.writing || call.writing || (admitted && command->writes());
  CountUntimed(call, admitted);
}

bool Gate::AdmitInside(const Call& outer, const Call& call) {
  const Command& command = call.command;
  if (!FitsArity(command, call.arguments.size())) {
    call.FailArity();
    return false;
  }
  if (outer.command.Has(Command::kRunsScript) &&
      command.Has(Command::kNoScript | Command::kRunsLast)) {
    return call.Deny("ERR This Redis command is not allowed from script");
  }
  if (!command.writes()) return true;
  if (!outer.writing && !AdmitFirstWrite(outer, call)) return false;
  if (sink_.pending_bytes() > MaxGroupBytes(core_)) {
    return call.Deny({v1::ERROR_REASON_TOO_BIG,
                      absl::StrCat("TOOBIG the transaction has logged over ", MaxGroupBytes(core_),
                                   " bytes, a limit that client-query-buffer-limit sets")});
  }
  // Nothing is evicted inside, so this is all that bounds its growth.
  const int64_t added_bytes = std::max<int64_t>(call.transaction->added_bytes(), 0);
  return command.access != Command::Access::kGrow ||
         std::cmp_less_equal(added_bytes, core_.store().limit().bytes()) || call.Deny(kOutOfMemory);
}

// After this one, none is refused for the node's state, which would leave the work half done.
bool Gate::AdmitFirstWrite(const Call& outer, const Call& call) {
  if (!outer.command.Has(Command::kMayWrite)) {
    return call.Deny("ERR Write commands are not allowed from read-only scripts.");
  }
  const bool may_append = core_.store().takes_writes();
  if (!core_.has_latest_writes() || (!may_append && !core_.log().failing())) {
    if (KnewItAsPrimary(outer)) outer.session.closing = true;
    return call.Deny(kReadOnly);
  }
  if (!may_append) return DenyWhileLogFails(call);
  return AdmitWrite(call);
}

void Gate::SettleAfterTransaction(const SharedMessage& message) {
  // A script may publish far more than the relay keeps, and a weak pointer holds some memory.
  if (unsettled_.size() == unsettled_.capacity()) {
    std::erase_if(unsettled_, [](const auto& earlier) { return earlier.expired(); });
    unsettled_.reserve(2 * unsettled_.size());
  }
  unsettled_.push_back(message);
}

void Gate::SettleMessages() {
  for (const auto& unsettled : std::exchange(unsettled_, {})) {
    if (const SharedMessage message = unsettled.lock()) {
      message->sequence = core_.log().last_sequence();
    }
  }
  core_.log().files().WakeReaders();
}

void Gate::RunLast(Session& session, const Command& command, Arguments arguments, Reply& reply) {
  Call call{core_, session, command, arguments, reply, counters_, *this};
  const bool admitted = Admit(call);
  if (admitted) command.run(call);
  if (!call.parked) session.parking.reset();
  CountUntimed(call, admitted);
}

}  // namespace lapse
