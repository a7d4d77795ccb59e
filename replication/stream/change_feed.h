#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "common/wakeup.h"
#include "lapse/v1/watch.pb.h"
#include "replication/journal/journal.h"
#include "replication/log/log_skimmer.h"
#include "replication/stream/applier.h"

namespace lapse {

// One watcher's cursor into the log. It fails as watch.proto says, and is of no use afterwards.
// For one thread.
class ChangeFeed {
 public:
  ChangeFeed(Journal& journal, const Applier& applier, v1::WatchRequest request)
      : journal_(journal), applier_(applier), request_(std::move(request)) {}

  // Call it first. The response has no events.
  absl::Status Begin(v1::WatchResponse& response);

  // Replaces `response` with the changes in the next stretch of the log, of which there may be
  // none. False if it has caught up, and the caller is to wait for wakeup().
  absl::StatusOr<bool> Next(v1::WatchResponse& response);
  Wakeup& wakeup() { return wakeup_; }

 private:
  // Finds `position_` in the node's present history.
  absl::Status Place();
  uint64_t ShowableSequence();
  absl::Status Fill(LogSkimmer& skimmer, uint64_t end_sequence, v1::WatchResponse& response) const;
  bool Concerns(const LogSkimmer::Outline& record) const;
  void SetHeader(v1::WatchResponse& response) const;
  absl::Status Trimmed() const;

  Journal& journal_;
  const Applier& applier_;
  const v1::WatchRequest request_;
  Wakeup wakeup_;
  LogFiles::Reader reader_{journal_.log().files(), &wakeup_};
  v1::Position position_;  // All changes up to it have been given out.
  // As of the last Place().
  uint64_t lineage_version_ = 0;
  v1::History history_;
  std::optional<LogSkimmer> skimmer_;
};

}  // namespace lapse
