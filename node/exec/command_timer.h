#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ctime>

#include "absl/time/time.h"
#include "node/core/counters.h"
#include "node/exec/call.h"

namespace lapse {

// Times one thread's commands, for the statistics and the slow log.
//
// Reading the clock costs a fair part of a pipelined GET. So the commands of a batch are timed
// in *laps*, whose time they share equally. A lap ends with the batch, or as soon as the kernel's
// cheap, coarse clock has ticked, which singles out any command that is longer than a tick.
// While commands are slow enough to bear the cost, each has a lap of its own.
class CommandTimer {
 public:
  CommandTimer(Core& core, Counters::Set& counters);

  // `now` is on the node's monotonic clock.
  void BeginBatch(absl::Duration now, size_t commands);
  bool in_batch() const { return commands_left_ > 0; }
  // For a batch that ends early.
  void EndBatch();

  // Call one of these after each command of the batch. One that is known to have been `brief`
  // needs no look at the clock.
  void OnRan(const Call& call, bool brief) {
    if (commands_left_ > 0) --commands_left_;
    if (!timing_) return;
    lap_[lap_size_++] = call.command.number;
    if (commands_left_ == 0 || lap_size_ >= lap_limit_ ||
        (!brief && CoarseTime() != lap_began_coarse_)) {
      EndLapWith(call);
    }
  }
  void OnNotRun();

 private:
  static constexpr size_t kMaxLapCommands = 32;

  // It is only compared for equality.
  static int64_t CoarseTime() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec << 32 | now.tv_nsec;
  }

  void BeginLap(int64_t now_ns);
  // Counts its commands as having taken until now, and begins the next.
  void EndLap(int64_t now_ns);
  void EndLapWith(const Call& call);
  int64_t NowNs() const;

  Core* core_;
  Counters::Set* counters_;
  int64_t tick_ns_;

  // The options, as of the batch's start.
  bool timing_ = false;
  bool tracking_ = false;
  int64_t slow_ns_ = INT64_MAX;

  size_t commands_left_ = 0;
  std::array<uint16_t, kMaxLapCommands> lap_{};  // Their numbers.
  size_t lap_size_ = 0;
  size_t lap_limit_ = 1;
  int64_t lap_began_ns_ = 0;
  int64_t lap_began_coarse_ = 0;
  // How many more commands get a lap of their own.
  int64_t own_laps_ = 0;
};

}  // namespace lapse
