#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "common/mutex.h"
#include "common/wakeup.h"
#include "node/assembly/node.h"
#include "node/net/tls_files.h"

namespace lapse {

// Keeps a replica connected to its primary.
class UpstreamLink {
 public:
  // `tls` must outlive it.
  UpstreamLink(Node& node, const PrimaryAddress& primary, const TlsFiles& tls);

  // Follows the primary, and reconnects, until stopped or sent a record that it cannot apply.
  void Run(const std::stop_token& stop);
  // Breaks a stream that has been silent for repl-timeout. Any thread may call it.
  void DropIfSilent();

 private:
  class Attempt;

  // Another attempt would meet the same record, perhaps after dropping the data for a full sync.
  void GiveUp(const std::string& error);
  void GoBackToFiles();
  // Puts `error` more plainly, if asking the peer what it is shows the cause.
  std::string Diagnose(const std::string& error, const std::stop_token& stop);

  Node& node_;
  const PrimaryAddress primary_;
  const std::string address_;
  const TlsFiles* const tls_;  // Null unless `tls-replication` is set.
  Wakeup wakeup_;
  // These three are for the thread in Run().
  std::optional<std::string> diagnosis_;
  absl::Duration diagnose_at_ = -absl::InfiniteDuration();
  bool received_damage_ = false;  // Resuming would meet it again.

  Mutex mutex_;
  Attempt* attempt_ ABSL_GUARDED_BY(mutex_) = nullptr;
};

}  // namespace lapse
