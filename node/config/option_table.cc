#include "node/config/option_table.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/glob.h"
#include "common/text.h"
#include "node/config/foreign_options.h"
#include "node/config/notification_letters.h"
#include "node/config/secrets.h"

namespace lapse {
namespace {

using enum Option::Set;

constexpr int64_t kMegabyte = int64_t{1} << 20;
constexpr int64_t kGigabyte = int64_t{1} << 30;
constexpr size_t kNameBytesShown = 128;

std::vector<Option> ProcessOptions() {
  return {
      {"bind", kAtStart, BindValue(),
       "Addresses to listen on. `*` is every IPv4 address and `::*` every IPv6 one. One that "
       "begins with `-` is skipped if the machine lacks it."},
      {"port", kAtStart, IntegerValue(&Options::port, 0, 65535),
       "The port for Redis clients without TLS. 0 means none."},
      // Before grpc-port, which may depend on it, since CONFIG REWRITE goes in this order.
      {"tls-port", kAtStart, IntegerValue(&Options::tls_port, 0, 65535),
       "The port for Redis clients with TLS. 0 means none."},
      {"grpc-port", kAtStart, IntegerValue(&Options::grpc_port, 1, 65535),
       "The port for gRPC clients and replicas. If `port` is 0, the default is 1000 above "
       "`tls-port`.",
       "", "port + 1000"},
      {"http-port", kAtStart, HttpPortValue(),
       "The port for metrics, health checks and the dashboard, which need no password. 0 means "
       "none. The default follows `tls-port` if `port` is 0. If it is taken, the node warns and "
       "goes without.",
       "", "port + 2000"},
      {"io-threads", kAtStart, IntegerValue(&Options::io_threads, 1, 128),
       "Threads that run commands, for RESP and for gRPC each.", "", "usable cores"},
      {"databases", kAtStart, IntegerValue(&Options::databases, 1, kMaxDatabases),
       "How many numbered databases there are. A replica needs all that its primary uses."},
      {"loglevel", kAnyTime,
       ChoiceValue<LogLevel>(&Options::log_level, {{"debug", LogLevel::kDebug},
                                                   {"verbose", LogLevel::kVerbose},
                                                   {"notice", LogLevel::kNotice},
                                                   {"warning", LogLevel::kWarning},
                                                   {"nothing", LogLevel::kNothing}}),
       "The least important messages to print."},
      {"logfile", kAtStart, PathValue(&Options::log_file),
       "The file for messages, relative to `dir`. Empty means standard output."},
  };
}

std::vector<Option> ConnectionOptions() {
  return {
      {"unixsocket", kAtStart, PathValue(&Options::unix_socket),
       "A Unix socket for Redis clients, relative to `dir`. Empty means none."},
      {"unixsocketperm", kAtStart, FileModeValue(&Options::unix_socket_mode),
       "The permissions of `unixsocket`, in octal. 0 leaves them to the umask."},
      {"unixsocketgroup", kAtStart, PathValue(&Options::unix_socket_group, "GROUP"),
       "The group of `unixsocket`. Empty means the node's own."},
      {"timeout", kAnyTime, IntegerValue(&Options::idle_timeout_s, 0, INT32_MAX),
       "Seconds after which an idle Redis client is closed, unless it is subscribed or its command "
       "waits. 0 means never."},
      {"tcp-keepalive", kAnyTime, IntegerValue(&Options::keepalive_s, 0, INT32_MAX),
       "Idle seconds after which a connection is probed, so that a vanished peer is closed in "
       "twice that. 0 means never. A change counts for new connections."},
  };
}

std::vector<Option> AccessOptions() {
  return {
      // A file comes before its password, which overrides it, for CONFIG REWRITE's sake.
      {"requirepass-file", kAtStart, SecretFileValue(&Options::password),
       "A file that holds `requirepass`, relative to `dir`."},
      {"requirepass", kAnyTime, SecretValue(&Options::password),
       "The password that clients and replicas must give. Empty means none.", "",
       "$LAPSE_REQUIREPASS"},
      {"masterauth-file", kAtStart, SecretFileValue(&Options::primary_password),
       "A file that holds `masterauth`, relative to `dir`.", "primaryauth-file"},
      {"masterauth", kAnyTime, SecretValue(&Options::primary_password),
       "The password that a replica gives to its primary.", "primaryauth", "$LAPSE_MASTERAUTH"},
      {"protected-mode", kAnyTime, BooleanValue(&Options::protected_mode),
       "Whether a `bind` beyond loopback needs a password."},
  };
}

std::vector<Option> TlsOptions() {
  using enum ClientCertificates;
  return {
      {"grpc-tls", kAtStart, BooleanValue(&Options::grpc_tls, &Options::grpc_uses_tls),
       "Whether `grpc-port` speaks TLS.", "", "yes if tls-port is set"},
      {"tls-replication", kAtStart,
       BooleanValue(&Options::replication_tls, &Options::replication_uses_tls),
       "Whether a replica dials its primary with TLS.", "", "grpc-tls"},
      {"tls-cert-file", kAtStart, PathValue(&Options::tls_cert_file),
       "The node's certificate and then any intermediate ones, in PEM, relative to `dir`."},
      {"tls-key-file", kAtStart, PathValue(&Options::tls_key_file), "The key of `tls-cert-file`."},
      {"tls-key-file-pass", kAtStart, SecretValue(&Options::tls_key_passphrase),
       "The passphrase of `tls-key-file`, if it is encrypted.", "", "$LAPSE_TLS_KEY_FILE_PASS"},
      {"tls-client-cert-file", kAtStart, PathValue(&Options::tls_client_cert_file),
       "The certificate that a replica shows to its primary, if not `tls-cert-file`."},
      {"tls-client-key-file", kAtStart, PathValue(&Options::tls_client_key_file),
       "The key of `tls-client-cert-file`."},
      {"tls-client-key-file-pass", kAtStart, SecretValue(&Options::tls_client_key_passphrase),
       "The passphrase of `tls-client-key-file`, if it is encrypted.", "",
       "$LAPSE_TLS_CLIENT_KEY_FILE_PASS"},
      {"tls-ca-cert-file", kAtStart, PathValue(&Options::tls_ca_file),
       "The authorities whose certificates clients and the primary may show. Without it a replica "
       "trusts the system's."},
      {"tls-ciphers", kAtStart, TextValue(&Options::tls_ciphers, "LIST"),
       "The ciphers for TLS 1.2 on every port and link, in OpenSSL's syntax. Empty means the "
       "libraries' defaults."},
      {"tls-auth-clients", kAtStart,
       ChoiceValue<ClientCertificates>(
           &Options::client_certificates,
           {{"yes", kRequired}, {"no", kIgnored}, {"optional", kOptional}}),
       "Whether TLS clients, replicas included, must show a certificate."},
  };
}

std::vector<Option> DataOptions() {
  return {
      {"dir", kAtStart, PathValue(&Options::dir),
       "The directory for the log and snapshots. It must exist."},
      // Before appendonly, which depends on it, since CONFIG REWRITE goes in this order.
      {"save", kAnyTime, SaveRulesValue(),
       "Any rule turns the log on at start, whatever `appendonly` says. No RDB file is written.",
       "", "Redis's if dbfilename is set, else none"},
      {"appendonly", kAtStart, BooleanValue(&Options::append_only),
       "Whether the data outlives the process."},
      {"appendfsync", kAnyTime,
       ChoiceValue<FsyncPolicy>(&Options::append_fsync, {{"everysec", FsyncPolicy::kEverySecond},
                                                         {"always", FsyncPolicy::kAlways},
                                                         {"no", FsyncPolicy::kNo}}),
       "When the log is synced to disk, and so what a power cut can lose."},
      {"auto-aof-rewrite-percentage", kAnyTime,
       IntegerValue(&Options::compaction_percent, 0, INT32_MAX),
       "The log is compacted when the files exceed `used_memory` by this much. 0 means never."},
      {"auto-aof-rewrite-min-size", kAnyTime,
       BytesValue(&Options::compaction_min_bytes, 0, INT64_MAX),
       "Files smaller than this are not compacted unless a command asks."},
      {"active-expire-mode", kAnyTime,
       ChoiceValue<ExpireMode>(&Options::expire_mode, {{"exact", ExpireMode::kExact},
                                                       {"sampled", ExpireMode::kSampled},
                                                       {"off", ExpireMode::kOff}}),
       "How a primary finds due keys that no one touches."},
      {"hz", kAnyTime, ClampedValue(&Options::hz, 1, 500), "Cycles a second in `sampled` mode."},
      {"notify-keyspace-events", kAnyTime, NotificationsValue(),
       "The events on keys that are published. Empty means none."},
  };
}

std::vector<Option> ReplicationOptions() {
  return {
      {"replicaof", kAtStart, PrimaryValue(),
       "The primary to follow. HOST PORT takes its `port`, and dials 1000 above that.", "slaveof"},
      {"replica-announce-ip", kAnyTime, HostValue(&Options::announced_host),
       "The host at which clients reach this node, in either role, as behind NAT. A change counts "
       "for new links.",
       "slave-announce-ip"},
      {"replica-announce-port", kAnyTime, IntegerValue(&Options::announced_port, 0, 65535),
       "The port at which Redis clients reach this node. 0 means its own.", "slave-announce-port"},
      {"replica-announce-grpc-port", kAnyTime,
       IntegerValue(&Options::announced_grpc_port, 0, 65535),
       "The port at which gRPC clients reach this node. 0 means `grpc-port`."},
      {"replica-expired-reads", kAnyTime,
       ChoiceValue<DuePolicy>(&Options::replica_expired_reads,
                              {{"hide", DuePolicy::kHide}, {"serve", DuePolicy::kServe}}),
       "What a replica answers for a due key whose DEL it has not applied."},
      {"replica-apply-delay-ms", kAnyTime,
       IntegerValue(&Options::replica_apply_delay_ms, 0, INT32_MAX),
       "How long a replica holds each record before it applies it."},
      {"replica-max-staleness-ms", kAnyTime,
       IntegerValue(&Options::replica_max_staleness_ms, 0, INT32_MAX),
       "The staleness limit of reads that set none. 0 is no limit."},
      {"replica-read-wait-ms", kAnyTime, IntegerValue(&Options::replica_read_wait_ms, 0, INT32_MAX),
       "How long a read waits for its token or its staleness limit before it fails."},
      {"replica-serve-stale-data", kAnyTime, BooleanValue(&Options::replica_serve_stale_data),
       "Whether a replica answers reads while its link is down.", "slave-serve-stale-data"},
      {"min-replicas-to-write", kAnyTime, IntegerValue(&Options::min_replicas, 0, INT32_MAX),
       "A primary refuses writes while fewer direct replicas than this are within "
       "`min-replicas-max-lag`.",
       "min-slaves-to-write"},
      {"min-replicas-max-lag", kAnyTime,
       IntegerValue(&Options::min_replicas_max_lag_s, 0, INT32_MAX),
       "Seconds that such a replica may be silent or behind. 0 turns the check off.",
       "min-slaves-max-lag"},
      {"repl-backlog-size", kAnyTime, BytesValue(&Options::backlog_bytes, 1, INT64_MAX),
       "How much of the latest log a node keeps on disk for replicas to resume from."},
      {"repl-timeout", kAnyTime, IntegerValue(&Options::replication_timeout_s, 1, INT32_MAX),
       "Seconds of silence after which either end drops a replication link."},
      {"shutdown-timeout", kAnyTime, IntegerValue(&Options::shutdown_timeout_s, 0, INT32_MAX),
       "Seconds that a stopping node waits for its replicas to receive its last writes."},
      {"repl-pubsub-buffer-size", kAnyTime,
       BytesValue(&Options::given_relayed_message_bytes, &Options::relayed_message_bytes, kMegabyte,
                  INT64_MAX),
       "The most published messages that wait for a replica, or on one. Past it the oldest are "
       "dropped.",
       "", "1/32 of machine-memory, up to 32mb"},
  };
}

std::vector<Option> FailoverOptions() {
  return {
      {"etcd-endpoints", kAtStart, EtcdEndpointsValue(),
       "The etcd through which nodes elect their primary. Empty means that roles are set by hand."},
      {"cluster-name", kAtStart, ClusterNameValue(),
       "Nodes with the same name and etcd are one cluster. `etcd-endpoints` requires it, and "
       "Sentinel clients ask for it."},
      {"peer-host", kAtStart, HostValue(&Options::peer_host),
       "The host at which the cluster's other nodes reach `grpc-port`. Empty means that they dial "
       "the address that clients do."},
      {"replica-priority", kAnyTime, IntegerValue(&Options::replica_priority, 0, INT32_MAX),
       "Of candidates with the same history the lowest wins. 0 never wins.", "slave-priority"},
      {"etcd-lease-seconds", kAtStart, IntegerValue(&Options::lease_s, 2, 3600),
       "How long a node may be silent before it counts as gone."},
      {"election-wait", kAnyTime, IntegerValue(&Options::election_wait_s, 0, INT32_MAX),
       "Seconds that candidates wait for a node that has stopped and may hold later writes."},
      {"failover-max-loss-ms", kAnyTime, IntegerValue(&Options::max_loss_ms, 0, INT32_MAX),
       "The longest span of acknowledged writes that an election may lose. 0 makes replication "
       "synchronous. It needs `etcd-endpoints`."},
      {"etcd-user", kAtStart, TextValue(&Options::etcd_user, "NAME"),
       "The user as whom the node logs in to etcd. Empty means none."},
      {"etcd-password-file", kAtStart, SecretFileValue(&Options::etcd_password),
       "A file that holds `etcd-password`, relative to `dir`."},
      {"etcd-password", kAtStart, SecretValue(&Options::etcd_password),
       "The password of `etcd-user`.", "", "$LAPSE_ETCD_PASSWORD"},
      {"etcd-ca-cert-file", kAtStart, PathValue(&Options::etcd_ca_file),
       "The authorities whose certificates an `https` endpoint may show. Without it the node "
       "trusts the system's."},
      {"etcd-cert-file", kAtStart, PathValue(&Options::etcd_cert_file),
       "The certificate that the node shows to etcd, in PEM, relative to `dir`."},
      {"etcd-key-file", kAtStart, PathValue(&Options::etcd_key_file),
       "The key of `etcd-cert-file`, not encrypted."},
  };
}

std::vector<Option> SentinelOptions() {
  return {
      {"sentinel-port", kAtStart, IntegerValue(&Options::sentinel_port, 0, 65535),
       "A port that speaks only Sentinel's protocol. With 0 there is none, and the data's ports "
       "answer `SENTINEL`. It needs `etcd-endpoints`."},
      {"sentinel-tls", kAtStart, BooleanValue(&Options::sentinel_tls, &Options::sentinel_uses_tls),
       "Whether `sentinel-port` speaks TLS, and names each node's `tls-port`.", "",
       "yes if tls-port is set"},
      {"sentinel-requirepass-file", kAtStart, SecretFileValue(&Options::sentinel_password),
       "A file that holds `sentinel-requirepass`, relative to `dir`."},
      {"sentinel-requirepass", kAnyTime, SecretValue(&Options::sentinel_password),
       "The password of `sentinel-port`. Empty means none, whatever `requirepass` is.", "",
       "$LAPSE_SENTINEL_REQUIREPASS"},
      {"sentinel-announce-ip", kAtStart, HostValue(&Options::announced_sentinel_host),
       "The host at which clients reach `sentinel-port`. Empty means that of the data."},
      {"sentinel-announce-port", kAtStart,
       IntegerValue(&Options::announced_sentinel_port, 0, 65535),
       "The port at which clients reach `sentinel-port`. 0 means its own."},
      {"replica-announced", kAnyTime, BooleanValue(&Options::replica_announced),
       "Whether Sentinel's clients are told of this node while it is a replica. It can be elected "
       "either way."},
  };
}

std::vector<Option> MemoryOptions() {
  using enum EvictionPolicy::Order;
  return {
      {"machine-memory", kAtStart, BytesValue(&Options::machine_memory_bytes, 16 << 20, INT64_MAX),
       "All the memory that the node may use. Set it if the node shares its machine or container.",
       "", "what the container or the machine has"},
      {"maxmemory", kAnyTime,
       BytesValue(&Options::given_max_memory_bytes, &Options::max_memory_bytes),
       "The most `used_memory` that a primary keeps. 0 is no limit.", "",
       "60% of machine-memory past 48mb"},
      {"maxmemory-policy", kAnyTime,
       ChoiceValue<EvictionPolicy>(&Options::eviction_policy,
                                   {{"volatile-lru", {kLru, true}},
                                    {"volatile-lfu", {kLfu, true}},
                                    {"volatile-random", {kRandom, true}},
                                    {"volatile-ttl", {kTtl, true}},
                                    {"allkeys-lru", {kLru, false}},
                                    {"allkeys-lfu", {kLfu, false}},
                                    {"allkeys-random", {kRandom, false}},
                                    {"noeviction", {kNone, false}},
                                    {"allkeys-adaptive", {kAdaptive, false}},
                                    {"volatile-adaptive", {kAdaptive, true}}}),
       "Which keys are evicted at the limit."},
      {"maxmemory-samples", kAnyTime,
       CappedValue(&Options::eviction_samples, 1, EvictionSettings::kMaxSamples),
       "Keys looked at for each eviction. The adaptive policies look at twice as many."},
      {"maxmemory-pool", kAnyTime,
       IntegerValue(&Options::eviction_pool, 0, EvictionSettings::kMaxPool),
       "Candidates kept from one eviction to the next. 0 is Redis 2.8's way."},
      {"lfu-log-factor", kAnyTime, IntegerValue(&Options::lfu_log_factor, 0, INT32_MAX),
       "The higher it is, the more uses it takes to raise a key's LFU counter."},
      {"lfu-decay-time", kAnyTime, IntegerValue(&Options::lfu_decay_minutes, 0, INT32_MAX),
       "Idle minutes that lower a key's LFU counter by one. 0 means never."},
  };
}

std::vector<Option> LimitOptions() {
  return {
      {"maxclients", kAnyTime, IntegerValue(&Options::max_clients, 1, INT32_MAX),
       "The most connections on `port`, `tls-port` and `unixsocket` together, and the most on "
       "each of `grpc-port` and `sentinel-port`."},
      {"maxmemory-clients", kAnyTime, ClientMemoryValue(),
       "The memory that all clients share for their requests and replies, or its percentage of "
       "`maxmemory`. `auto` is a sixth of `maxmemory`, at least 16 MiB and at most 10% of the "
       "machine. With 0 only the machine's memory bounds it."},
      {"proto-max-bulk-len", kAnyTime, BytesValue(&Options::max_bulk_bytes, kMegabyte, kGigabyte),
       "The longest key or value."},
      {"client-query-buffer-limit", kAnyTime,
       BytesValue(&Options::query_buffer_bytes, kMegabyte, INT64_MAX),
       "The most that a connection may have sent and not yet had run, and the most in its "
       "transaction."},
      {"client-reply-buffer-limit", kAnyTime,
       BytesValue(&Options::reply_buffer_bytes, kMegabyte, INT64_MAX),
       "A connection is closed when its unread replies and its waiting requests both pass this. "
       "Over gRPC, its calls are refused while its unread responses do."},
      {"client-output-buffer-limit", kAnyTime, OutputLimitsValue(),
       "A Redis client is closed when its unread replies (class `normal`) or messages (`pubsub`) "
       "pass the hard size, or the soft one for that many seconds. 0 is no limit. A replica has no "
       "such buffer."},
      {"client-subscription-limit", kAnyTime,
       BytesValue(&Options::subscription_bytes, kMegabyte, INT64_MAX),
       "The most that a connection's subscriptions may take. Beyond its name, a channel counts 256 "
       "bytes and a pattern 8 KiB, or 128 KiB if it has several stars."},
      {"max-reply-size", kAnyTime, BytesValue(&Options::max_reply_bytes, kMegabyte, INT64_MAX),
       "The most bytes of values that one command or transaction may return as an array."},
      {"grpc-max-message-size", kAtStart,
       BytesValue(&Options::given_grpc_message_bytes, &Options::grpc_message_bytes, 2 * kMegabyte,
                  kGigabyte),
       "The largest gRPC request or response.", "", "a 32nd of machine-memory, from 2mb to 64mb"},
  };
}

std::vector<Option> MonitoringOptions() {
  return {
      {"slowlog-log-slower-than", kAnyTime, IntegerValue(&Options::slow_us, -1, INT64_MAX),
       "Microseconds from which a command goes into SLOWLOG. -1 means never.",
       "commandlog-execution-slower-than"},
      {"slowlog-max-len", kAnyTime, IntegerValue(&Options::slow_log_entries, 0, INT64_MAX),
       "How many entries SLOWLOG keeps.", "commandlog-slow-execution-max-len"},
      {"latency-tracking", kAnyTime, BooleanValue(&Options::track_latency),
       "Whether commands are counted in `lapse_command_duration_seconds`."},
  };
}

std::vector<Option> ScriptOptions() {
  return {
      {"lua-time-limit", kAnyTime, IntegerValue(&Options::script_time_limit_ms, 0, INT32_MAX),
       "Milliseconds after which a script is stopped, unless it has written. Then it goes on, and "
       "other clients get BUSY. 0 is no limit.",
       "busy-reply-threshold"},
      {"transaction-max-memory", kAnyTime,
       BytesValue(&Options::given_transaction_bytes, &Options::transaction_bytes, kMegabyte,
                  2 * kGigabyte),
       "What the running transactions and scripts may take together, beyond the room that is left "
       "below `maxmemory`: their data, records and messages, and what undoing them needs. One that "
       "passes it is undone.",
       "", "1/16 of machine-memory, up to 1gb"},
      {"script-max-memory", kAnyTime,
       BytesValue(&Options::given_script_memory_bytes, &Options::script_memory_bytes, kMegabyte,
                  kGigabyte),
       "A script is stopped and undone when its values and its reply take more than this.", "",
       "1/32 of machine-memory, up to 256mb"},
      {"script-cache-size", kAnyTime,
       BytesValue(&Options::given_script_cache_bytes, &Options::script_cache_bytes, kMegabyte,
                  kGigabyte),
       "The memory for kept scripts. Past it the least recently used are forgotten.", "",
       "1/160 of machine-memory, up to 64mb"},
  };
}

std::string ShownValue(const OptionValue& value, const Options& options) {
  if (value.secret == nullptr) return value.format(options);
  return std::string((options.*value.secret).value().empty() ? "" : kHiddenSecret);
}

absl::Status SetFailed(const std::string& name, std::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat(
      "CONFIG SET failed (possibly related to argument '", name, "') - ", ToAbsl(reason)));
}

}  // namespace

std::span<const Option> AllOptions() {
  static const std::vector<Option> all = [] {
    std::vector<Option> options;
    for (const auto& group :
         {ProcessOptions(), ConnectionOptions(), AccessOptions(), TlsOptions(), DataOptions(),
          ReplicationOptions(), FailoverOptions(), SentinelOptions(), MemoryOptions(),
          LimitOptions(), MonitoringOptions(), ScriptOptions()}) {
      options.insert(options.end(), group.begin(), group.end());
    }
    return options;
  }();
  return all;
}

std::span<const Option> OwnAndForeignOptions() {
  static const std::vector<Option> all = [] {
    std::vector<Option> options;
    // First, since `save` may depend on dbfilename, and CONFIG REWRITE goes in this order.
    for (const ForeignOption& foreign : AllForeignOptions()) {
      options.push_back({foreign.name, kAnyTime, foreign.value(), "", foreign.alias});
    }
    std::ranges::copy(AllOptions(), std::back_inserter(options));
    return options;
  }();
  return all;
}

const Option* FindOption(std::string_view name) {
  if (name.empty()) return nullptr;
  for (const Option& option : OwnAndForeignOptions()) {
    if (EqualsIgnoreCase(name, option.name) || EqualsIgnoreCase(name, option.alias)) return &option;
  }
  return nullptr;
}

OptionPairs MatchOptions(const Options& options, std::span<const std::string_view> patterns) {
  std::vector<std::string> lower_case;
  for (const std::string_view pattern : patterns) {
    lower_case.push_back(absl::AsciiStrToLower(ToAbsl(pattern)));
  }
  OptionPairs matches;
  for (const Option& option : OwnAndForeignOptions()) {
    for (const std::string_view name : {option.name, option.alias}) {
      const auto fits = [&](const std::string& pattern) { return GlobMatches(pattern, name); };
      if (!name.empty() && std::ranges::any_of(lower_case, fits) && !IsSecretForeignOption(name)) {
        matches.emplace_back(name, ShownValue(option.value, options));
      }
    }
  }
  return matches;
}

absl::Status ChangeOptions(const OptionPairs& changes, Options& options) {
  std::vector<const Option*> changed;
  for (const auto& [name, text] : changes) {
    const Option* option = FindOption(name);
    if (option == nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat("Unknown option or number of arguments for CONFIG SET - '",
                       name.substr(0, kNameBytesShown), "'"));
    }
    if (option->set == kAtStart) return SetFailed(name, "can't set immutable config");
    if (std::find(changed.begin(), changed.end(), option) != changed.end()) {
      return SetFailed(name, "duplicate parameter");
    }
    changed.push_back(option);
    const absl::Status parsed = option->value.parse(text, options);
    if (!parsed.ok()) return SetFailed(name, MessageOf(parsed));
    if (const ForeignOption* foreign = FindForeignOption(name)) {
      const std::string refusal = foreign->WhyNotSettable(text, options);
      if (!refusal.empty()) return SetFailed(name, refusal);
    }
  }
  if (!options.save_rules.empty() && !options.append_only) {
    return SetFailed("save", "the log is off, and only a restart with appendonly yes turns it on");
  }
  if (BreaksProtectedMode(options)) {
    const bool removed = std::ranges::count(changed, FindOption("requirepass")) > 0;
    return SetFailed(removed ? "requirepass" : "protected-mode",
                     "bind reaches beyond loopback, which needs a password or protected-mode no");
  }
  return absl::OkStatus();
}

}  // namespace lapse
