#pragma once

#include <mutex>
#include <stop_token>
#include <string>

#include "common/wakeup.h"
#include "node/node.h"

namespace lapse {

// Keeps a replica connected to its primary.
class UpstreamLink {
 public:
  UpstreamLink(Node& node, const PrimaryAddress& primary);

  // Follows the primary, and reconnects, until stopped.
  void Run(const std::stop_token& stop);
  // Breaks a stream that has been silent for repl-timeout. Any thread may call it.
  void DropIfSilent();

 private:
  class Attempt;

  Node& node_;
  const std::string address_;
  Wakeup wakeup_;

  std::mutex mutex_;
  Attempt* attempt_ = nullptr;
};

}  // namespace lapse
