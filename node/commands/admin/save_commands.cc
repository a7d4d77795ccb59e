// Redis's three ways to write the data out. In Lapse each one compacts the log.

#include <array>

#include "absl/strings/str_cat.h"
#include "node/commands/admin/families.h"
#include "node/core/core.h"
#include "node/exec/call.h"

namespace lapse {
namespace {

bool CheckDurable(const Call& call) {
  return call.core.journal().durable() ||
         call.Deny("ERR this node keeps nothing on disk, since appendonly is no");
}

void Save(Call& call) {
  if (!CheckDurable(call)) return;
  Compactor& compactor = call.core.compactor();
  const uint64_t awaited =
      call.session.parking ? *call.session.parking->awaited : compactor.Request();
  const Compactor::State state = compactor.state();
  if (state.ended < awaited) {
    call.Wait(WaitReason::kTask);
    call.session.parking->awaited = awaited;
  } else if (state.last_status.ok()) {
    call.reply.Ok();
  } else {
    call.Fail(absl::StrCat("ERR ", state.last_status.message()));
  }
}

void StartInBackground(const Call& call, const char* what) {
  if (!CheckDurable(call)) return;
  const bool running = call.core.compactor().state().running;
  call.core.compactor().Request();
  call.reply.Status(absl::StrCat("Background ", what, running ? " scheduled" : " started"));
}

void BgSave(Call& call) {
  const size_t count = call.arguments.size();
  if (count > 2 || (count == 2 && !call.Is(1, "schedule"))) return call.Fail(kSyntaxError);
  StartInBackground(call, "saving");
}

void BgRewriteAof(Call& call) { StartInBackground(call, "append only file rewriting"); }

void LastSave(Call& call) { call.reply.Integer(call.core.LastSaveUnixSeconds()); }

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kSaveCommands = std::to_array<Command>({
    {"save", 1, kRead, kNone, Save, "",
     "Compacts the log, and answers when that is on disk. Other clients are served meanwhile.",
     kNoScript | kNoMulti | kAdmin},
    {"bgsave", -1, kRead, kNone, BgSave, "[SCHEDULE]", "SAVE that answers at once.",
     kNoScript | kRunsLast | kAdmin},
    {"bgrewriteaof", 1, kRead, kNone, BgRewriteAof, "", "The same as BGSAVE.",
     kNoScript | kRunsLast | kAdmin},
    {"lastsave", 1, kAlways, kNone, LastSave, "",
     "Returns the Unix time of the last compaction, or else of the start.",
     kRunsLast | kFast | kAdmin},
});

}  // namespace

std::span<const Command> SaveCommands() { return kSaveCommands; }

}  // namespace lapse
