// Sends a load, and times it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cli/bench/latencies.h"
#include "client/cli/bench/requests.h"
#include "client/cli/bench/tally.h"
#include "client/cli/bench/transport.h"
#include "client/cli/options/bench_options.h"
#include "common/clock.h"

namespace lapse::cli::bench {

// At a fixed rate, a batch's latency counts from when it was due, even if no connection was free
// to send it. So a stall counts against every request that it held up.
class Run final : Transport::Listener {
 public:
  // `timeout` bounds each request's latency.
  Run(const Load& load, const Data& data, absl::Duration timeout, const Clock& clock);

  // Returns once the load is over, or interrupted, and all that was due by then is answered. A
  // request that fails is only counted. After an error, the results are those up to it.
  absl::Status Drive(Transport& transport);

  const Tally& tally() const { return tally_; }
  const Latencies& latencies() const { return latencies_; }
  // Until the last batch was answered.
  absl::Duration elapsed() const { return elapsed_; }

 private:
  struct Batch {
    std::vector<Request> requests;
    std::optional<absl::Duration> began;  // Unset while its connection is idle.
  };

  void OnReply(const Request& request, const Reply& reply) override {
    tally_.Count(request, reply);
  }
  void OnIdle(size_t connection) override;

  // All times count from the start of the run.
  absl::Duration Now() const { return clock_.Monotonic() - start_; }
  int64_t NextDepth() const;
  // At a fixed rate, a batch is due with its last request, so it never runs ahead of the rate.
  // Infinite while there is no batch to send, or no connection for it.
  absl::Duration NextDue() const;
  absl::Status SendBatch(Transport& transport);
  // Leaves to be sent only what is due by `time`, which without a rate is nothing more.
  void StopAt(absl::Duration time);
  absl::Status CheckTimeouts(absl::Duration now) const;

  const Load load_;
  const absl::Duration timeout_;
  const Clock& clock_;
  RequestSource source_;
  std::vector<Batch> batches_;  // By connection.
  std::deque<size_t> idle_;
  absl::Duration start_;
  int64_t sent_ = 0;
  int64_t total_;  // The requests to send in all.

  Tally tally_;
  Latencies latencies_;
  absl::Duration elapsed_;
};

}  // namespace lapse::cli::bench
