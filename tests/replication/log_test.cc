#include "replication/log/log.h"

#include <gtest/gtest.h>

#include <array>
#include <stop_token>
#include <thread>

#include "tests/support/manual_clock.h"
#include "tests/support/memory_disk.h"

namespace lapse {
namespace {

// After a restart its files may be being loaded, and a write would move their end.
TEST(LogTest, AFlushThatARestartOvertakesWritesNothing) {
  const ManualClock clock;
  MemoryDisk full_disk;
  MemoryDisk next_disk;
  Log log(clock, /*durable=*/true);
  const auto keep_flushing = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) log.Flush().IgnoreError();
  };
  ByteBuffer frame;
  EndFrame({.kind = FrameKind::kLog, .records = 1}, BeginFrame(frame), frame);
  // A failure is counted, so it shows each attempt to write.
  full_disk.FailWrites();
  next_disk.FailWrites();
  for (int round = 0; round < 50; ++round) {
    log.Restart(0, full_disk.CreateUnnamed().value(), 0);
    log.AppendFrame({UncheckedFrameHeader(frame.view()), frame.view()});
    const size_t failures_before = full_disk.failures();
    const std::array flushers{std::jthread(keep_flushing), std::jthread(keep_flushing),
                              std::jthread(keep_flushing)};
    while (full_disk.failures() < failures_before + 100) std::this_thread::yield();
    log.Restart(0, next_disk.CreateUnnamed().value(), 0);
  }
  EXPECT_EQ(next_disk.failures(), 0);
}

}  // namespace
}  // namespace lapse
