#include "node/grpc/grpc_server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "common/check.h"
#include "common/text.h"
#include "node/core/threads.h"
#include "node/grpc/admin_service.h"
#include "node/grpc/cache_service.h"
#include "node/grpc/connections.h"
#include "node/grpc/guard.h"
#include "node/grpc/health_service.h"
#include "node/grpc/replication_service.h"
#include "node/grpc/stream_thread.h"
#include "node/grpc/watch_service.h"

namespace lapse {
namespace {

constexpr std::chrono::milliseconds kCallDrainTime{100};
constexpr absl::Duration kCutOffTime = absl::Milliseconds(500);
constexpr absl::Duration kRefusalLogInterval = absl::Seconds(10);
constexpr int kMinPingIntervalMs = 1000;
constexpr size_t kCallsPerConnection = 1024;
constexpr size_t kCallsBesideWatches = 64;
// A replica's stream or an administrator's call holds a thread. This is well above all of those.
constexpr int kMaxCallThreads = 512;

// Any client can make the libraries complain, so that is shown only on request.
void LogLibrariesWhenVerbose() {
  gpr_set_log_function(
      [](gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", Printable(entry->message)); });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& message) {
        spdlog::debug("Protobuf: {}", Printable(message));
      });
}

// gRPC cannot cancel a call while its connection is stuck in a write, so the kernel must end that.
void LimitStalls(const Descriptor& socket, int64_t timeout_s) {
  const int timeout_ms = static_cast<int>(std::min<int64_t>(timeout_s * 1000, INT32_MAX));
  setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
}

void LimitMemory(grpc::ServerBuilder& builder, size_t arrival_limit_bytes) {
  // Past its quota gRPC cancels calls at random, a replica's too, so that is only a last resort.
  constexpr size_t kQuotaSlackBytes = size_t{8} << 20;
  builder.SetResourceQuota(grpc::ResourceQuota()
                               .SetMaxThreads(kMaxCallThreads)
                               .Resize(arrival_limit_bytes / 2 * 3 + kQuotaSlackBytes));
  // It would inflate a message to any size before it checks that.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  // It would let each stream send megabytes ahead of what the node has asked for.
  constexpr size_t kAmpleBytes = size_t{256} << 20;
  constexpr int kSmallWindowBytes = 128 << 10;
  if (arrival_limit_bytes >= kAmpleBytes) return;
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kSmallWindowBytes);
}

class Server final : public GrpcServer {
 public:
  Server(Node& node, const Recorder& recorder, Listener listener, const TlsFiles& tls)
      : node_(node),
        listener_(std::move(listener)),
        admin_(MakeAdminService(node, recorder, tls)),
        replication_(node) {}

  ~Server() override {
    if (server_ == nullptr) return;
    accept_thread_ = {};
    cache_->RefuseCalls();
    node_.log().Sync().IgnoreError();  // The final sync reports a failure.
    watch_->EndWatches();
    replication_.Drain(absl::Seconds(node_.options().shutdown_timeout_s));
    Wakeup calls_ended;
    const std::jthread cutter = StartThread("cut", [&](const std::stop_token& stop) {
      const std::stop_callback wake_to_stop(stop, [&] { calls_ended.Notify(); });
      calls_ended.Wait(kCutOffTime);
      if (stop.stop_requested()) return;
      connections_.CloseAll();
    });
    server_->Shutdown(std::chrono::system_clock::now() + kCallDrainTime);
    cache_->Join();
    streams_.Join();
  }

  absl::Status Listen(const TlsFiles& tls) {
    LogLibrariesWhenVerbose();
    // Debian's Abseil is a debug build, which notes each lock that gRPC takes under a global one.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();

    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(static_cast<int>(node_.options().grpc_message_bytes()));
    // A client queues further calls, and behind watches they would wait for ever.
    const size_t calls = std::max(kCallsPerConnection,
                                  WatchService::Capacity(node_.options()) + kCallsBesideWatches);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, static_cast<int>(calls));
    LimitMemory(builder, connections_.arrival_limit_bytes());
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               kMinPingIntervalMs);
    // Left to itself, gRPC would widen 0.0.0.0 to IPv6, and share a port that is in use.
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        GuardedCredentials(node_, tls));
    builder.RegisterService(admin_.get());
    health_ = RegisterHealthService(node_, streams_, builder);
    builder.RegisterService(&replication_);
    watch_ = WatchService::Register(node_, streams_, builder);
    cache_.emplace(node_, connections_, builder);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("cannot start the gRPC server");
    const std::vector<StreamMethod*> methods{health_.get(), watch_.get()};
    streams_.Start(methods);
    cache_->Start(streams_, methods);
    accept_thread_ = StartThread("accept", [this](const std::stop_token& stop) {
      listener_.AcceptAll(stop, std::bind_front(&Server::Admit, this));
    });
    return absl::OkStatus();
  }

  void Maintain() override { replication_.DropSilentReplicas(); }

 private:
  void Admit(Descriptor socket) {
    const size_t max_clients = node_.live_options().max_clients;
    // The other half is left for Redis clients.
    const size_t limit = std::min(max_clients, DescriptorLimit() / 2);
    const size_t count = connections_.Count(limit);
    if (count >= max_clients) return CountRefusal("maxclients is reached");
    if (count >= limit || TookSpareDescriptor(socket)) {
      return CountRefusal("ulimit -n is too low for maxclients");
    }
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    KeepAlive(socket, node_.live_options().keepalive_s);
    LimitStalls(socket, node_.options().replication_timeout_s);
    connections_.Add(socket);
    connection.fd = socket.Release();
    acceptor_->HandleNewConnection(&connection);
  }

  void CountRefusal(const char* cause) {
    node_.counters().Add(Counter::kRejectedConnections);
    const absl::Duration now = node_.clock().Monotonic();
    if (now < refusal_logged_at_ + kRefusalLogInterval) return;
    refusal_logged_at_ = now;
    spdlog::warn("Refusing new connections on grpc-port, those of replicas too: {}", cause);
  }

  Node& node_;
  Listener listener_;
  GrpcConnections connections_{node_};
  std::unique_ptr<grpc::Service> admin_;
  StreamThread streams_;
  std::unique_ptr<StreamMethod> health_;
  ReplicationService replication_;
  std::unique_ptr<WatchService> watch_;
  std::optional<CacheService> cache_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
  // For the accepting thread.
  absl::Duration refusal_logged_at_ = -absl::InfiniteDuration();
  std::jthread accept_thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Node& node, const Recorder& recorder,
                                                              Listener listener,
                                                              const TlsFiles& tls) {
  auto server = std::make_unique<Server>(node, recorder, std::move(listener), tls);
  LAPSE_RETURN_IF_ERROR(server->Listen(tls));
  return server;
}

}  // namespace lapse
