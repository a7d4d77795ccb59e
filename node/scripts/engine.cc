#include "node/scripts/engine.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "node/scripts/conversions.h"
#include "node/scripts/libraries.h"
#include "node/scripts/sandbox.h"

namespace lapse::scripts {
namespace {

constexpr size_t kMaxErrorBytes = size_t{64} << 10;

// Runs where an error is raised, and leaves it as it is.
int NoteErrorLine(lua_State* lua) {
  lua_Debug frame;
  for (int level = 1; lua_getstack(lua, level, &frame) != 0; ++level) {
    lua_getinfo(lua, "l", &frame);
    if (frame.currentline <= 0) continue;
    Sandbox::Of(lua).state().error_line = frame.currentline;
    break;
  }
  return 1;
}

// Of the value on top of the stack.
void DescribeError(lua_State* lua, std::string& error) {
  std::string_view text = "unknown error";
  bool has_code = false;
  if (lua_istable(lua, -1)) {
    has_code = PushRawField(lua, -1, "err") == LUA_TSTRING;
    if (has_code) text = lua_tostring(lua, -1);
  } else if (lua_isstring(lua, -1) != 0) {
    text = lua_tostring(lua, -1);
  } else if (lua_isboolean(lua, -1)) {
    text = lua_toboolean(lua, -1) != 0 ? "true" : "false";
  } else {
    text = luaL_typename(lua, -1);
  }
  error.assign(has_code ? "" : "ERR ").append(text.substr(0, kMaxErrorBytes));
}

}  // namespace

Engine::Engine(const Clock& clock) : clock_(clock) {}

Engine::~Engine() = default;

void Engine::Configure(const Options& options) {
  time_limit_ms_ = options.script_time_limit_ms;
  memory_limit_bytes_ = options.script_memory_bytes();
  cache_bytes_ = options.script_cache_bytes();
}

template <typename Body>
absl::Status Engine::WithinLimits(Host& host, Body body) {
  const int64_t time_ms = time_limit_ms_;
  const Limits limits{time_ms > 0 ? absl::Milliseconds(time_ms) : absl::InfiniteDuration(),
                      memory_limit_bytes_};
  const Sandbox::Stop stop = sandbox_->Run(limits, host, body);
  if (stop == Sandbox::Stop::kNone) return absl::OkStatus();
  sandbox_.reset();
  cache_.ForgetFunctions();
  Publish();
  if (stop == Sandbox::Stop::kHost) return absl::AbortedError("");
  return absl::AbortedError(absl::StrCat("ERR it needed more than the memory limit of ",
                                         limits.memory_bytes, " bytes (script-max-memory)"));
}

absl::Status Engine::Compile(Script& script, Host& host) {
  if (sandbox_ == nullptr) sandbox_ = std::make_unique<Sandbox>(clock_);
  std::string_view source = script.body;
  // The line's end stays, so that the others keep their numbers.
  if (script.declaration) source.remove_prefix(source.find('\n'));
  std::string error;
  LAPSE_RETURN_IF_ERROR(WithinLimits(host, [&](lua_State* lua) {
    if (scripts::Compile(lua, source, "@user_script") == 0) {
      script.function = luaL_ref(lua, LUA_REGISTRYINDEX);
    } else {
      error = StringAt(lua, -1).substr(0, kMaxErrorBytes);
    }
  }));
  if (script.function) return absl::OkStatus();
  return absl::InvalidArgumentError("ERR Error compiling script (new function): " + error);
}

absl::StatusOr<Script*> Engine::Add(std::string_view body, bool loaded, Host& host) {
  if (Script* known = cache_.FindByBody(body)) {
    if (loaded) cache_.MarkLoaded(*known);
    return known;
  }
  const size_t cache_bytes = cache_bytes_;
  if (body.size() > cache_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("ERR a script of ", body.size(), " bytes exceeds script-cache-size"));
  }
  Script script{.body = std::string(body), .sha = Sha1Of(body), .loaded = loaded};
  LAPSE_ASSIGN_OR_RETURN(script.declaration, ReadDeclaration(body));
  if (sandbox_ == nullptr) sandbox_ = std::make_unique<Sandbox>(clock_);
  const size_t bytes_before = sandbox_->used_bytes();
  LAPSE_RETURN_IF_ERROR(Compile(script, host));
  // The collector may have freed other things meanwhile.
  const size_t compiled_bytes =
      std::max(sandbox_->used_bytes(), bytes_before + body.size()) - bytes_before;
  script.memory_bytes = 2 * sizeof(Script) + body.size() + compiled_bytes;
  Script& added = cache_.Add(std::move(script));
  cache_.Trim(cache_bytes, added,
              [this](const Script& forgotten) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                if (forgotten.function) {
                  luaL_unref(sandbox_->lua(), LUA_REGISTRYINDEX, *forgotten.function);
                }
              });
  Publish();
  return &added;
}

void Engine::Flush() {
  cache_ = {};
  sandbox_.reset();
  Publish();
}

absl::Status Engine::Run(Script& script, const Request& request,
                         absl::FunctionRef<void(const RecordedReply&)> answer) {
  if (!script.function) {
    LAPSE_RETURN_IF_ERROR(Compile(script, request.host));
  }
  RunState& state = sandbox_->state();
  state.Begin(request.host, request.random_seed);
  bool raised = false;
  bool too_deep = false;
  std::string error;
  LAPSE_RETURN_IF_ERROR(WithinLimits(request.host, [&](lua_State* lua) {
    SetArguments(lua, request.keys, request.values);
    lua_pushcfunction(lua, NoteErrorLine);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, *script.function);
    raised = lua_pcall(lua, 0, 1, -2) != 0;
    Sandbox::Of(lua).CheckLimits();
    if (raised) DescribeError(lua, error);
    too_deep = !raised && !RecordResult(lua, request.max_reply_depth, request.ascii_lines);
  }));
  if (!raised && !too_deep) answer(state.reply);
  state.FreeBuffers();
  Publish();
  if (too_deep) {
    return absl::ResourceExhaustedError(
        absl::StrCat("ERR reached lua stack limit: the tables of a reply may nest ",
                     request.max_reply_depth, " deep"));
  }
  if (!raised) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(error, " script: ", ToAbsl(ViewOf(script.sha)),
                                                 ", on @user_script:", state.error_line, "."));
}

void Engine::Publish() {
  cached_scripts_.store(cache_.size(), std::memory_order_relaxed);
  memory_bytes_.store(cache_.memory_bytes() + (sandbox_ != nullptr ? sandbox_->used_bytes() : 0),
                      std::memory_order_relaxed);
}

}  // namespace lapse::scripts
