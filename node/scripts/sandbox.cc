#include "node/scripts/sandbox.h"

#include <algorithm>
#include <cstdlib>

#include "common/check.h"
#include "node/scripts/libraries.h"

namespace lapse::scripts {

Sandbox::Sandbox(const Clock& clock)
    : lua_(lua_newstate(Allocate, this)),
      running_(lua_),
      watchdog_(clock, [this] { Interrupt(Stop::kTime); }) {
  LAPSE_CHECK(lua_ != nullptr && "out of memory");
  OpenLibraries(lua_);
  bytes_after_collection_ = used_bytes_;
  // An error that nothing catches is an allocation that was refused.
  lua_atpanic(lua_, [](lua_State* lua) -> int {
    Of(lua).Interrupt(Stop::kMemory);
    Of(lua).Leave();
  });
}

Sandbox::~Sandbox() {
  stop_ = Stop::kNone;
  lua_sethook(lua_, nullptr, 0, 0);
  lua_close(lua_);
}

Sandbox::Stop Sandbox::Run(const Limits& limits, absl::FunctionRef<void(lua_State*)> body) {
  limit_bytes_ = used_bytes_ + limits.memory_bytes;
  watchdog_.Arm(limits.time);
  if (setjmp(exit_) == 0) body(lua_);
  watchdog_.Disarm();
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
  if (bytes > room_bytes()) Interrupt(Stop::kMemory);
  CheckLimits();
}

void Sandbox::Spend(size_t bytes) {
  Require(bytes);
  limit_bytes_ -= bytes;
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
  sandbox.used_bytes_ += new_bytes - old_bytes;
  if (new_bytes == 0) {
    std::free(block);
    return nullptr;
  }
  void* resized = std::realloc(block, new_bytes);
  LAPSE_CHECK(resized != nullptr && "out of memory");
  return resized;
}

bool Sandbox::MayGrow(size_t bytes) {
  if (bytes <= room_bytes() && !stopped()) return true;
  Interrupt(Stop::kMemory);
  if (spoiled_on_stop_.empty()) return false;
  std::ranges::fill(spoiled_on_stop_, '\0');
  return true;
}

// Lua allows a hook to be set at any moment, and until then a script runs at full speed.
void Sandbox::Interrupt(Stop reason) {
  const MutexLock lock(running_mutex_);
  if (stop_ == Stop::kNone) stop_ = reason;
  const lua_Hook leave = [](lua_State* lua, lua_Debug*) { Of(lua).Leave(); };
  lua_sethook(running_, leave, LUA_MASKCALL | LUA_MASKCOUNT, 1);
}

void Sandbox::Leave() { std::longjmp(exit_, 1); }

}  // namespace lapse::scripts
