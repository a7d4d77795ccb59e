#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/config/machine.h"
#include "replication/log/log.h"
#include "storage/expiry/expirer.h"
#include "storage/keyspace/eviction_settings.h"
#include "storage/keyspace/store.h"

namespace lapse {

inline constexpr int64_t kGrpcPortOffset = 1000;
inline constexpr int64_t kHttpPortOffset = 2000;

struct PrimaryAddress {
  std::string host;  // Empty while etcd names no primary.
  int64_t grpc_port = 0;
  // Empty if the address was given as grpc://HOST:PORT.
  std::optional<int64_t> resp_port;
  uint64_t elected_epoch = 0;  // 0 unless etcd named it.

  // Its HOST:PORT for gRPC, or empty.
  std::string ToString() const;
  bool operator==(const PrimaryAddress&) const = default;
};

struct EtcdEndpoint {
  std::string host;
  int64_t port = 0;
  bool tls = false;

  std::string url() const;
};

// A relative `path` starts at `dir`, since Redis makes that its working directory.
std::string PathFrom(const std::string& dir, const std::string& path);

enum class LogLevel : uint8_t { kDebug, kVerbose, kNotice, kWarning, kNothing };

// Whether TLS clients must show a certificate. One that is shown is always checked.
enum class ClientCertificates : uint8_t { kRequired, kOptional, kIgnored };

// One class of `client-output-buffer-limit`. A size of 0 is no limit.
struct OutputLimit {
  int64_t hard_bytes = 0;
  // It may be passed for `soft_seconds`.
  int64_t soft_bytes = 0;
  int64_t soft_seconds = 0;
};

// A size, or a percentage of `maxmemory`.
struct MemoryShare {
  int64_t amount = 0;
  bool percent = false;
};

struct Secret {
  std::string given;  // By a line, a flag or CONFIG SET.
  std::string file;
  // What start-up found in `file` or the environment. CONFIG REWRITE must not copy it.
  std::string found;

  const std::string& value() const { return given.empty() ? found : given; }
};

// The table in option_table.cc names and explains each.
struct Options {
  std::string config_file;  // Absolute, or empty if the node was given none.

  std::vector<std::string> bind = {"127.0.0.1"};
  int64_t port = 6379;
  int64_t grpc_port = 0;  // 0 until start-up derives it from `port`.
  std::optional<int64_t> http_port;
  int64_t open_http_port = 0;  // Set by start-up. 0 if the node serves no HTTP.
  int64_t io_threads = std::min<int64_t>(UsableCores(), Store::kMaxStripes);
  int64_t databases = 16;
  LogLevel log_level = LogLevel::kNotice;
  std::string log_file;

  std::string unix_socket;
  int64_t unix_socket_mode = 0;
  std::string unix_socket_group;
  int64_t idle_timeout_s = 0;
  int64_t keepalive_s = 300;

  std::string announced_host;
  int64_t announced_port = 0;
  int64_t announced_grpc_port = 0;

  Secret password;
  Secret primary_password;
  bool protected_mode = true;

  int64_t tls_port = 0;
  std::optional<bool> grpc_tls;
  std::optional<bool> replication_tls;
  std::string tls_cert_file;
  std::string tls_key_file;
  Secret tls_key_passphrase;
  std::string tls_client_cert_file;
  std::string tls_client_key_file;
  Secret tls_client_key_passphrase;
  std::string tls_ca_file;
  std::string tls_ciphers;
  ClientCertificates client_certificates = ClientCertificates::kRequired;

  std::string dir = ".";
  std::string save_rules;
  bool append_only = true;         // Start-up also sets it if there are `save_rules`.
  bool log_was_asked_for = false;  // By `appendonly yes`, and not by a default or a rule.
  FsyncPolicy append_fsync = FsyncPolicy::kEverySecond;
  int64_t compaction_percent = 100;
  int64_t compaction_min_bytes = int64_t{64} << 20;

  ExpireMode expire_mode = ExpireMode::kExact;
  int64_t hz = 10;

  uint16_t notifications = 0;  // As in notification_letters.h.

  // All that the process may use. The defaults of the other bounds on memory are shares of it.
  int64_t machine_memory_bytes = UsableMemoryBytes();
  std::optional<int64_t> given_max_memory_bytes;
  EvictionPolicy eviction_policy;
  int64_t eviction_samples = EvictionSettings().samples;
  int64_t eviction_pool = EvictionSettings().pool;
  int64_t lfu_log_factor = EvictionSettings().lfu_log_factor;
  int64_t lfu_decay_minutes = EvictionSettings().lfu_decay_minutes;

  std::optional<PrimaryAddress> primary;
  bool primary_is_flag = false;  // A flag gave it, and so overrides the config file.
  DuePolicy replica_expired_reads = DuePolicy::kHide;
  int64_t replica_apply_delay_ms = 0;
  int64_t replica_max_staleness_ms = 0;
  int64_t replica_read_wait_ms = 1000;
  bool replica_serve_stale_data = true;
  int64_t min_replicas = 0;
  int64_t min_replicas_max_lag_s = 10;
  int64_t backlog_bytes = int64_t{256} << 20;
  int64_t replication_timeout_s = 60;
  int64_t shutdown_timeout_s = 2;
  std::optional<int64_t> given_relayed_message_bytes;

  std::vector<EtcdEndpoint> etcd_endpoints;
  std::string cluster_name;
  std::string peer_host;
  int64_t replica_priority = 100;
  int64_t lease_s = 3;
  int64_t election_wait_s = 30;
  int64_t max_loss_ms = 1000;
  std::string etcd_user;
  Secret etcd_password;
  std::string etcd_ca_file;
  std::string etcd_cert_file;
  std::string etcd_key_file;

  int64_t sentinel_port = 0;
  std::optional<bool> sentinel_tls;
  Secret sentinel_password;
  std::string announced_sentinel_host;
  int64_t announced_sentinel_port = 0;
  bool replica_announced = true;

  int64_t max_clients = 10'000;
  std::optional<MemoryShare> given_client_memory;
  int64_t max_bulk_bytes = int64_t{512} << 20;
  int64_t query_buffer_bytes = int64_t{1} << 30;
  int64_t reply_buffer_bytes = int64_t{64} << 20;
  // Of the classes normal, replica and pubsub. Only CONFIG reads the second.
  std::array<OutputLimit, 3> output_limits{
      {{}, {int64_t{256} << 20, int64_t{64} << 20, 60}, {int64_t{32} << 20, int64_t{8} << 20, 60}}};
  int64_t subscription_bytes = int64_t{32} << 20;
  int64_t max_reply_bytes = int64_t{1} << 30;
  std::optional<int64_t> given_grpc_message_bytes;

  int64_t slow_us = 10'000;
  int64_t slow_log_entries = 128;
  bool track_latency = true;

  int64_t script_time_limit_ms = 5000;
  std::optional<int64_t> given_script_memory_bytes;
  std::optional<int64_t> given_script_cache_bytes;
  std::optional<int64_t> given_transaction_bytes;

  // What was given for Redis's options that Lapse does not act on. Only CONFIG reads it.
  std::map<std::string, std::string> foreign_values;

  // The port by which others know the node.
  int64_t resp_port() const { return port != 0 ? port : tls_port; }
  // Those that it announces.
  int64_t public_resp_port() const { return announced_port != 0 ? announced_port : resp_port(); }
  int64_t public_grpc_port() const {
    return announced_grpc_port != 0 ? announced_grpc_port : grpc_port;
  }
  // The one that was given, or else a share of the machine's memory. 0 is no limit.
  int64_t max_memory_bytes() const;
  // Unless they are given, these three add up to a tenth of the machine's memory at most.
  int64_t transaction_bytes() const;
  int64_t script_memory_bytes() const;
  int64_t script_cache_bytes() const;
  int64_t relayed_message_bytes() const;
  // The most log that a node keeps under `appendonly no`, which it keeps in memory.
  int64_t log_memory_bytes() const;
  // The most `used_memory` that the machine has room for, if little else needs any.
  int64_t capacity_bytes() const;
  // The budget that was given, or else one that suits `maxmemory` and the machine. 0 is none.
  int64_t client_memory_bytes() const;
  // The one that was given, or else one that suits the machine.
  int64_t grpc_message_bytes() const;
  bool uses_etcd() const { return !etcd_endpoints.empty(); }
  // The host under which it registers in etcd. Empty if the options name none.
  std::string cluster_host() const;
  // With the gRPC port: the node's name in the cluster.
  std::string cluster_address() const;
  // The default may be too high for a port.
  int64_t wanted_http_port() const {
    return http_port.value_or(resp_port() != 0 ? resp_port() + kHttpPortOffset : 0);
  }
  bool grpc_uses_tls() const { return grpc_tls.value_or(tls_port != 0); }
  bool replication_uses_tls() const { return replication_tls.value_or(grpc_uses_tls()); }
  bool sentinel_uses_tls() const {
    return sentinel_port != 0 && sentinel_tls.value_or(tls_port != 0);
  }
  bool serves_tls() const { return tls_port != 0 || grpc_uses_tls() || sentinel_uses_tls(); }
};

// Whether only this machine can connect. Of host names it trusts `localhost` alone.
bool BindsOnlyLoopback(const Options& options);

// Whether other machines would get in with no password, and protected-mode forbids that.
bool BreaksProtectedMode(const Options& options);

}  // namespace lapse
