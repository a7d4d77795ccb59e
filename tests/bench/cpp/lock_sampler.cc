// It is compiled without access control, since the locks are private.

#include "tests/bench/cpp/lock_sampler.h"

#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <ctime>
#include <functional>

#include "common/check.h"

namespace lapse {
namespace {

constexpr timespec kSampleInterval{.tv_nsec = 97'000};

struct Probe {
  const char* name;
  size_t most_copies;
  std::function<size_t()> count_held;
  uint64_t times_held = 0;
};

struct Samples {
  std::vector<Probe> probes;
  uint64_t count = 0;
};

bool IsHeld(auto& mutex) {
  if (!mutex.try_lock()) return true;
  mutex.unlock();
  return false;
}

std::vector<Probe> ProbesOf(Node& node) {
  const auto several = [](const char* name, size_t most_copies, auto& holders) {
    return Probe{name, most_copies, [&holders] {
                   size_t held = 0;
                   for (auto& holder : holders) held += IsHeld(holder.mutex);
                   return held;
                 }};
  };
  const auto single = [](const char* name, auto& mutex) {
    return Probe{name, 1, [&mutex] { return size_t{IsHeld(mutex)}; }};
  };
  Log& log = node.log();
  return {several("the log's append buffers", LogQueue::kAppendBuffers, log.queue_.buffers_),
          single("the log's write lock", log.write_mutex_),
          single("the log's state lock", log.state_mutex_),
          single("the lock of the log's files", log.files().mutex_),
          several("the stripes", Store::kMaxStripes, node.store().stripes_)};
}

void TakeSample(int /*number*/, siginfo_t* info, void* /*context*/) {
  Samples& samples = *static_cast<Samples*>(info->si_value.sival_ptr);
  // Signals wait for the end of a system call, and all that fell due in it come as one.
  const uint64_t weight = 1 + info->si_overrun;
  samples.count += weight;
  for (Probe& probe : samples.probes) probe.times_held += weight * probe.count_held();
}

}  // namespace

std::vector<LockUse> SampleLocks(Node& node, absl::FunctionRef<void()> work) {
  Samples samples{ProbesOf(node)};
  struct sigaction action{};
  action.sa_sigaction = TakeSample;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  LAPSE_CHECK(sigaction(SIGALRM, &action, nullptr) == 0);
  sigevent event{.sigev_value = {.sival_ptr = &samples},
                 .sigev_signo = SIGALRM,
                 .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = gettid();  // This glibc has no public name for it.
  timer_t timer{};
  const itimerspec schedule{kSampleInterval, kSampleInterval};
  LAPSE_CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  LAPSE_CHECK(timer_settime(timer, 0, &schedule, nullptr) == 0);
  work();
  LAPSE_CHECK(timer_delete(timer) == 0 && samples.count > 0);

  std::vector<LockUse> uses;
  uses.reserve(samples.probes.size());
  for (const Probe& probe : samples.probes) {
    uses.push_back({probe.name, probe.most_copies,
                    static_cast<double>(probe.times_held) / static_cast<double>(samples.count)});
  }
  return uses;
}

}  // namespace lapse
