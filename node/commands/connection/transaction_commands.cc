#include <array>
#include <memory>
#include <string_view>

#include "node/commands/connection/connections.h"
#include "node/commands/connection/families.h"
#include "node/exec/call.h"
#include "node/exec/multi.h"

namespace lapse {
namespace {

constexpr std::string_view kUseAtomicBatch = "use an `atomic` operation of a batch instead";

Multi& MultiOf(const Call& call) {
  if (call.session.multi == nullptr) call.session.multi = std::make_shared<Multi>(NodeOf(call));
  return *call.session.multi;
}

void Begin(Call& call) {
  if (!CheckStateful(call, kUseAtomicBatch)) return;
  MultiOf(call);
  call.session.queueing = true;
  call.reply.Ok();
}

void Exec(Call& call) {
  if (!CheckStateful(call, kUseAtomicBatch)) return;
  const std::shared_ptr<Multi> multi = call.session.multi;
  if (multi == nullptr || !(call.session.queueing || multi->begun())) {
    return call.Fail("ERR EXEC without MULTI");
  }
  if (multi->doomed()) {
    call.Fail("EXECABORT Transaction discarded because of previous errors.");
  } else {
    multi->Execute(call);
  }
  if (!call.parked) EndTransaction(call.session);
}

void Discard(Call& call) {
  if (!CheckStateful(call, kUseAtomicBatch)) return;
  if (!call.session.queueing) return call.Fail("ERR DISCARD without MULTI");
  EndTransaction(call.session);
  call.reply.Ok();
}

void Watch(Call& call) {
  if (CheckStateful(call, kUseAtomicBatch) && MultiOf(call).Watch(call)) call.reply.Ok();
}

void Unwatch(Call& call) {
  if (!CheckStateful(call, kUseAtomicBatch)) return;
  if (!call.inside) EndTransaction(call.session);
  call.reply.Ok();
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kTransactionCommands = std::to_array<Command>({
    {"multi", 1, kAlways, kNone, Begin, "",
     "Begins a transaction: the commands that follow are queued.",
     kNoScript | kNoMulti | kNotQueued | kFast | kWhileBusy},
    {"exec", 1, kAlways, kNone, Exec, "",
     "Runs the queued commands as one, or returns nil if a watched key has changed.",
     kNoScript | kNotQueued | kWhileBusy},
    {"discard", 1, kAlways, kNone, Discard, "", "Drops the queued commands and the watches.",
     kNoScript | kNotQueued | kFast | kWhileBusy},
    {"watch", -2, kAlways, kAll, Watch, "key...",
     "Makes the next EXEC run only if the keys stay as they are.",
     kNoScript | kNoMulti | kNotQueued | kFast},
    {"unwatch", 1, kAlways, kNone, Unwatch, "", "Drops the watches.",
     kNoScript | kFast | kWhileBusy},
});

}  // namespace

std::span<const Command> TransactionCommands() { return kTransactionCommands; }

}  // namespace lapse
