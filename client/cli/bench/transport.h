// The connections of a load, in one of the protocols.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/bench/requests.h"
#include "client/cli/bench/tally.h"
#include "client/cli/options/bench_options.h"
#include "lapse/types.h"

namespace lapse::cli::bench {

// Connections are numbered from 0. Not thread-safe. After an error it cannot be used again.
class Transport {
 public:
  class Listener {
   public:
    virtual void OnReply(const Request& request, const Reply& reply) = 0;
    // Its whole batch has been answered.
    virtual void OnIdle(size_t connection) = 0;

   protected:
    ~Listener() = default;
  };

  virtual ~Transport() = default;

  // Does not wait. Requires: the connection is idle, and `batch` lives until it is so again.
  virtual absl::Status Send(size_t connection, std::span<const Request> batch) = 0;

  // Tells `listener` what has arrived. It waits no longer than `patience`, and may return early.
  virtual absl::Status Poll(absl::Duration patience, Listener& listener) = 0;
};

// These return once the server has answered on every connection, so that no request's latency
// includes connecting.
absl::StatusOr<std::unique_ptr<Transport>> ConnectOverGrpc(const std::string& address,
                                                           const sdk::ClientOptions& client,
                                                           const Options& options);
// In RESP or Memcached's text protocol.
absl::StatusOr<std::unique_ptr<Transport>> ConnectOverText(const sdk::ClientOptions& client,
                                                           const Options& options);

}  // namespace lapse::cli::bench
