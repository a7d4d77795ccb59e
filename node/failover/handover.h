#pragma once

#include <cstdint>
#include <memory>

#include "node/core/core.h"

namespace lapse {

// A primary's part in a planned switch, up to the moment when the other node has every record.
// Writes wait from then until it is destroyed, or the primary has become a replica.
class Handover {
 public:
  Handover(Core& core, uint64_t successor_id)
      : core_(core), successor_id_(successor_id), goal_(core.log().last_sequence()) {}
  Handover(const Handover&) = delete;
  Handover& operator=(const Handover&) = delete;
  ~Handover() {
    if (hold_ != nullptr && !core_.is_replica()) HoldWrites(false);
  }

  uint64_t successor_id() const { return successor_id_; }

  // Call it until it returns true. The replicas first catch up while writes go on, so that
  // writes wait only for what comes meanwhile.
  bool Advance() {
    if (hold_ == nullptr) {
      if (HasArrived(goal_)) hold_ = HoldWrites(true);
      return false;
    }
    return hold_->done && HasArrived(core_.log().last_sequence());
  }

 private:
  // The last replies are sent after the switch, so every listed replica must have their records.
  bool HasArrived(uint64_t sequence) {
    // Each is asked, since a probe also says what has been received.
    core_.links().CountConfirmed(sequence);
    return core_.links().HasConfirmed(successor_id_, sequence) &&
           core_.in_sync().received_sequence() >= sequence;
  }

  // It waits for the running commands, which the thread that renews the lease must not.
  std::shared_ptr<Task> HoldWrites(bool held) {
    return core_.roles().changes().Post([&core = core_, held] {
      core.admission().HoldWrites(held);
      return absl::OkStatus();
    });
  }

  Core& core_;
  const uint64_t successor_id_;
  const uint64_t goal_;
  std::shared_ptr<Task> hold_;
};

}  // namespace lapse
