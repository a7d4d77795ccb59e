#include <spdlog/spdlog.h>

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
  explicit ScriptHost(const Call& call)
      : call_(call),
        run_(call.gate.atomic_run()),
        read_only_(!call.command.Has(Command::kMayWrite)),
        session_{.database = call.session.database, .logged_in = true} {}

  bool read_only() const { return read_only_; }
  void ForbidWrites() { read_only_ = true; }

  bool RunCommand(Arguments arguments, RecordedReply& reply) override {
    const Command* command = call_.gate.commands().Find(arguments[0]);
    if (const std::string_view error = Refusal(command, arguments); !error.empty()) {
      reply.Error(error);
      return true;
    }
    call_.gate.RunInside(call_, session_, command, arguments, reply);
    published_ = published_ || Publishes(*command);
    const v1::ErrorReason reason = reply.TakeReason();
    if (command->writes() && reason != v1::ERROR_REASON_UNSPECIFIED) refusal_ = reason;
    return !run_.aborted();
  }

  bool Attend(bool overdue, absl::Duration limit) override {
    if (overdue && !run_.has_written()) {
      run_.Abort({{},
                  absl::StrCat("ERR it ran past the time limit of ",
                               absl::ToInt64Milliseconds(limit), " ms (lua-time-limit)")});
      return false;
    }
    if (overdue && !std::exchange(overdue_, true)) {
      spdlog::warn(
          "A script that has written is past lua-time-limit. Other clients get BUSY until it ends, "
          "or until SCRIPT KILL undoes it");
    }
    run_.Pause(overdue);
    return !run_.aborted();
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
  AtomicRun& run_;
  bool read_only_;
  // Its own, so that a SELECT ends with the script.
  Session session_;
  v1::ErrorReason refusal_{};
  bool published_ = false;
  bool overdue_ = false;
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

// A script that was stopped is undone, along with any transaction around it.
void ReportFailure(const Call& call, const ScriptHost& host, const absl::Status& status,
                   std::string_view sha) {
  if (!absl::IsAborted(status)) return FailScript(call, MessageOf(status), host.refusal());
  AtomicRun& run = call.gate.atomic_run();
  run.Abort({{}, MessageOf(status)});
  if (run.error().empty()) return;
  const std::string cause = run.error().substr(run.error().find(' ') + 1);
  NodeOf(call).scripts().CountStoppedScript();
  spdlog::warn("Script {} was stopped and undone: {}", sha, cause);
  run.AbortScript(absl::StrCat("ERR Script stopped: ", cause,
                               ". It has changed nothing. script: ", ToAbsl(sha)));
}

// Null if it has failed the call.
Script* AddScript(const Call& call, Engine& engine, ScriptHost& host, size_t index, bool loaded)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(engine.mutex()) {
  const std::string_view body = call.arguments[index];
  const absl::StatusOr<Script*> script = engine.Add(body, loaded, host);
  if (script.ok()) return *script;
  ReportFailure(call, host, script.status(), scripts::ViewOf(scripts::Sha1Of(body)));
  return nullptr;
}

void RunScript(Call& call, Engine& engine, ScriptHost& host, Script& script, size_t key_count)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(engine.mutex()) {
  if (script.declaration && !AdmitDeclared(call, *script.declaration)) return;
  if (script.declaration && script.declaration->no_writes) host.ForbidWrites();
  if (!host.read_only() && call.WaitForPins(call.arguments.subspan(3, key_count))) return;
  const absl::Status status =
      engine.Run(script,
                 {.host = host,
                  .keys = call.arguments.subspan(3, key_count),
                  .values = call.arguments.subspan(3 + key_count),
                  .random_seed = call.transaction->random().Next(),
                  .max_reply_depth = call.session.stateless ? kMaxGrpcDepth : kMaxRespDepth,
                  .ascii_lines = call.session.stateless},
                 [&](const RecordedReply& result) { Answer(call, host, result); });
  if (!status.ok()) ReportFailure(call, host, status, scripts::ViewOf(script.sha));
}

void Eval(Call& call) {
  const std::optional<size_t> key_count = KeyCount(call);
  if (!key_count) return;
  call.gate.atomic_run().Run(call, [&] {
    Engine& engine = NodeOf(call).scripts();
    const MutexLock lock(engine.mutex());
    ScriptHost host(call);
    Script* script = AddScript(call, engine, host, 1, /*loaded=*/false);
    if (script != nullptr) RunScript(call, engine, host, *script, *key_count);
  });
}

void EvalSha(Call& call) {
  if (call.arguments[1].size() != sizeof(scripts::Sha1Hex)) return call.Fail(kNoSuchScript);
  const std::optional<size_t> key_count = KeyCount(call);
  if (!key_count) return;
  call.gate.atomic_run().Run(call, [&] {
    Engine& engine = NodeOf(call).scripts();
    const MutexLock lock(engine.mutex());
    Script* script = engine.Find(call.arguments[1]);
    if (script == nullptr) return call.Fail(kNoSuchScript);
    ScriptHost host(call);
    RunScript(call, engine, host, *script, *key_count);
  });
}

void ScriptLoad(const Call& call) {
  // Compiling can take long too.
  call.gate.atomic_run().Run(call, [&] {
    Engine& engine = NodeOf(call).scripts();
    const MutexLock lock(engine.mutex());
    ScriptHost host(call);
    const Script* script = AddScript(call, engine, host, 2, /*loaded=*/true);
    if (script != nullptr) call.reply.Bulk(scripts::ViewOf(script->sha));
  });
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
  LongScript& script = call.core.long_script();
  if (call.inside || !script.running()) {
    return call.Fail("NOTBUSY No scripts in execution right now.");
  }
  script.Kill();
  call.reply.Ok();
}

void ScriptDebug(const Call& call) {
  call.Is(2, "no") ? call.reply.Ok() : call.Fail("ERR Lapse lacks the Lua debugger");
}

constexpr auto kScriptSubcommands = std::to_array<Subcommand>({
    {"load", 3, 3, ScriptLoad, "script: keeps the script, and returns its SHA-1."},
    {"exists", 3, SIZE_MAX, ScriptExists, "sha1...: says which of the scripts are kept."},
    {"show", 3, 3, ScriptShow, "sha1: returns the script's text."},
    {"flush", 2, SIZE_MAX, ScriptFlush, "[SYNC|ASYNC]: forgets all scripts."},
    {"kill", 2, 2, ScriptKill, "ends the running script, and undoes its writes.",
     Command::kWhileBusy},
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
    // It takes the stripes, so that it never waits for a script anywhere but in the gate.
    {"script", -2, kAlways, kKeyspace, BySubcommand,
     "LOAD script|EXISTS sha1...|SHOW sha1|FLUSH [SYNC|ASYNC]|KILL|HELP",
     "Keeps, finds, forgets or ends scripts, on this node only.", kNoScript,
     Command::Group::kScripting, kScriptSubcommands},
});

}  // namespace

std::span<const Command> ScriptCommands() { return kScriptCommands; }

}  // namespace lapse
