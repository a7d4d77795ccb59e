#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/lab/os/wait.h"
#include "common/descriptor.h"
#include "common/mutex.h"

namespace lapse::lab {

// A program that runs with its output captured. Thread-safe.
//
// It has a process group of its own, so Ctrl-C reaches only the parent, which can then clean up
// in order. The group is killed when this is destroyed, and the child when the parent dies.
class ChildProcess {
 public:
  // `command` is the program, then its arguments. A program without a slash is sought beside this
  // one, then on PATH. `input` is all of its standard input. It inherits no LAPSE_ variable.
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(std::vector<std::string> command,
                                                             const std::string& input = "");

  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t pid() const { return pid_; }

  // Does nothing once the child has ended.
  void Signal(int signal);

  // The exit code as a shell gives it: 128 + N after death by signal N. Unset while it runs.
  std::optional<int> exit_code() const;

  // Waits for the exit code. After DEADLINE_EXCEEDED the child still runs.
  absl::StatusOr<int> Wait(absl::Duration timeout = kPatience) const;

  // All that it has written so far.
  std::string standard_output() const;
  std::string standard_error() const;

 private:
  ChildProcess() = default;

  // Forks, and stays until the child ends: the kernel ties a child's life to the thread that
  // forked it, not to the process.
  void Supervise(std::vector<std::string> command);

  // Files in memory. Unlike pipes they never fill up and stall the child.
  Descriptor input_;
  Descriptor output_;
  Descriptor error_;
  std::thread supervisor_;

  mutable Mutex mu_;
  mutable std::condition_variable changed_;
  pid_t pid_ = 0;  // Set under `mu_`, and constant once Start returns.
  int fork_errno_ ABSL_GUARDED_BY(mu_) = 0;
  std::optional<int> exit_code_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lapse::lab
