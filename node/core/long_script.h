#pragma once

#include <atomic>
#include <cstdint>

namespace lapse {

// Tells all threads of a script that has run for long, and so pauses now and then for them to serve
// their clients. One script runs at a time. Thread-safe.
class alignas(64) LongScript {
 public:
  enum class Phase : uint8_t {
    kNone,
    kLong,     // Other commands wait.
    kOverdue,  // It is past lua-time-limit, and they get BUSY.
  };

  // If it is true while the caller holds a stripe, the script is paused.
  bool running() const { return phase() != Phase::kNone; }
  Phase phase() const { return phase_.load(std::memory_order_relaxed); }
  // For the script's own thread, while it holds the stripes.
  void set_phase(Phase phase) { phase_ = phase; }

  // Has it undone. Requires: it is paused.
  void Kill() { killed_ = true; }
  bool TakeKilled() { return killed_.exchange(false); }
  // The same for any that runs for long from now on.
  void StopAll() { stopping_ = true; }
  bool stopping() const { return stopping_; }

 private:
  std::atomic<Phase> phase_ = Phase::kNone;
  std::atomic<bool> killed_ = false;
  std::atomic<bool> stopping_ = false;
};

}  // namespace lapse
