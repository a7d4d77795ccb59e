#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "common/broadcast.h"
#include "common/wakeup.h"

namespace lapse {

struct Errand {
  std::function<absl::Status()> run;
  absl::Status result;
  std::atomic<bool> done = false;
};

// Work that waits for the disk, which a command leaves to another thread. Thread-safe.
class Errands {
 public:
  explicit Errands(Broadcast& progress) : progress_(progress) {}

  std::shared_ptr<Errand> Post(std::function<absl::Status()> run) {
    auto errand = std::make_shared<Errand>();
    errand->run = std::move(run);
    const std::lock_guard lock(mutex_);
    queue_.push_back(errand);
    wakeup_.Notify();
    return errand;
  }

  bool empty() const {
    const std::lock_guard lock(mutex_);
    return queue_.empty();
  }
  Wakeup& wakeup() { return wakeup_; }

  // For one thread.
  void RunAll() {
    std::unique_lock lock(mutex_);
    const std::deque<std::shared_ptr<Errand>> taken = std::exchange(queue_, {});
    lock.unlock();
    for (const std::shared_ptr<Errand>& errand : taken) {
      errand->result = errand->run();
      errand->done = true;
      progress_.Notify();
    }
  }

 private:
  Broadcast& progress_;
  Wakeup wakeup_;
  mutable std::mutex mutex_;
  std::deque<std::shared_ptr<Errand>> queue_;
};

}  // namespace lapse
