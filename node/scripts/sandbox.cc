#include "node/scripts/sandbox.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "common/check.h"
#include "node/scripts/libraries.h"

namespace lapse::scripts {
namespace {

// Until then a script runs undisturbed, and the node's other threads may be stuck behind it.
constexpr absl::Duration kShortRunTime = absl::Milliseconds(100);

}  // namespace

Sandbox::Sandbox(const Clock& clock)
    : clock_(clock),
      lua_(lua_newstate(Allocate, this)),
      running_(lua_),
      watchdog_(clock, [this] { Interrupt(); }) {
  LAPSE_CHECK(lua_ != nullptr && "out of memory");
  OpenLibraries(lua_);
  bytes_after_collection_ = used_bytes_;
  // An error that nothing catches is an allocation that was refused.
  lua_atpanic(lua_, [](lua_State* lua) -> int {
    Of(lua).StopSoon(Stop::kMemory);
    Of(lua).Leave();
  });
}

Sandbox::~Sandbox() {
  stop_ = Stop::kNone;
  interrupted_ = false;
  lua_sethook(lua_, nullptr, 0, 0);
  lua_close(lua_);
}

Sandbox::Stop Sandbox::Run(const Limits& limits, Host& host,
                           absl::FunctionRef<void(lua_State*)> body) {
  limit_bytes_ = used_bytes_ + limits.memory_bytes;
  host_ = &host;
  time_limit_ = limits.time;
  began_at_ = watchdog_.Arm(std::min(limits.time, kShortRunTime));
  try {
    if (setjmp(exit_) == 0) body(lua_);
  } catch (const std::bad_alloc&) {
    StopSoon(Stop::kMemory);
  }
  watchdog_.Disarm();
  host_ = nullptr;
  limit_bytes_ = SIZE_MAX;
  spoiled_on_stop_ = {};
  if (stop_ == Stop::kNone) CleanUp();
  return stop_;
}

void Sandbox::CleanUp() {
  constexpr size_t kSlackBytes = size_t{4} << 20;
  lua_settop(lua_, 0);
  if (state_.json.needs_reset) ResetJson(lua_);
  // Lua collects only while it allocates, so it would sit on the last script's garbage.
  if (used_bytes_ < 3 * bytes_after_collection_ + kSlackBytes) return;
  SetArguments(lua_, {}, {});
  lua_gc(lua_, LUA_GCCOLLECT, 0);
  bytes_after_collection_ = used_bytes_;
}

void Sandbox::Require(size_t bytes) {
  if (bytes > room_bytes()) StopSoon(Stop::kMemory);
  CheckLimits();
}

void Sandbox::StopForHost() {
  StopSoon(Stop::kHost);
  Leave();
}

int Sandbox::Resume(lua_State* caller, lua_State* coroutine, int arguments) {
  lua_setlevel(caller, coroutine);
  SwitchTo(coroutine);
  const int status = lua_resume(coroutine, arguments);
  SwitchTo(caller);
  return status;
}

void Sandbox::SwitchTo(lua_State* thread) {
  {
    const MutexLock lock(running_mutex_);
    running_ = thread;
  }
  CheckLimits();
}

void* Sandbox::Allocate(void* self, void* block, size_t old_bytes, size_t new_bytes) {
  Sandbox& sandbox = *static_cast<Sandbox*>(self);
  if (new_bytes > old_bytes && !sandbox.MayGrow(new_bytes - old_bytes)) return nullptr;
  if (new_bytes == 0) {
    sandbox.used_bytes_ -= old_bytes;
    std::free(block);
    return nullptr;
  }
  void* resized = std::realloc(block, new_bytes);
  if (resized == nullptr) {
    LAPSE_CHECK(sandbox.host_ != nullptr && "out of memory");
    sandbox.StopSoon(Stop::kMemory);
    return nullptr;
  }
  sandbox.used_bytes_ += new_bytes - old_bytes;
  return resized;
}

bool Sandbox::MayGrow(size_t bytes) {
  if (bytes <= room_bytes() && !MustStop()) return true;
  StopSoon(Stop::kMemory);
  if (spoiled_on_stop_.empty()) return false;
  std::ranges::fill(spoiled_on_stop_, '\0');
  return true;
}

// Lua allows a hook to be set at any moment, and until then a script runs at full speed.
void Sandbox::Interrupt() {
  const MutexLock lock(running_mutex_);
  interrupted_ = true;
  const lua_Hook check = [](lua_State* lua, lua_Debug*) {
    lua_sethook(lua, nullptr, 0, 0);
    Of(lua).CheckLimits();
  };
  lua_sethook(running_, check, LUA_MASKCALL | LUA_MASKCOUNT, 1);
}

bool Sandbox::Attend() {
  if (stop_ == Stop::kNone && host_ != nullptr) {
    const absl::Duration elapsed = clock_.Monotonic() - began_at_;
    // The alarm may have been meant for the run before.
    const bool is_long = elapsed >= std::min(time_limit_, kShortRunTime);
    if (is_long && !host_->Attend(elapsed >= time_limit_, time_limit_)) StopSoon(Stop::kHost);
  }
  // Only now, so that the script has some time before the next call.
  interrupted_ = stop_ != Stop::kNone;
  return stop_ != Stop::kNone;
}

void Sandbox::StopSoon(Stop reason) {
  if (stop_ == Stop::kNone) stop_ = reason;
  Interrupt();
}

void Sandbox::Leave() { std::longjmp(exit_, 1); }

}  // namespace lapse::scripts
