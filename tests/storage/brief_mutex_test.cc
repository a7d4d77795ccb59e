#include "common/brief_mutex.h"

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <mutex>
#include <thread>

namespace lapse {
namespace {

TEST(BriefMutexTest, IsRefusedOnlyWhileHeld) {
  BriefMutex mutex;
  ASSERT_TRUE(mutex.try_lock());
  EXPECT_FALSE(mutex.try_lock());
  mutex.unlock();
  ASSERT_TRUE(mutex.try_lock());
  mutex.unlock();
}

TEST(BriefMutexTest, AdmitsOneThreadAtATimeAndWakesEverySleeper) {
  constexpr int kThreads = 8;
  constexpr int kTurns = 200;
  BriefMutex mutex;
  int count = 0;
  {
    std::array<std::jthread, kThreads> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int turn = 0; turn < kTurns; ++turn) {
          const std::lock_guard lock(mutex);
          const int before = count;
          // Long enough that the others stop spinning.
          std::this_thread::sleep_for(std::chrono::microseconds(20));
          count = before + 1;
        }
      });
    }
  }
  EXPECT_EQ(count, kThreads * kTurns);
}

}  // namespace
}  // namespace lapse
