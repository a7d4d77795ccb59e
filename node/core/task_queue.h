#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "common/wait_signals.h"
#include "common/wakeup.h"

namespace lapse {

struct Task {
  std::function<absl::Status()> run;
  absl::Status result;
  std::atomic<bool> done = false;
};

// Work that waits for the disk, which a command leaves to another thread. Thread-safe.
class TaskQueue {
 public:
  explicit TaskQueue(WaitSignals& signals) : signals_(signals) {}

  std::shared_ptr<Task> Post(std::function<absl::Status()> run) {
    auto task = std::make_shared<Task>();
    task->run = std::move(run);
    const MutexLock lock(mutex_);
    queue_.push_back(task);
    wakeup_.Notify();
    return task;
  }

  bool empty() const {
    const MutexLock lock(mutex_);
    return queue_.empty();
  }
  Wakeup& wakeup() { return wakeup_; }

  // For one thread.
  void RunAll() {
    MutexLock lock(mutex_);
    const std::deque<std::shared_ptr<Task>> taken = std::exchange(queue_, {});
    lock.unlock();
    for (const std::shared_ptr<Task>& task : taken) {
      task->result = task->run();
      task->done = true;
      signals_.Signal(WaitReason::kTask);
    }
  }

 private:
  WaitSignals& signals_;
  Wakeup wakeup_;
  mutable Mutex mutex_;
  std::deque<std::shared_ptr<Task>> queue_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
