#pragma once

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "absl/time/time.h"
#include "common/wakeup.h"

namespace lapse {

// `name` shows in top and in profiles.
inline std::jthread StartThread(const std::string& name,
                                std::function<void(const std::stop_token&)> run) {
  return std::jthread([name = "lapse-" + name, run = std::move(run)](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), name.c_str());
    run(stop);
  });
}

// Lets the threads that serve clients go first on a shared core, without lowering the calling
// thread's share of it. A batch thread interrupts no other when it wakes, and since Linux 6.12 one
// with a longer slice than the default can be interrupted. Where it is refused, nothing changes.
inline void GiveWayToOtherThreads() {
  // The kernel's sched_attr, for which glibc has no declaration before 2.41.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline_ns, period_ns;
  } attributes{};
  attributes.size = sizeof(attributes);
  attributes.policy = SCHED_BATCH;
  attributes.nice = getpriority(PRIO_PROCESS, 0);
  attributes.slice_ns = 4'000'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// Calls `step` until stopped. After each call it waits for the time returned, or for `wakeup`.
inline std::jthread StartSteps(const std::string& name, Wakeup& wakeup,
                               std::function<absl::Duration()> step) {
  return StartThread(name, [&wakeup, step = std::move(step)](const std::stop_token& stop) {
    const std::stop_callback wake_to_stop(stop, [&] { wakeup.Notify(); });
    while (!stop.stop_requested()) {
      const absl::Duration wait = step();
      if (wait > absl::ZeroDuration()) wakeup.Wait(wait);
    }
  });
}

}  // namespace lapse
