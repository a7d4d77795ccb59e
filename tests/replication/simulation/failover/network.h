#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "tests/replication/simulation/run.h"

namespace lapse::simulation {

// One direction between two hosts. Each fault lasts until that time.
struct Path {
  absl::Duration cut;
  absl::Duration slow;
  absl::Duration slow_delay;
  absl::Duration latency;
};

// By the names of the host that sends and of the one that receives.
using Network = std::map<std::pair<std::string, std::string>, Path>;

// One direction of a connection. As with TCP, messages keep their order, and wait out a cut.
template <typename Message>
class Pipe {
 public:
  Pipe(Run& run, const Path& path) : run_(run), path_(path) {}

  void Put(Message message) { messages_.emplace_back(DrawArrival(), std::move(message)); }
  // The other end learns of it after the last message, and not before `earliest`.
  void Close(absl::Duration earliest = {}) {
    if (!closes_at_) closes_at_ = std::max(DrawArrival(), earliest);
  }

  void DropMessages() { messages_.clear(); }

  // The next message, if it has arrived.
  Message* Peek() {
    const bool arrived = !messages_.empty() && HasCome(messages_.front().first);
    return arrived ? &messages_.front().second : nullptr;
  }
  Message Take() {
    Message message = std::move(messages_.front().second);
    messages_.pop_front();
    return message;
  }
  bool ended() const { return messages_.empty() && closes_at_ && HasCome(*closes_at_); }

 private:
  bool HasCome(absl::Duration time) const { return run_.now() >= std::max(time, path_.cut); }
  absl::Duration DrawArrival() {
    const absl::Duration delay = path_.latency + absl::Microseconds(run_.Below(8'000));
    return run_.now() + delay + (run_.now() < path_.slow ? path_.slow_delay : absl::ZeroDuration());
  }

  Run& run_;
  const Path& path_;
  std::deque<std::pair<absl::Duration, Message>> messages_;
  std::optional<absl::Duration> closes_at_;
};

}  // namespace lapse::simulation
