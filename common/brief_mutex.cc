#include "common/brief_mutex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace lapse {
namespace {

// A few microseconds.
constexpr int kSpins = 256;

void RelaxCpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

void BriefMutex::AwaitLock() {
  for (int spin = 0; spin < kSpins; ++spin) {
    RelaxCpu();
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
  }
  // std::atomic's own wait() yields first, which gives a busy core away for a whole time slice.
  while (state_.exchange(kAwaited, std::memory_order_acquire) != kFree) {
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kAwaited, nullptr);
  }
}

void BriefMutex::WakeOne() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace lapse
