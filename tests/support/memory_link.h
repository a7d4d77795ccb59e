#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "absl/status/statusor.h"
#include "lapse/v1/replication.pb.h"
#include "replication/stream/receiver.h"
#include "replication/stream/sender.h"
#include "tests/support/memory_node.h"

namespace lapse {

// A replication stream whose messages move only when they are told to. An
// error at either end cuts it. For one thread.
class MemoryLink {
 public:
  MemoryLink(MemoryNode& primary, MemoryNode& replica) : primary_(primary), replica_(replica) {}
  MemoryLink(const MemoryLink&) = delete;
  MemoryLink& operator=(const MemoryLink&) = delete;
  ~MemoryLink() { Cut(); }

  // Begins a new stream, and puts its Start in flight.
  absl::Status Connect();
  // Loses what is in flight.
  void Cut();
  bool connected() const { return sender_.has_value(); }

  // As in lapsed, probing begins once the Start has arrived, even if that must wait.
  bool probing() const;

  // These five require connected(). This probe reaches the primary at once.
  void Probe();
  void SendProbe();
  // Hands over the oldest one in flight, if any.
  void DeliverProbe();
  // Puts the primary's next response in flight. False if it has none.
  absl::StatusOr<bool> Send();
  // Hands over the oldest response, or the first `max_bytes` of its frames. False
  // if there is none, or it must wait for a paused replica.
  absl::StatusOr<bool> Deliver(size_t max_bytes = SIZE_MAX);

  // Connects if need be, and sends and delivers until nothing moves.
  absl::Status Transfer();
  // Transfers, and lets the replica apply what it may.
  absl::Status CatchUp();

  Sender& sender() { return *sender_; }
  int full_syncs() const { return full_syncs_; }
  int resumes() const { return resumes_; }

 private:
  MemoryNode& primary_;
  MemoryNode& replica_;
  std::optional<Sender> sender_;
  std::optional<Receiver> receiver_;
  std::deque<v1::FollowResponse> in_flight_;
  std::deque<v1::Probe> probes_in_flight_;
  int full_syncs_ = 0;
  int resumes_ = 0;
};

}  // namespace lapse
