#include "client/lab/os/interrupt.h"

#include <atomic>
#include <csignal>

namespace lapse::lab {
namespace {

std::atomic<int> noted_signal = 0;
static_assert(decltype(noted_signal)::is_always_lock_free, "a signal handler writes it");

void Note(int number) { noted_signal = number; }

}  // namespace

void DeferInterrupts() {
  for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) std::signal(number, Note);
}

absl::Status CheckInterrupted() {
  return noted_signal == 0 ? absl::OkStatus() : absl::CancelledError("interrupted");
}

void DeliverInterrupt() {
  const int number = noted_signal;
  if (number == 0) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace lapse::lab
