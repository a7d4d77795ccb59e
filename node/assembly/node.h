#pragma once

#include "node/core/core.h"
#include "node/exec/call.h"
#include "node/exec/command_table.h"
#include "node/failover/election_status.h"
#include "node/pubsub/broker.h"
#include "node/scripts/engine.h"
#include "node/sentinel/sentinel.h"

namespace lapse {

// All the state that a server's threads share: the Core, and the subsystems that are built on it.
class Node final : public Core {
 public:
  Node(const Options& options, Disk& disk, const Clock& clock, Seeds seeds,
       const CommandTable& commands);

  const CommandTable& commands() const { return commands_; }
  // Subscribers on sentinel-port have a broker of their own.
  Broker& broker(bool sentinel = false) { return sentinel ? sentinel_broker_ : broker_; }
  scripts::Engine& scripts() { return scripts_; }
  ElectionStatus& failover() { return failover_; }
  Sentinel& sentinel() { return sentinel_; }

  // The answer to ShareView, but for its header.
  v1::ShareViewResponse ShareOwnView();

 private:
  void Apply(const Options& options);

  const CommandTable& commands_;
  Broker broker_;
  Broker sentinel_broker_;
  Sentinel sentinel_;
  ElectionStatus failover_;
  scripts::Engine scripts_;
};

// For the commands that need more than the Core.
inline Node& NodeOf(const Call& call) { return static_cast<Node&>(call.core); }

}  // namespace lapse
