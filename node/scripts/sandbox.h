#pragma once

#include <atomic>
#include <csetjmp>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "node/scripts/lua.h"
#include "node/scripts/run_state.h"
#include "node/scripts/watchdog.h"

namespace lapse::scripts {

struct Limits {
  absl::Duration time;
  size_t memory_bytes;
};

// A Lua state with limits. Passing one is no Lua error, which a script could catch: the sandbox
// jumps straight out of the run, and is then good only for destroying. For one thread at a time.
class Sandbox {
 public:
  enum class Stop : uint8_t { kNone, kHost, kMemory };

  explicit Sandbox(const Clock& clock);
  ~Sandbox();

  static Sandbox& Of(lua_State* lua) {
    void* sandbox = nullptr;
    lua_getallocf(lua, &sandbox);
    return *static_cast<Sandbox*>(sandbox);
  }

  // `body` may be left at any call of Lua. It runs a script's code only with lua_pcall().
  Stop Run(const Limits& limits, Host& host, absl::FunctionRef<void(lua_State*)> body);

  // Outside Run() it has no limits.
  lua_State* lua() const { return lua_; }
  size_t used_bytes() const { return used_bytes_; }
  RunState& state() { return state_; }

  // The rest are for functions that a script calls. Any that can loop for long must call this.
  void CheckLimits() {
    if (MustStop()) Leave();
  }
  // The same for one that cannot be left at once.
  bool MustStop() { return interrupted_.load(std::memory_order_relaxed) && Attend(); }
  [[noreturn]] void StopForHost();
  size_t room_bytes() const { return used_bytes_ < limit_bytes_ ? limit_bytes_ - used_bytes_ : 0; }
  // For memory outside Lua's heap, which is needed for a moment.
  void Require(size_t bytes);

  // lua_resume(), with the limits following along.
  int Resume(lua_State* caller, lua_State* coroutine, int arguments);

  // For a parser that leaks if an allocation fails. While `input` is set none fails: its bytes are
  // zeroed instead, so that the parser gives up by itself.
  void SpoilOnStop(std::span<char> input) { spoiled_on_stop_ = input; }

 private:
  static void* Allocate(void* self, void* block, size_t old_bytes, size_t new_bytes);
  bool MayGrow(size_t bytes);
  // Has the run call Attend() at its next instruction or call. Thread-safe.
  void Interrupt();
  // Asks the host whether to go on, and says whether the run must stop.
  bool Attend();
  void StopSoon(Stop reason);
  void SwitchTo(lua_State* thread);
  [[noreturn]] void Leave();
  void CleanUp();

  const Clock& clock_;
  RunState state_;
  Host* host_ = nullptr;  // Null outside Run().
  absl::Duration began_at_;
  absl::Duration time_limit_;
  size_t used_bytes_ = 0;
  size_t limit_bytes_ = SIZE_MAX;
  size_t bytes_after_collection_ = 0;
  std::span<char> spoiled_on_stop_;
  Stop stop_ = Stop::kNone;
  std::atomic<bool> interrupted_ = false;
  std::jmp_buf exit_{};
  lua_State* lua_;
  Mutex running_mutex_;  // Keeps a coroutine from being freed while it is interrupted.
  lua_State* running_ ABSL_GUARDED_BY(running_mutex_);
  Watchdog watchdog_;
};

}  // namespace lapse::scripts
