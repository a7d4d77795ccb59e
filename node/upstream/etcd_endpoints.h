#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "node/config/options.h"
#include "node/failover/cluster_id.h"
#include "node/net/tls_files.h"
#include "node/upstream/etcd_diagnosis.h"

namespace lapse {

// Makes calls on one of `etcd-endpoints`, and goes on to the next when that fails. Two etcds would
// elect two primaries, so no call goes to an endpoint before that has shown the cluster's id.
// connection() and connected() are for any thread, and the rest is for one.
class EtcdEndpoints {
 public:
  // Under the cluster's prefix.
  static constexpr const char* kIdKey = "id";

  // A channel to one endpoint, logged in. It is dropped after any failure.
  struct Connection {
    // `timeout` may be infinite.
    std::unique_ptr<grpc::ClientContext> NewContext(absl::Duration timeout) const;

    std::shared_ptr<grpc::Channel> channel;
    std::string token;
    std::stop_source dropped;
  };
  // It may take the context, for a stream that outlasts the call.
  using Rpc = std::function<grpc::Status(const std::shared_ptr<grpc::Channel>&,
                                         std::unique_ptr<grpc::ClientContext>&)>;

  EtcdEndpoints(const Options& options, TlsFiles tls, ClusterId id, const Clock& clock);

  // It ends in a slash, and the keys that begin with it are those before `prefix_end()`.
  const std::string& prefix() const { return prefix_; }
  std::string prefix_end() const { return prefix_.substr(0, prefix_.size() - 1) + "0"; }
  absl::Duration timeout() const { return timeout_; }

  // It ends at the first endpoint that fails. UNAVAILABLE says what is wrong with each.
  absl::Status Call(const Rpc& rpc);
  // Takes the id that a call has read, since a channel reconnects unseen to whatever has its
  // address by then. Fails as Call() does if that is not the cluster's.
  absl::Status ConfirmId(const std::string& id);

  // Null while there is none.
  std::shared_ptr<Connection> connection();
  Wakeup& connected() { return connected_; }

 private:
  struct Target {
    EtcdEndpoint endpoint;
    EtcdDiagnosis diagnosis;
    std::string error;  // The last, unless some endpoint has worked since.
    // It answered when it was last tried, and did not have the cluster.
    bool lacks_cluster = false;
  };
  // What an endpoint has under the prefix.
  struct Holding {
    bool any_key = false;
    std::optional<std::string> id;
  };

  absl::Status Connect();
  // Whether to use the current endpoint. If not, it has gone on to another.
  absl::StatusOr<bool> Admit(const Connection& connection);
  absl::Status Join(const Connection& connection, Holding holding);
  absl::StatusOr<Holding> ReadHolding(const Connection& connection);
  absl::Status LogIn(Connection& connection);
  grpc::Status Attempt(const Connection& connection, const Rpc& rpc) const;
  // Gives up on the current endpoint if `status` is its fault.
  absl::Status Check(const grpc::Status& status);
  absl::Status GiveUpOnTarget(std::string error);
  absl::Status Errors() const;
  void SetConnection(std::shared_ptr<Connection> next);
  const TlsFiles* TlsOf(const EtcdEndpoint& endpoint) const;

  const Clock& clock_;
  const TlsFiles tls_;
  const std::string prefix_;
  const std::string user_;
  const std::string password_;
  const absl::Duration timeout_;
  ClusterId id_;
  std::vector<Target> targets_;
  size_t current_ = 0;
  absl::Duration paused_until_ = -absl::InfiniteDuration();

  Wakeup connected_;
  Mutex mutex_;
  std::shared_ptr<Connection> connection_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
