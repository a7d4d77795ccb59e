#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "common/backpressure.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "lapse/v1/replication.pb.h"
#include "replication/stream/message.h"

namespace lapse {

// Carries published messages down the streams, each behind the records that preceded it. They
// wait in memory, so past a limit the oldest are dropped. Thread-safe.
class MessageRelay {
  struct Queue {
    std::deque<SharedMessage> messages;
    size_t bytes = 0;
    bool dropping = false;                       // Since it was last empty.
    std::unique_ptr<Backpressure::Reader> pace;  // Null for the deferred messages.

    SharedMessage Pop();
  };

 public:
  // The messages for one replica, from now on. For its Sender's thread. `wakeup` is its own.
  class Reader {
   public:
    Reader(MessageRelay& relay, Wakeup& wakeup);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // Whether any wait to be sent.
    bool Prepare();
    // Adds about `most_bytes` of those that follow no record after `sent_sequence`.
    void Fill(uint64_t sent_sequence, size_t most_bytes, v1::FollowResponse& response);

   private:
    MessageRelay& relay_;
    Wakeup& wakeup_;
    std::deque<SharedMessage> taken_;
    size_t sent_bytes_ = 0;  // Of the first one's payload.
  };

  explicit MessageRelay(const Clock& clock) : backpressure_(clock) {}

  // `listener` gets each message of the primary's in its turn. Set it before use.
  void set_listener(std::function<void(const SharedMessage&)> listener) {
    listener_ = std::move(listener);
  }
  // For each replica, and for those that wait here.
  size_t limit_bytes() const { return limit_bytes_; }
  void set_limit_bytes(size_t bytes) { limit_bytes_ = bytes; }
  uint64_t dropped() const { return dropped_; }
  void CountDropped() { ++dropped_; }
  void ResetDropped() { dropped_ = 0; }

  bool has_readers() const { return has_readers_.load(std::memory_order_relaxed); }
  // It holds while a queue for a replica fills up, as when many records are ahead of it.
  const Backpressure& backpressure() const { return backpressure_; }
  // Queues it for every replica.
  void Forward(const SharedMessage& message);

  // On a replica: keeps one that has arrived until its sequence is applied.
  void Defer(SharedMessage message);
  // Whether those fill half of the limit.
  bool DeferredAreMany();
  // Gives those whose turn has come to the listener, and forwards them. One call at a time.
  void Deliver(uint64_t applied_sequence);
  // For a new history, in which their sequences mean nothing.
  void DropDeferred();

 private:
  void Push(Queue& queue, SharedMessage message) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UpdatePace(Queue& queue, size_t taken_bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::function<void(const SharedMessage&)> listener_ = [](const SharedMessage&) {};
  std::atomic<size_t> limit_bytes_ = size_t{32} << 20;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<bool> has_readers_ = false;
  Backpressure backpressure_;

  Mutex mutex_;
  std::map<Wakeup*, Queue> queues_ ABSL_GUARDED_BY(mutex_);  // One for each Reader.
  Queue deferred_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
