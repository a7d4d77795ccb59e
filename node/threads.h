#pragma once

#include <pthread.h>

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
