#pragma once

#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

#include "common/wakeup.h"
#include "node/node.h"

namespace lapse {

// Keeps a replica connected to its primary.
class UpstreamLink {
 public:
  // `on_progress` is called after each message, since any may begin or end a full sync.
  UpstreamLink(Node& node, const PrimaryAddress& primary, std::function<void()> on_progress);

  // Follows the primary, and reconnects, until stopped.
  void Run(const std::stop_token& stop);
  // Breaks a stream that has been silent for repl-timeout. Any thread may call it.
  void DropIfSilent();

 private:
  class Attempt;

  Node& node_;
  const std::string address_;
  const std::function<void()> on_progress_;
  Wakeup wakeup_;

  std::mutex mutex_;
  Attempt* attempt_ = nullptr;
};

}  // namespace lapse
