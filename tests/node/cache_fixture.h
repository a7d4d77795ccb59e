#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_node.h"

namespace lapse {

// A manual clock that can also move at each reading, so that work seems to take time.
class TickingClock final : public Clock {
 public:
  int64_t UnixMicros() const override { return Tick().UnixMicros(); }
  absl::Duration Monotonic() const override { return Tick().Monotonic(); }

  void Advance(absl::Duration time) { clock_.Advance(time); }
  void set_tick(absl::Duration tick) { tick_us_ = absl::ToInt64Microseconds(tick); }

 private:
  const ManualClock& Tick() const {
    clock_.Advance(absl::Microseconds(tick_us_.load()));
    return clock_;
  }

  mutable ManualClock clock_;
  std::atomic<int64_t> tick_us_ = 0;
};

// A primary, with short ways to fill it and to see what it has kept.
class CacheFixture : public testing::Test {
 protected:
  static constexpr const char* kOom = "-OOM command not allowed when used memory > 'maxmemory'.";

  // Keys of one band are all of a size.
  static std::string Key(const std::string& band, int number) {
    return band + std::to_string(10'000'000 + number);
  }

  // `command`, with `count` members of a set or a list, or as many pairs.
  static Words WithMembers(Words command, int count, bool pairs = false) {
    for (int i = 0; i < count; ++i) {
      if (pairs) command.push_back(std::to_string(i));
      command.push_back(Key("m", i));
    }
    return command;
  }

  static int64_t Info(MemoryNode& node, const std::string& field) {
    const std::string text = node.Run({"INFO"});
    const size_t start = text.find("\n" + field + ":");
    EXPECT_NE(start, std::string::npos) << field;
    return std::stoll(text.substr(start + field.size() + 2));
  }
  int64_t Info(const std::string& field) { return Info(node_, field); }

  std::string Ask(const Words& command) { return node_.Run(command); }
  int64_t Number(const Words& command) { return std::stoll(Ask(command).substr(1)); }

  void Set(const std::string& option, const std::string& value) {
    ASSERT_EQ(Ask({"CONFIG", "SET", option, value}), "+OK");
  }
  void SetLimit(int64_t bytes) { Set("maxmemory", std::to_string(bytes)); }
  void LimitToWhatIsUsed() { SetLimit(Info("used_memory")); }

  // Writes a key in each millisecond.
  void Fill(const std::string& band, int count, const Words& options = {}, size_t bytes = 100) {
    Words command{"SET", "", std::string(bytes, 'v')};
    command.insert(command.end(), options.begin(), options.end());
    for (int i = 0; i < count; ++i) {
      command[1] = Key(band, i);
      ASSERT_EQ(Ask(command), "+OK") << command[1];
      clock_.Advance(absl::Milliseconds(1));
    }
  }

  // Reads a key in each millisecond.
  void Read(const std::string& band, int count) {
    for (int i = 0; i < count; ++i) {
      Ask({"GET", Key(band, i)});
      clock_.Advance(absl::Milliseconds(1));
    }
  }

  // It counts as no use.
  int Lost(const std::string& band, int count) {
    Words command{"EXISTS"};
    for (int i = 0; i < count; ++i) command.push_back(Key(band, i));
    return count - static_cast<int>(Number(command));
  }

  TickingClock clock_;
  MemoryNode node_{clock_, kPrimary};
};

}  // namespace lapse
