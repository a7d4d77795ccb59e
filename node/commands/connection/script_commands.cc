#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/commands/connection/families.h"
#include "node/exec/call.h"
#include "node/exec/error_status.h"
#include "node/exec/former_primary.h"
#include "node/exec/gate.h"
#include "node/scripts/engine.h"

namespace lapse {
namespace {

using scripts::Engine;
using scripts::Script;

constexpr std::string_view kNoSuchScript = "NOSCRIPT No matching script.";
// Clients read replies by recursion, and Protobuf's parsers stop at 100 messages.
constexpr int kMaxRespDepth = 256;
constexpr int kMaxGrpcDepth = 32;

class ScriptHost final : public scripts::Host {
 public:
  ScriptHost(const Call& call, bool read_only)
      : call_(call),
        read_only_(read_only),
        store_bytes_before_(call.transaction->added_bytes()),
        session_{.database = call.session.database, .logged_in = true} {}

  size_t RunCommand(Arguments arguments, RecordedReply& reply) override {
    const Command* command = call_.gate.commands().Find(arguments[0]);
    if (const std::string_view error = Refusal(command, arguments); !error.empty()) {
      reply.Error(error);
      return 0;
    }
    call_.gate.RunInside(call_, session_, command, arguments, reply);
    published_ = published_ || Publishes(*command);
    const v1::ErrorReason reason = reply.TakeReason();
    if (!command->writes()) return 0;
    if (reason != v1::ERROR_REASON_UNSPECIFIED) refusal_ = reason;
    // Writes wait in memory until the script ends, even those that overwrite each other.
    for (const std::string_view argument : arguments) logged_bytes_ += argument.size();
    const int64_t stored_bytes = call_.transaction->added_bytes() - store_bytes_before_;
    const int64_t bytes = std::max({spent_bytes_, logged_bytes_, stored_bytes});
    return bytes - std::exchange(spent_bytes_, bytes);
  }

  bool HasCommand(std::string_view name) const override {
    return call_.gate.commands().Find(name) != nullptr;
  }

  // Whether running the script again would repeat something.
  bool has_effects() const { return call_.writing || published_; }
  // Why the node has refused its writes, if it may be sent again later or elsewhere.
  v1::ErrorReason refusal() const { return has_effects() ? v1::ErrorReason{} : refusal_; }

 private:
  static bool Publishes(const Command& command) { return command.name.ends_with("publish"); }

  std::string_view Refusal(const Command* command, Arguments arguments) const {
    if (command == nullptr) return "ERR Unknown command called from script";
    if (!command->Takes(arguments.size())) {
      return "ERR Wrong number of args calling command from script";
    }
    if (read_only_ && (command->writes() || Publishes(*command))) {
      return "ERR Write commands are not allowed from read-only scripts.";
    }
    return {};
  }

  const Call& call_;
  const bool read_only_;
  const int64_t store_bytes_before_;
  // Its own, so that a SELECT ends with the script.
  Session session_;
  v1::ErrorReason refusal_{};
  bool published_ = false;
  int64_t logged_bytes_ = 0;
  int64_t spent_bytes_ = 0;
};

// The one place where a text gets a reason. It is the script's, even if a command gave it.
void FailScript(const Call& call, std::string_view error, v1::ErrorReason refusal = {}) {
  // A status travels in a header, and clients take 8 KiB of those.
  constexpr size_t kMaxGrpcErrorBytes = 1024;
  // An EXEC that has no room left still tells how each script failed.
  constexpr size_t kShortErrorBytes = 256;
  if (!call.session.stateless) {
    return call.Fail(error.substr(0, std::max(call.session.reply_room, kShortErrorBytes)));
  }
  error = error.substr(0, kMaxGrpcErrorBytes);
  const v1::ErrorReason reason = ReasonNamedBy(error);
  // The other codes speak for the node, and an SDK would send the script again.
  const bool misleads =
      reason != refusal && StatusCodeOf(reason) != absl::StatusCode::kInvalidArgument;
  misleads ? call.Fail(absl::StrCat("ERR ", ToAbsl(error))) : call.Fail({reason, error});
}

void Answer(const Call& call, const ScriptHost& host, const RecordedReply& result) {
  if (const RecordedReply::Part first = result.front(); first.kind == RecordedReply::Kind::kError) {
    return FailScript(call, first.text, host.refusal());
  }
  const size_t max_bytes = call.core.live_options().max_reply_bytes;
  if (result.size() <= std::min(call.session.reply_room, max_bytes)) {
    return result.Play(0, result.size(), call.reply);
  }
  const bool of_message = call.session.stateless && result.size() <= max_bytes;
  const std::string excess = absl::StrCat(" reply of ", result.size(), " bytes does not fit in ",
                                          of_message ? "grpc-max-message-size" : "max-reply-size");
  // An SDK takes TOOBIG to mean that nothing was done.
  if (host.has_effects()) return call.Fail("ERR the script ran, but its" + excess);
  call.Fail({v1::ERROR_REASON_TOO_BIG, "TOOBIG a" + excess});
}

// A script that declares its flags is refused before it starts, or not at all.
bool AdmitDeclared(Call& call, const scripts::Declaration& declaration) {
  if (declaration.no_writes) return true;
  if (!call.command.Has(Command::kMayWrite)) {
    return call.Deny("ERR Can not execute a script with write flag using *_ro command.");
  }
  if (!call.core.has_latest_writes()) {
    return DenyAndRedirect(call, {v1::ERROR_REASON_READ_ONLY,
                                  "READONLY Can't run script with write flag on readonly replica"});
  }
  call.has_room = call.has_room || declaration.allow_oom;
  return call.has_room || call.Deny(kOutOfMemory);
}

std::optional<size_t> KeyCount(const Call& call) {
  const std::optional<int64_t> count = call.IntegerAt(2);
  if (!count) return std::nullopt;
  if (*count < 0) return call.Refuse("ERR Number of keys can't be negative");
  if (std::cmp_greater(*count, call.arguments.size() - 3)) {
    return call.Refuse("ERR Number of keys can't be greater than number of args");
  }
  return *count;
}

void RunScript(Call& call, Engine& engine, Script& script, size_t key_count)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(engine.mutex()) {
  if (script.declaration && !AdmitDeclared(call, *script.declaration)) return;
  const bool read_only = !call.command.Has(Command::kMayWrite) ||
                         (script.declaration && script.declaration->no_writes);
  if (!read_only && call.WaitForPins(call.arguments.subspan(3, key_count))) return;
  ScriptHost host(call, read_only);
  const absl::Status status =
      engine.Run(script,
                 {.host = host,
                  .keys = call.arguments.subspan(3, key_count),
                  .values = call.arguments.subspan(3 + key_count),
                  .random_seed = call.transaction->random().Next(),
                  .max_reply_depth = call.session.stateless ? kMaxGrpcDepth : kMaxRespDepth,
                  .ascii_lines = call.session.stateless},
                 [&](const RecordedReply& result) { Answer(call, host, result); });
  if (!status.ok()) FailScript(call, MessageOf(status), host.refusal());
}

void Eval(Call& call) {
  const std::optional<size_t> key_count = KeyCount(call);
  if (!key_count) return;
  Engine& engine = NodeOf(call).scripts();
  const MutexLock lock(engine.mutex());
  const absl::StatusOr<Script*> script = engine.Add(call.arguments[1], false);
  if (!script.ok()) return FailScript(call, MessageOf(script.status()));
  RunScript(call, engine, **script, *key_count);
}

void EvalSha(Call& call) {
  if (call.arguments[1].size() != sizeof(scripts::Sha1Hex)) return call.Fail(kNoSuchScript);
  const std::optional<size_t> key_count = KeyCount(call);
  if (!key_count) return;
  Engine& engine = NodeOf(call).scripts();
  const MutexLock lock(engine.mutex());
  Script* script = engine.Find(call.arguments[1]);
  if (script == nullptr) return call.Fail(kNoSuchScript);
  RunScript(call, engine, *script, *key_count);
}

void ScriptLoad(const Call& call) {
  Engine& engine = NodeOf(call).scripts();
  const MutexLock lock(engine.mutex());
  const absl::StatusOr<Script*> script = engine.Add(call.arguments[2], true);
  if (!script.ok()) return FailScript(call, MessageOf(script.status()));
  call.reply.Bulk(scripts::ViewOf((*script)->sha));
}

void ScriptExists(const Call& call) {
  if (!call.CheckArraySize(call.arguments.size() - 2, 0)) return;
  call.reply.Array(call.arguments.size() - 2);
  Engine& engine = NodeOf(call).scripts();
  const MutexLock lock(engine.mutex());
  for (const std::string_view sha : call.arguments.subspan(2)) {
    call.reply.Boolean(engine.Find(sha) != nullptr);
  }
}

void ScriptShow(const Call& call) {
  Engine& engine = NodeOf(call).scripts();
  const MutexLock lock(engine.mutex());
  const Script* script = engine.Find(call.arguments[2]);
  if (script == nullptr) return call.Fail(kNoSuchScript);
  call.ReplyBulk(script->body);
}

void ScriptFlush(const Call& call) {
  const size_t count = call.arguments.size();
  if (count > 3 || (count == 3 && !call.Is(2, "sync") && !call.Is(2, "async"))) {
    return call.Fail("ERR SCRIPT FLUSH only support SYNC|ASYNC option");
  }
  Engine& engine = NodeOf(call).scripts();
  const MutexLock lock(engine.mutex());
  engine.Flush();
  call.reply.Ok();
}

void ScriptKill(const Call& call) {
  const MutexLock wait_for_any_script(NodeOf(call).scripts().mutex());
  call.Fail("NOTBUSY No scripts in execution right now.");
}

void ScriptDebug(const Call& call) {
  call.Is(2, "no") ? call.reply.Ok() : call.Fail("ERR Lapse lacks the Lua debugger");
}

constexpr auto kScriptSubcommands = std::to_array<Subcommand>({
    {"load", 3, 3, ScriptLoad, "script: keeps the script, and returns its SHA-1."},
    {"exists", 3, SIZE_MAX, ScriptExists, "sha1...: says which of the scripts are kept."},
    {"show", 3, 3, ScriptShow, "sha1: returns the script's text."},
    {"flush", 2, SIZE_MAX, ScriptFlush, "[SYNC|ASYNC]: forgets all scripts."},
    {"kill", 2, 2, ScriptKill, "answers NOTBUSY, since lua-time-limit stops scripts."},
    {"debug", 3, 3, ScriptDebug, "NO: does nothing, since there is no debugger."},
});

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr int kEval = kRunsScript | kNoScript;

constexpr auto kScriptCommands = std::to_array<Command>({
    {"eval", -3, kRead, kDeclared, Eval, "script numkeys [key...] [argument...]",
     "Runs a Lua script, while all other commands on keys wait.", kEval | kMayWrite},
    {"evalsha", -3, kRead, kDeclared, EvalSha, "sha1 numkeys [key...] [argument...]",
     "EVAL of a script that the node has kept.", kEval | kMayWrite},
    {"eval_ro", -3, kRead, kDeclared, Eval, "script numkeys [key...] [argument...]",
     "EVAL that may only read.", kEval},
    {"evalsha_ro", -3, kRead, kDeclared, EvalSha, "sha1 numkeys [key...] [argument...]",
     "EVALSHA that may only read.", kEval},
    {"script", -2, kAlways, kNone, BySubcommand,
     "LOAD script|EXISTS sha1...|SHOW sha1|FLUSH [SYNC|ASYNC]|KILL|HELP",
     "Keeps, finds or forgets scripts, on this node only.", kNoScript, Command::Group::kScripting,
     kScriptSubcommands},
});

}  // namespace

std::span<const Command> ScriptCommands() { return kScriptCommands; }

}  // namespace lapse
