#include "replication/log/log_queue.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/support/manual_clock.h"

namespace lapse {
namespace {

uint64_t AddTo(LogQueue& queue, size_t buffer, std::string_view bytes, uint32_t records) {
  ByteBuffer group;
  BeginFrame(group);
  group.Append(bytes);
  bool waited = false;
  return queue.Add(buffer, group, records, waited);
}

class LogQueueTest : public testing::Test {
 protected:
  LogQueueTest() {
    for (size_t i = 0; i < LogQueue::kAppendBuffers; ++i) queue_.AssignBuffer();
  }

  uint64_t Add(size_t buffer, std::string_view group, uint32_t records = 1) {
    return AddTo(queue_, buffer, group, records);
  }

  void Flush() {
    ByteBuffer frames;
    const uint64_t last = queue_.MoveTo(frames);
    Read(frames);
    EXPECT_EQ(last, flushed_sequence_);
  }

  // As a replica would. They must follow those that came before.
  void Read(ByteBuffer& frames) {
    while (!frames.empty()) {
      const std::optional<Frame> frame = TakeFrame(frames).value_or(std::nullopt);
      if (!frame) FAIL() << "a frame is damaged or cut short";
      EXPECT_EQ(frame->header.sequence, flushed_sequence_);
      flushed_sequence_ = frame->header.end_sequence();
      headers_.push_back(frame->header);
      payloads_ += frame->payload();
    }
  }

  ManualClock clock_;
  LogQueue queue_{clock_};
  uint64_t flushed_sequence_ = 0;
  std::vector<FrameHeader> headers_;
  std::string payloads_;
};

TEST_F(LogQueueTest, GroupsOfSeveralBuffersShareAFrameInTheOrderOfTheirSequences) {
  const int64_t began_ms = clock_.UnixMillis();
  EXPECT_EQ(Add(3, "a"), 1);
  clock_.Advance(absl::Seconds(1));
  EXPECT_EQ(Add(0, "bc", 2), 3);
  EXPECT_EQ(Add(0, "d"), 4);
  EXPECT_EQ(Add(3, "e"), 5);
  EXPECT_EQ(Add(7, "f"), 6);
  Flush();
  EXPECT_EQ(payloads_, "abcdef");
  ASSERT_EQ(headers_.size(), 1);
  EXPECT_EQ(headers_[0].detail, began_ms);

  Add(3, "g");
  Flush();
  EXPECT_EQ(headers_.back().detail, began_ms + 1000);
}

TEST_F(LogQueueTest, FramesStayShortHoweverMuchIsQueued) {
  const std::string group(1000, 'x');
  for (const size_t in_a_row : {1, 60, 1000}) {
    for (size_t i = 0; i < 1000; ++i) Add(i / in_a_row % 3, group);
    Flush();
  }
  EXPECT_EQ(payloads_.size(), 3000 * group.size());
  EXPECT_THAT(headers_, testing::Each(testing::Property(
                            &FrameHeader::frame_bytes,
                            testing::Le((64 << 10) + group.size() + sizeof(FrameHeader)))));
}

TEST_F(LogQueueTest, FramesTimesKeepUpWithTheClockAndNeverFall) {
  const std::string group(1000, 'x');
  for (const size_t in_a_row : {1, 200}) {
    for (size_t i = 0; i < 1000; ++i) {
      clock_.Advance(absl::Milliseconds(1));
      Add(i % (in_a_row + 1) == 0 ? 0 : 1, group);
    }
    Flush();
  }
  EXPECT_TRUE(std::ranges::is_sorted(headers_, {}, &FrameHeader::detail));
  for (const FrameHeader& header : headers_) {
    const uint64_t first_record_ms = ManualClock::kStartMs + header.sequence + 1;
    EXPECT_LE(header.detail, first_record_ms);
    EXPECT_GE(header.detail, first_record_ms - 140);  // A frame's worth in each of two buffers.
  }
}

TEST_F(LogQueueTest, BufferThatIsAssignedLaterIsMergedBehindBytesThatAreNotYetWritten) {
  LogQueue queue(clock_);
  ByteBuffer frames;
  const size_t first = queue.AssignBuffer();
  AddTo(queue, first, "a", 1);
  queue.MoveTo(frames);
  AddTo(queue, queue.AssignBuffer(), "b", 1);
  AddTo(queue, first, "c", 1);
  EXPECT_EQ(queue.MoveTo(frames), 3);
  Read(frames);
  EXPECT_EQ(payloads_, "abc");
}

TEST_F(LogQueueTest, ReceivedFramesAreKeptAsTheyCameAndPrecedeTheNodesOwn) {
  LogQueue primary(clock_);
  ByteBuffer stream;
  for (const char* group : {"a", "b"}) {
    AddTo(primary, 0, group, 1);
    primary.MoveTo(stream);
  }
  while (const auto frame = TakeFrame(stream).value_or(std::nullopt)) queue_.AddFrame(*frame);
  Add(1, "c");
  Add(0, "d");
  Flush();
  EXPECT_EQ(payloads_, "abcd");
  EXPECT_EQ(headers_.size(), 3);
}

TEST_F(LogQueueTest, ResetDropsWhatEveryBufferHolds) {
  for (size_t buffer = 0; buffer < LogQueue::kAppendBuffers; ++buffer) Add(buffer, "dropped");
  queue_.Reset(flushed_sequence_ = 100);
  EXPECT_EQ(Add(5, "kept"), 101);
  Flush();
  EXPECT_EQ(payloads_, "kept");
}

TEST_F(LogQueueTest, MemoryOfABurstIsGivenBack) {
  const std::string large(4 * LogQueue::kKeptBufferBytes, 'x');
  Add(0, large);
  Add(1, large);
  Flush();
  EXPECT_LT(queue_.buffer_bytes(), LogQueue::kKeptBufferBytes);
}

TEST_F(LogQueueTest, FlushesAmongMoreWritersThanBuffersLoseAndReorderNothing) {
  std::vector<std::map<uint64_t, std::string>> added(LogQueue::kAppendBuffers + 2);
  std::atomic<size_t> writing = added.size();
  std::vector<std::jthread> writers;
  writers.reserve(added.size());
  for (size_t writer = 0; writer < added.size(); ++writer) {
    writers.emplace_back([&, writer, buffer = queue_.AssignBuffer()] {
      for (uint32_t i = 0; i < 2000; ++i) {
        const std::string group = absl::StrCat(writer, ":", i, " ");
        added[writer][Add(buffer, group, 1 + i % 3)] = group;
        if (i % 50 == 0) std::this_thread::yield();
      }
      --writing;
    });
  }
  while (writing > 0) Flush();
  Flush();

  std::map<uint64_t, std::string> by_sequence;
  for (auto& groups : added) by_sequence.merge(groups);
  std::string expected;
  for (const auto& [sequence, group] : by_sequence) expected += group;
  EXPECT_TRUE(payloads_ == expected);
}

}  // namespace
}  // namespace lapse
