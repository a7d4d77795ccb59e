#include "node/serve.h"

#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/check.h"
#include "common/system_memory.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/commands/all_commands.h"
#include "node/core/random_seed.h"
#include "node/core/threads.h"
#include "node/failover/elector.h"
#include "node/grpc/grpc_server.h"
#include "node/http/dashboard.h"
#include "node/http/http_server.h"
#include "node/metrics/recorder.h"
#include "node/net/listener.h"
#include "node/net/tls_files.h"
#include "node/net/tls_stream.h"
#include "node/resp/resp_server.h"
#include "node/upstream/etcd_client.h"
#include "node/upstream/sentinel_calls.h"
#include "node/upstream/upstream_link.h"

namespace lapse {
namespace {

constexpr absl::Duration kMaintenanceInterval = absl::Seconds(1);

// Blocks them in this thread and so in all later ones, for sigwait().
sigset_t TakeOverStopSignals() {
  // A write that fails must come back as an error, not end the process.
  for (const int number : {SIGPIPE, SIGXFSZ, SIGHUP}) {
    static_cast<void>(std::signal(number, SIG_IGN));
  }
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void RequestStop() { kill(getpid(), SIGTERM); }

absl::Status StartLogging(const std::string& path) {
  try {
    spdlog::set_default_logger(path.empty() ? spdlog::stdout_logger_mt("lapsed")
                                            : spdlog::basic_logger_mt("lapsed", path));
  } catch (const spdlog::spdlog_ex& error) {
    return absl::FailedPreconditionError(absl::StrCat("cannot open logfile: ", error.what(),
                                                      R"( (--logfile "" uses standard output))"));
  }
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::flush_on(spdlog::level::trace);
  return absl::OkStatus();
}

void ReportWarnings(const std::vector<std::string>& warnings, const std::string& log_path) {
  for (const std::string& warning : warnings) spdlog::warn("{}", warning);
  if (warnings.empty() || log_path.empty() || !spdlog::should_log(spdlog::level::warn)) return;
  // Whoever expects Redis's daemon would otherwise face a silent terminal.
  std::cerr << "lapsed: running in the foreground, with warnings about its options in " << log_path
            << "\n";
}

// Clients must not use up the descriptors that the log and the replicas need.
void FitClientsToDescriptors(Options& options) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  const int64_t reserved = 64 + 4 * options.io_threads;
  const auto allowed = static_cast<int64_t>(std::min<rlim_t>(limit.rlim_max, INT32_MAX));
  if (options.max_clients + reserved <= allowed) return;
  options.max_clients = std::max<int64_t>(allowed - reserved, 1);
  spdlog::warn("Lowering maxclients to {}, since ulimit -n is {}", options.max_clients, allowed);
}

absl::StatusOr<std::vector<RespServer::Entrance>> OpenRespPorts(const Options& options,
                                                                const std::string& dir,
                                                                const TlsFiles& tls) {
  std::vector<RespServer::Entrance> entrances;
  const auto open = [&](const char* option, int64_t port, bool uses_tls, bool sentinel) {
    if (port == 0) return absl::OkStatus();
    RespServer::Entrance& entrance = entrances.emplace_back();
    entrance.sentinel = sentinel;
    LAPSE_ASSIGN_OR_RETURN(entrance.listener, Listener::Open(options.bind, port, option));
    if (!uses_tls) return absl::OkStatus();
    LAPSE_ASSIGN_OR_RETURN(entrance.tls, TlsStream::MakeContext(tls, options.client_certificates));
    return absl::OkStatus();
  };
  LAPSE_RETURN_IF_ERROR(open("port", options.port, /*uses_tls=*/false, /*sentinel=*/false));
  LAPSE_RETURN_IF_ERROR(open("tls-port", options.tls_port, /*uses_tls=*/true, /*sentinel=*/false));
  if (!options.unix_socket.empty()) {
    LAPSE_ASSIGN_OR_RETURN(entrances.emplace_back().listener,
                           Listener::OpenUnix(PathFrom(dir, options.unix_socket), options));
  }
  LAPSE_RETURN_IF_ERROR(
      open("sentinel-port", options.sentinel_port, options.sentinel_uses_tls(), /*sentinel=*/true));
  return entrances;
}

// A node that was never told to serve HTTP must not fail for want of that port.
absl::StatusOr<std::optional<Listener>> OpenHttpPort(Options& options,
                                                     std::vector<std::string>& warnings) {
  const int64_t port = options.wanted_http_port();
  if (port == 0) return std::nullopt;
  absl::StatusOr<Listener> listener =
      port <= UINT16_MAX
          ? Listener::Open(options.bind, port, "http-port")
          : absl::OutOfRangeError(absl::StrCat("the default port, ", port, ", is too high"));
  if (listener.ok()) {
    options.open_http_port = port;
    return *std::move(listener);
  }
  if (options.http_port) return listener.status();
  warnings.push_back(absl::StrCat("Serving no metrics, health checks or dashboard: ",
                                  listener.status().message(), ". Set http-port"));
  return std::nullopt;
}

std::string DescribeRole(const Options& options) {
  if (options.uses_etcd()) return "member of cluster " + options.cluster_name;
  return options.primary ? "replica" : "primary";
}

std::string DescribePorts(const Options& options) {
  std::string text = absl::StrCat("port ", options.port);
  if (options.tls_port != 0) absl::StrAppend(&text, ", tls-port ", options.tls_port);
  if (!options.unix_socket.empty()) text += ", unixsocket " + Quoted(options.unix_socket, PATH_MAX);
  absl::StrAppend(&text, ", grpc-port ", options.grpc_port,
                  options.grpc_uses_tls() ? " with TLS" : "");
  if (options.sentinel_port != 0) {
    absl::StrAppend(&text, ", sentinel-port ", options.sentinel_port,
                    options.sentinel_uses_tls() ? " with TLS" : "");
  }
  if (options.open_http_port != 0) absl::StrAppend(&text, ", http-port ", options.open_http_port);
  return text;
}

void ReportMemory(const Options& options) {
  const int64_t machine_mib = options.machine_memory_bytes >> 20;
  const int64_t limit_mib = options.max_memory_bytes() >> 20;
  if (!options.given_max_memory_bytes) {
    spdlog::info("The node may use {} MiB, so maxmemory is {} MiB. io-threads is {}", machine_mib,
                 limit_mib, options.io_threads);
  } else if (limit_mib > machine_mib) {
    spdlog::warn("maxmemory is {} MiB, but the node may use only {} MiB", limit_mib, machine_mib);
  }
}

// Keeps a link to whichever primary the node has, and changes its role between two links.
void KeepRole(Node& node, const TlsFiles& tls, const std::stop_token& stop) {
  TaskQueue& changes = node.roles().changes();
  const std::stop_callback wake_to_stop(stop, [&] { changes.wakeup().Notify(); });
  for (; !stop.stop_requested(); changes.RunAll()) {
    std::optional<UpstreamLink> link;
    std::jthread follower;
    if (const auto primary = node.options().primary; primary && !primary->host.empty()) {
      link.emplace(node, *primary, tls);
      follower = StartThread("follow", [&](const std::stop_token& end) { link->Run(end); });
    }
    while (changes.empty()) {
      if (stop.stop_requested()) return;
      changes.wakeup().Wait(link ? kMaintenanceInterval : absl::InfiniteDuration());
      if (link) link->DropIfSilent();
    }
  }
}

// A node's part in elections, and the threads for it.
class Failover {
 public:
  Failover(Node& node, TlsFiles tls, ClusterId id, KnownMembers known)
      : etcd_(MakeEtcdClient(node.options(), std::move(tls), std::move(id), node.clock(),
                             node.failover())),
        elector_(node, node.failover(), std::move(known), *etcd_),
        stepper_(
            StartSteps("elect", node.failover().wakeup(), [this] { return elector_.Step(); })) {}
  Failover(const Failover&) = delete;
  Failover& operator=(const Failover&) = delete;
  ~Failover() {
    stepper_ = {};
    elector_.Leave();
  }

 private:
  std::unique_ptr<Etcd> etcd_;
  Elector elector_;
  std::jthread stepper_;
};

// Runs the node's background work until a signal comes. Returns why loading failed, if it did.
absl::Status RunUntilSignal(Node& node, GrpcServer& grpc_server, const TlsFiles& tls,
                            const sigset_t& signals) {
  absl::Status loaded;
  std::vector<std::jthread> threads;
  threads.push_back(StartThread("role", [&](const std::stop_token& stop) {
    loaded = node.roles().Load(stop);
    if (!loaded.ok()) return RequestStop();
    spdlog::info("Ready to accept connections, with {} keys at sequence {}",
                 node.store().Keys(false), node.applied_sequence());
    const std::array workers{
        StartSteps("sync", node.log().wakeup(), [&] { return node.log().Maintain(); }),
        StartSteps("compact", node.compactor().wakeup(),
                   [&] { return node.compactor().RunSlice(); }),
        StartSteps("apply", node.applier().faults().wakeup(),
                   [&] { return node.pacing().RunApplier(); })};
    KeepRole(node, tls, stop);
  }));
  threads.push_back(StartSteps("upkeep", node.chores().wakeup(), [&] {
    node.Maintain();
    grpc_server.Maintain();
    // Idle clients too are to learn at once that the lease has run out.
    const absl::Duration lease_left = node.lease().until() - node.clock().Monotonic();
    return node.admission().lacks_lease() ? kMaintenanceInterval
                                          : std::min(kMaintenanceInterval, lease_left);
  }));
  int number = 0;
  sigwait(&signals, &number);
  node.long_script().StopAll();
  threads.clear();
  return absl::IsCancelled(loaded) ? absl::OkStatus() : loaded;
}

}  // namespace

absl::Status Serve(Options options, std::vector<std::string> warnings) {
  const sigset_t signals = TakeOverStopSignals();
  KeepSpareMemory();
  LAPSE_ASSIGN_OR_RETURN(const std::unique_ptr<Disk> disk, OpenDirectory(options.dir));
  const std::string log_path =
      options.log_file.empty() ? "" : PathFrom(disk->path(), options.log_file);
  LAPSE_RETURN_IF_ERROR(StartLogging(log_path));
  FitClientsToDescriptors(options);
  LAPSE_ASSIGN_OR_RETURN(const TlsFiles tls, ReadTlsFiles(options, warnings));
  // gRPC takes them in no other way. NOLINTNEXTLINE(concurrency-mt-unsafe): no thread yet.
  if (!tls.ciphers.empty()) setenv("GRPC_SSL_CIPHER_SUITES", tls.ciphers.c_str(), 1);
  LAPSE_ASSIGN_OR_RETURN(const TlsFiles etcd_tls, ReadEtcdTlsFiles(options, warnings));
  LAPSE_ASSIGN_OR_RETURN(auto resp_ports, OpenRespPorts(options, disk->path(), tls));
  LAPSE_ASSIGN_OR_RETURN(Listener grpc_port,
                         Listener::Open(options.bind, options.grpc_port, "grpc-port"));
  LAPSE_ASSIGN_OR_RETURN(auto http_port, OpenHttpPort(options, warnings));
  Node node(options, *disk, SystemClock(), {RandomSeed(), RandomSeed()}, AllCommands());
  LAPSE_RETURN_IF_ERROR(node.roles().Open());
  std::optional<ClusterId> cluster_id;
  std::optional<KnownMembers> known_members;
  if (options.uses_etcd()) {
    LAPSE_ASSIGN_OR_RETURN(ClusterId kept, ClusterId::Load(*disk, node.chores(), node.clock()));
    cluster_id.emplace(std::move(kept));
    LAPSE_ASSIGN_OR_RETURN(KnownMembers known, KnownMembers::Load(node));
    known_members.emplace(std::move(known));
  }
  node.hooks().shut_down = RequestStop;
  spdlog::info("Lapse {} starts as a {} on {}: {}, dir {}", LAPSE_VERSION,
               DescribeRole(node.options()), absl::StrJoin(options.bind, " "),
               DescribePorts(options), Quoted(disk->path(), PATH_MAX));
  ReportMemory(options);
  ReportWarnings(warnings, log_path);

  const std::jthread reclaimer = StartThread("free", [&](const auto& stop) {
    GiveWayToOtherThreads();
    node.store().reclaimer().Run(stop);
  });
  LAPSE_ASSIGN_OR_RETURN(const auto resp_server, RespServer::Start(node, std::move(resp_ports)));
  Recorder recorder(node);
  LAPSE_ASSIGN_OR_RETURN(auto grpc_server,
                         GrpcServer::Start(node, recorder, std::move(grpc_port), tls));
  Dashboard dashboard(node, recorder, tls);
  std::jthread http_server;
  if (http_port) http_server = StartHttpServer(node, dashboard, *std::move(http_port));
  std::optional<Failover> failover;
  std::jthread sentinel_calls;
  if (options.uses_etcd()) {
    failover.emplace(node, etcd_tls, *std::move(cluster_id), *std::move(known_members));
    sentinel_calls = StartSentinelCalls(node, tls);
  }
  LAPSE_RETURN_IF_ERROR(RunUntilSignal(node, *grpc_server, tls, signals));

  spdlog::info("Stopping");
  http_server.request_stop();
  sentinel_calls = {};
  resp_server->Stop();
  grpc_server.reset();
  failover.reset();  // Only now do the replicas have every write.
  LAPSE_RETURN_IF_ERROR(WithContext(node.journal().Close(), "the end of the log may be lost"));
  spdlog::info("Stopped at sequence {}", node.log().last_sequence());
  return absl::OkStatus();
}

}  // namespace lapse
