#include "node/upstream/etcd_client.h"

#include <optional>
#include <string>
#include <utility>

#include "common/check.h"
#include "etcd/etcd.grpc.pb.h"
#include "node/core/threads.h"
#include "node/failover/etcd_version.h"
#include "node/upstream/etcd_endpoints.h"

namespace lapse {
namespace {

namespace api = etcdserverpb;

constexpr absl::Duration kWatchRetryInterval = absl::Seconds(1);

// The stream of one renewal. etcd ends it a round trip after the answer, which no one waits for.
// To cancel it at once would count as a failure in etcd's metrics.
class RenewalStream {
 public:
  RenewalStream(const std::shared_ptr<grpc::Channel>& channel,
                std::unique_ptr<grpc::ClientContext> context)
      : context_(std::move(context)),
        stream_(api::Lease::Stub(channel).LeaseKeepAlive(context_.get())) {}
  RenewalStream(const RenewalStream&) = delete;
  RenewalStream& operator=(const RenewalStream&) = delete;
  ~RenewalStream() {
    if (finished_) return;
    context_->TryCancel();
    stream_->Finish();
  }

  // Call it once.
  grpc::Status Renew(const api::LeaseRequest& request, api::LeaseResponse& response) {
    stream_->Write(request);
    // etcd's gRPC proxy drops the answer if the stream is closed first.
    if (stream_->Read(&response)) {
      stream_->WritesDone();
      return grpc::Status::OK;
    }
    finished_ = true;
    const grpc::Status ended = stream_->Finish();
    return ended.ok() ? grpc::Status(grpc::UNAVAILABLE, "it ignored a renewal") : ended;
  }

 private:
  const std::unique_ptr<grpc::ClientContext> context_;
  const std::unique_ptr<grpc::ClientReaderWriter<api::LeaseRequest, api::LeaseResponse>> stream_;
  bool finished_ = false;
};

// The context of a call that ends when `stop` says so, or its connection is dropped.
class StoppableContext {
 public:
  StoppableContext(const EtcdEndpoints::Connection& connection, absl::Duration timeout,
                   const std::stop_token& stop)
      : context_(connection.NewContext(timeout)),
        on_stop_(stop, [this] { context_->TryCancel(); }),
        on_drop_(connection.dropped.get_token(), [this] { context_->TryCancel(); }) {}

  grpc::ClientContext* get() const { return context_.get(); }

 private:
  const std::unique_ptr<grpc::ClientContext> context_;
  const std::stop_callback<std::function<void()>> on_stop_;
  const std::stop_callback<std::function<void()>> on_drop_;
};

class Client final : public Etcd {
 public:
  Client(const Options& options, TlsFiles tls, ClusterId id, const Clock& clock,
         ElectionStatus& status)
      : endpoints_(options, std::move(tls), std::move(id), clock),
        prefix_(endpoints_.prefix()),
        status_(status) {
    keys_.set_key(prefix_);
    keys_.set_range_end(endpoints_.prefix_end());
    watcher_ = StartThread("etcd", std::bind_front(&Client::Watch, this));
  }

  absl::StatusOr<int64_t> GrantLease(absl::Duration ttl) override {
    api::LeaseGrantRequest request;
    request.set_ttl_s(absl::ToInt64Seconds(ttl));
    api::LeaseResponse response;
    LAPSE_RETURN_IF_ERROR(endpoints_.Call([&](const auto& channel, auto& context) {
      return api::Lease::Stub(channel).LeaseGrant(context.get(), request, &response);
    }));
    return response.id();
  }

  absl::StatusOr<Renewal> RenewLease(int64_t lease) override {
    api::LeaseRequest request;
    request.set_id(lease);
    api::LeaseResponse response;
    LAPSE_RETURN_IF_ERROR(endpoints_.Call([&](const auto& channel, auto& context) {
      return last_renewal_.emplace(channel, std::move(context)).Renew(request, response);
    }));
    return Renewal{absl::Seconds(response.ttl_s()), response.header().raft_term()};
  }

  absl::Status RevokeLease(int64_t lease) override {
    api::LeaseRequest request;
    request.set_id(lease);
    api::Unread response;
    return endpoints_.Call([&](const auto& channel, auto& context) {
      return api::Lease::Stub(channel).LeaseRevoke(context.get(), request, &response);
    });
  }

  absl::StatusOr<Contents> Read() override {
    api::RangeResponse response;
    LAPSE_RETURN_IF_ERROR(endpoints_.Call([&](const auto& channel, auto& context) {
      return api::KV::Stub(channel).Range(context.get(), keys_, &response);
    }));
    Contents contents{{}, response.header().revision(), response.header().raft_term()};
    std::string id;
    for (const api::KeyValue& entry : response.entries()) {
      if (!entry.key().starts_with(prefix_)) continue;
      std::string key = entry.key().substr(prefix_.size());
      if (key == EtcdEndpoints::kIdKey) {
        id = entry.value();
      } else {
        contents.entries.push_back({std::move(key), entry.value(), entry.lease()});
      }
    }
    LAPSE_RETURN_IF_ERROR(endpoints_.ConfirmId(id));
    read_id_ = std::move(id);
    return contents;
  }

  absl::Status Commit(const Change& change) override {
    api::TxnRequest request;
    // The change rests on what was read, and its revision means nothing in another etcd.
    api::Compare& same_cluster = *request.add_compare();
    same_cluster.set_key(prefix_ + EtcdEndpoints::kIdKey);
    same_cluster.set_target(api::Compare::VALUE);
    same_cluster.set_value(read_id_);
    if (change.unchanged_since) {
      api::Compare& compare = *request.add_compare();
      compare.set_key(keys_.key());
      compare.set_range_end(keys_.range_end());
      compare.set_target(api::Compare::MOD);
      compare.set_result(api::Compare::LESS);
      compare.set_mod_revision(*change.unchanged_since + 1);
    }
    for (const Entry& entry : change.puts) {
      api::Put& put = *request.add_success()->mutable_put();
      put.set_key(prefix_ + entry.key);
      put.set_value(entry.value);
      put.set_lease(entry.lease);
    }
    for (const std::string& key : change.removals) {
      request.add_success()->mutable_remove()->set_key(prefix_ + key);
    }
    api::TxnResponse response;
    return endpoints_.Call([&](const auto& channel, auto& context) {
      return api::KV::Stub(channel).Txn(context.get(), request, &response);
    });
  }

 private:
  void Watch(const std::stop_token& stop) {
    Wakeup& connected = endpoints_.connected();
    const std::stop_callback wake_to_stop(stop, [&] { connected.Notify(); });
    for (; !stop.stop_requested(); connected.Wait(kWatchRetryInterval)) {
      const std::shared_ptr<EtcdEndpoints::Connection> connection = endpoints_.connection();
      if (connection == nullptr) continue;
      AskForVersion(*connection, stop);
      FollowChanges(*connection, stop);
    }
  }

  // Some releases tell only the user root, and that is no fault of the endpoint's.
  void AskForVersion(const EtcdEndpoints::Connection& connection,
                     const std::stop_token& stop) const {
    const StoppableContext context(connection, endpoints_.timeout(), stop);
    api::StatusResponse response;
    if (api::Maintenance::Stub(connection.channel).Status(context.get(), {}, &response).ok()) {
      status_.Warn(WarningAboutEtcd(response.version()));
    }
  }

  void FollowChanges(const EtcdEndpoints::Connection& connection,
                     const std::stop_token& stop) const {
    const StoppableContext context(connection, absl::InfiniteDuration(), stop);
    api::WatchRequest request;
    *request.mutable_create() = keys_;
    api::Watch::Stub stub(connection.channel);
    const auto stream = stub.Watch(context.get());
    stream->Write(request);
    for (api::WatchResponse response; stream->Read(&response) && !response.canceled();) {
      status_.Poke();
    }
    context.get()->TryCancel();
    stream->Finish();
  }

  EtcdEndpoints endpoints_;
  const std::string prefix_;
  ElectionStatus& status_;
  api::RangeRequest keys_;
  std::string read_id_;  // The cluster's, at the last Read().
  std::optional<RenewalStream> last_renewal_;
  std::jthread watcher_;
};

}  // namespace

std::unique_ptr<Etcd> MakeEtcdClient(const Options& options, TlsFiles tls, ClusterId id,
                                     const Clock& clock, ElectionStatus& status) {
  return std::make_unique<Client>(options, std::move(tls), std::move(id), clock, status);
}

}  // namespace lapse
