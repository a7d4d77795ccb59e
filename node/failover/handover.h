#pragma once

#include <cstdint>

#include "node/node.h"

namespace lapse {

// A primary's part in a planned switch, up to the moment when the other node has every record.
// Writes wait from then until it is destroyed, or the primary has become a replica.
class Handover {
 public:
  Handover(Node& node, uint64_t successor_id)
      : node_(node), successor_id_(successor_id), goal_(node.log().last_sequence()) {}
  Handover(const Handover&) = delete;
  Handover& operator=(const Handover&) = delete;
  ~Handover() {
    if (holds_writes_) node_.HoldWrites(false);
  }

  uint64_t successor_id() const { return successor_id_; }

  // Call it until it returns true. The successor first catches up while writes go on, so that
  // they wait only for what comes meanwhile.
  bool Advance() {
    while (node_.links().HasConfirmed(successor_id_, goal_)) {
      if (holds_writes_) return true;
      node_.HoldWrites(true);
      holds_writes_ = true;
      goal_ = node_.log().last_sequence();
    }
    return false;
  }

 private:
  Node& node_;
  const uint64_t successor_id_;
  uint64_t goal_;
  bool holds_writes_ = false;
};

}  // namespace lapse
