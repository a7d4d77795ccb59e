#include "client/lab/os/child_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/check.h"

namespace lapse::lab {
namespace {

// As a shell reports them.
constexpr int kCannotExecute = 126;
constexpr int kKilledBySignal = 128;

bool IsExecutable(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

absl::StatusOr<std::filesystem::path> FindProgram(const std::string& name) {
  std::error_code error;
  const std::filesystem::path own_directory =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  if (!error && IsExecutable(own_directory / name)) return own_directory / name;

  const char* search_path = std::getenv("PATH");
  const std::vector<std::string> directories =
      absl::StrSplit(absl::NullSafeStringView(search_path), ':', absl::SkipEmpty());
  for (const std::filesystem::path directory : directories) {
    if (IsExecutable(directory / name)) return directory / name;
  }
  return absl::NotFoundError(
      absl::StrCat("cannot find ", name, " in ", own_directory.string(), " or on PATH"));
}

absl::StatusOr<Descriptor> MemoryFile(const std::string& contents) {
  Descriptor file(memfd_create("lapse-child", MFD_CLOEXEC));
  if (!file ||
      std::cmp_not_equal(pwrite(file.get(), contents.data(), contents.size(), 0),
                         contents.size()) ||
      fcntl(file.get(), F_SETFL, O_APPEND) != 0) {
    return SystemError("create", "a file for a child process");
  }
  return file;
}

std::string ReadAll(const Descriptor& file) {
  std::string text;
  std::array<char, 16'384> buffer{};
  while (true) {
    const ssize_t size =
        pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(text.size()));
    if (size <= 0) return text;
    text.append(buffer.data(), static_cast<size_t>(size));
  }
}

// Settings such as LAPSE_REQUIREPASS are meant for the user's own nodes, not for throwaway ones.
std::vector<char*> ChildEnvironment() {
  std::vector<char*> settings;
  for (char** setting = environ; *setting != nullptr; ++setting) {
    if (!std::string_view(*setting).starts_with("LAPSE_")) settings.push_back(*setting);
  }
  settings.push_back(nullptr);
  return settings;
}

// Runs between fork and exec, where only async-signal-safe calls are allowed.
[[noreturn]] void Execute(char* const* argv, char* const* environment, pid_t parent,
                          const std::array<int, 3>& streams) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCannotExecute);  // It died before the line above.

  // Ignored and blocked signals would outlive exec.
  for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);

  int target = STDIN_FILENO;
  for (const int stream : streams) dup2(stream, target++);
  closefrom(target);
  execve(*argv, argv, environment);
  _exit(kCannotExecute);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(std::vector<std::string> command,
                                                                  const std::string& input) {
  LAPSE_CHECK(!command.empty());
  std::string& program = command.front();
  if (program.find('/') == std::string::npos) {
    LAPSE_ASSIGN_OR_RETURN(program, FindProgram(program));
  } else if (!IsExecutable(program)) {
    return absl::NotFoundError(program + " is not an executable file");
  }

  std::unique_ptr<ChildProcess> child(new ChildProcess);
  LAPSE_ASSIGN_OR_RETURN(child->input_, MemoryFile(input));
  LAPSE_ASSIGN_OR_RETURN(child->output_, MemoryFile(""));
  LAPSE_ASSIGN_OR_RETURN(child->error_, MemoryFile(""));
  child->supervisor_ = std::thread(&ChildProcess::Supervise, child.get(), std::move(command));

  MutexLock lock(child->mu_);
  while (child->pid_ == 0) child->changed_.wait(lock);
  if (child->pid_ < 0) return absl::ErrnoToStatus(child->fork_errno_, "cannot start a process");
  return child;
}

ChildProcess::~ChildProcess() {
  if (!supervisor_.joinable()) return;
  // The child is reaped only below, so its number cannot have passed to another process.
  if (pid_ > 0) kill(-pid_, SIGKILL);
  supervisor_.join();
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

void ChildProcess::Supervise(std::vector<std::string> command) {
  std::vector<char*> argv(command.size() + 1, nullptr);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
  const std::vector<char*> environment = ChildEnvironment();

  const pid_t parent = getpid();
  const pid_t pid = fork();
  const int cause = errno;
  if (pid == 0) {
    Execute(argv.data(), environment.data(), parent, {input_.get(), output_.get(), error_.get()});
  }
  if (pid > 0) setpgid(pid, pid);  // Whichever side runs first, the group exists from here on.
  {
    const MutexLock lock(mu_);
    pid_ = pid;
    fork_errno_ = cause;
  }
  changed_.notify_all();
  if (pid < 0) return;

  siginfo_t end{};
  TEMP_FAILURE_RETRY(waitid(P_PID, static_cast<id_t>(pid), &end, WEXITED | WNOWAIT));
  {
    const MutexLock lock(mu_);
    exit_code_ = end.si_code == CLD_EXITED ? end.si_status : kKilledBySignal + end.si_status;
  }
  changed_.notify_all();
}

void ChildProcess::Signal(int signal) {
  const MutexLock lock(mu_);
  if (!exit_code_.has_value()) kill(pid_, signal);
}

std::optional<int> ChildProcess::exit_code() const {
  const MutexLock lock(mu_);
  return exit_code_;
}

absl::StatusOr<int> ChildProcess::Wait(absl::Duration timeout) const {
  // A longer wait would overflow the standard clock.
  const auto limit = absl::ToChronoNanoseconds(std::min(timeout, absl::Hours(24 * 365)));
  MutexLock lock(mu_);
  changed_.wait_for(lock, limit,
                    [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) { return exit_code_.has_value(); });
  if (exit_code_.has_value()) return *exit_code_;
  return absl::DeadlineExceededError(
      absl::StrCat("process ", pid_, " still runs after ", absl::FormatDuration(timeout)));
}

std::string ChildProcess::standard_output() const { return ReadAll(output_); }

std::string ChildProcess::standard_error() const { return ReadAll(error_); }

}  // namespace lapse::lab
