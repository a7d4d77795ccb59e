#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "replication/journal/journal.h"

namespace lapse {

// What was published on a channel. It is never logged. All who wait to hear it share one copy.
struct Message {
  // It was published inside a transaction, whose records had no place in the log yet.
  static constexpr uint64_t kUnsequenced = UINT64_MAX;
  static constexpr size_t kOverheadBytes = 128;

  std::string channel;
  std::string payload;
  // Whether it may tell of a write, so that it is held back even while the log is failing.
  bool follows_write = false;
  // No one hears it before the log has this record. Subscribers ask a MessageSequencer for it.
  mutable std::atomic<uint64_t> sequence = kUnsequenced;

  size_t bytes() const { return kOverheadBytes + channel.size() + payload.size(); }
};
using SharedMessage = std::shared_ptr<const Message>;

// Finds the sequences of messages that were published before it was made.
class MessageSequencer {
 public:
  explicit MessageSequencer(Journal& journal) : journal_(journal) {}

  // It may wait for open transactions to end, so the caller holds no lock.
  uint64_t SequenceOf(const Message& message);

 private:
  Journal& journal_;
  std::optional<uint64_t> last_sequence_;  // Once the open transactions have ended.
};

}  // namespace lapse
