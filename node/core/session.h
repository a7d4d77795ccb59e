#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/wait_signals.h"
#include "node/core/client_memory.h"
#include "storage/values/stream.h"

namespace lapse {

class ConnectedClient;
class KeyWaiter;
struct Task;
struct Multi;

// A position in the log, without Protobuf.
struct Token {
  uint64_t epoch_number = 0;
  uint64_t epoch_id = 0;
  uint64_t sequence = 0;

  template <typename Position>
  static Token Of(const Position& position) {
    return {position.epoch_number(), position.epoch_id(), position.sequence()};
  }
  template <typename Position>
  Position As() const {
    Position position;
    position.set_epoch_number(epoch_number);
    position.set_epoch_id(epoch_id);
    position.set_sequence(sequence);
    return position;
  }

  // Every node has reached an empty one.
  bool empty() const { return epoch_number == 0 && epoch_id == 0 && sequence == 0; }
};

// How fresh reads must be. What is unset is taken from the options.
struct ReadBound {
  // As ReadSource in cache.proto.
  enum class Source : uint8_t { kUnspecified, kPrimary, kAny };

  Token after;
  std::optional<absl::Duration> max_staleness;
  std::optional<absl::Duration> max_wait;
  Source source = Source::kUnspecified;
};

// The records that replies speak of. The log must commit them before the replies are sent.
struct ReplyBarrier {
  uint64_t written_sequence = 0;
  // Reads go on while the log is failing, so this one counts only while it is healthy.
  uint64_t seen_sequence = 0;
  // Under synchronous replication, the log and the listed replicas must have what reads have seen.
  uint64_t replicated_sequence = 0;
  // Of the first write or such read among them, or 0.
  uint64_t epoch_number = 0;
};

// What a command that has to wait remembers. It has changed and answered nothing,
// and is run again when its reason is signalled.
struct Parking {
  WaitReason reason;
  absl::Duration since;
  absl::Duration until;
  bool endless = false;
  int urgent_probes = 0;
  std::optional<uint64_t> awaited;
  std::shared_ptr<Task> task;
  // Set while it is blocked on keys, whatever else it waits for meanwhile.
  std::shared_ptr<KeyWaiter> key_waiter;
  // What XREAD's `$` and `+` stood for when it came.
  std::vector<StreamId> stream_ids;
};

// What a connection remembers between commands.
struct Session {
  uint32_t database = 0;
  // It has given the password, or began when there was none.
  bool logged_in = false;
  bool closing = false;
  // It has asked for a shutdown, and gets no further answer.
  bool awaiting_exit = false;
  // It lasts for one gRPC request.
  bool stateless = false;
  // It came in on sentinel-port, and reaches no data.
  bool sentinel = false;
  // The most bytes of values that its protocol can put in the next reply.
  size_t reply_room = SIZE_MAX;
  ReplyBarrier barrier;
  Token last_write;
  ReadBound bound;
  // It has sent READONLY.
  bool accepts_replica = false;
  std::optional<Parking> parking;
  // The HOST:PORT of a gRPC client, which is slow to find.
  std::function<std::string()> ask_address;
  // Null for a session that no client owns.
  ClientMemory::Account* memory = nullptr;
  // Null over gRPC.
  ConnectedClient* client = nullptr;
  // The version of RESP.
  uint8_t protocol = 2;
  // It is between MULTI and EXEC.
  bool queueing = false;
  // Null until MULTI or WATCH. Its destructor ends the watches.
  std::shared_ptr<Multi> multi;

  KeyWaiter* key_waiter() const { return parking ? parking->key_waiter.get() : nullptr; }
  bool AsksForReplica() const {
    return accepts_replica || bound.source == ReadBound::Source::kAny || !bound.after.empty() ||
           bound.max_staleness.has_value();
  }
};

}  // namespace lapse
