#include "node/config/foreign_options.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text.h"
#include "node/auth/password.h"

namespace lapse {
namespace {

using Values = std::span<const std::string>;

// No value of these changes who gets in or what is kept. Those of RDMA and
// Redis Cluster act only once an option of RefusedOptions() has turned the feature on.
constexpr std::string_view kIgnoredNames =
    // The process and its messages.
    "always-show-logo aof-rewrite-cpulist aof_rewrite_cpulist availability-zone bgsave-cpulist "
    "bgsave_cpulist bio-cpulist bio_cpulist crash-log-enabled crash-memcheck-enabled daemonize "
    "disable-thp extended-redis-compatibility hide-user-data-from-log ignore-warnings "
    "jemalloc-bg-thread locale-collate log-format log-timestamp-format oom-score-adj "
    "oom-score-adj-values pidfile proc-title-template server-cpulist server_cpulist "
    "set-proc-title shutdown-timeout supervised syslog-enabled syslog-facility syslog-ident "
    // Connections.
    "bind-source-addr events-per-io-thread io-threads-always-active "
    "io-threads-do-reads lookahead max-new-connections-per-cycle maxmemory-clients "
    "min-io-threads-avoid-copy-reply min-string-size-avoid-copy-reply "
    "min-string-size-avoid-copy-reply-threaded mptcp prefetch-batch-max-size rdma-bind "
    "rdma-completion-vector rdma-rx-size tcp-backlog "
    // Access. Lapse lacks what the enable-* options guard, and a replica is the default user.
    "acl-pubsub-default acllog-max-len enable-debug-command enable-module-command "
    "enable-protected-configs masteruser primaryuser "
    // TLS.
    "max-new-tls-connections-per-cycle tls-auth-clients-user tls-auto-reload-interval "
    "tls-ciphers tls-ciphersuites tls-cluster tls-dh-params-file tls-prefer-server-ciphers "
    "tls-session-cache-size tls-session-cache-timeout tls-session-caching "
    // RDB and AOF files.
    "aof-disable-auto-gc aof-load-corrupt-tail-max-size aof-rewrite-incremental-fsync "
    "aof-timestamp-enabled aof-use-rdb-preamble appenddirname appendfilename "
    "dbfilename "
    "loading-process-events-interval-bytes no-appendfsync-on-rewrite rdb-del-sync-files "
    "rdb-save-incremental-fsync rdb-version-check rdbchecksum rdbcompression "
    "sanitize-dump-payload stop-writes-on-bgsave-error "
    // Replication.
    "dual-channel-replication-enabled "
    "propagation-error-behavior repl-backlog-ttl repl-disable-tcp-nodelay repl-diskless-load "
    "repl-diskless-sync repl-diskless-sync-delay repl-diskless-sync-max-replicas repl-mptcp "
    "repl-ping-replica-period repl-ping-slave-period repl-rdb-channel "
    "replica-full-sync-buffer-limit "
    "replica-ignore-disk-write-errors "
    // Redis Cluster.
    "cluster-allow-pubsubshard-when-down cluster-allow-reads-when-down "
    "cluster-allow-replica-migration cluster-announce-bus-port cluster-announce-client-ipv4 "
    "cluster-announce-client-ipv6 cluster-announce-client-port cluster-announce-client-tls-port "
    "cluster-announce-hostname cluster-announce-human-nodename cluster-announce-ip "
    "cluster-announce-port cluster-announce-tls-port cluster-blacklist-ttl "
    "cluster-compatibility-sample-ratio cluster-config-file cluster-config-save-behavior "
    "cluster-databases cluster-link-sendbuf-limit cluster-manual-failover-timeout "
    "cluster-message-gossip-perc cluster-migration-barrier cluster-node-timeout "
    "cluster-ping-interval cluster-port cluster-preferred-endpoint-type "
    "cluster-replica-no-failover cluster-replica-validity-factor cluster-require-full-coverage "
    "cluster-slave-no-failover cluster-slave-validity-factor "
    "cluster-slot-migration-handoff-max-lag-bytes cluster-slot-migration-log-max-len "
    "cluster-slot-migration-max-archived-tasks cluster-slot-migration-sync-buffer-drain-timeout "
    "cluster-slot-migration-write-pause-timeout cluster-slot-stats-enabled "
    "slot-migration-max-failover-repl-bytes "
    // Memory and background work.
    "active-defrag-cycle-max active-defrag-cycle-min active-defrag-cycle-us "
    "active-defrag-ignore-bytes active-defrag-max-scan-fields active-defrag-threshold-lower "
    "active-defrag-threshold-upper active-expire-effort activedefrag activerehashing dynamic-hz "
    "hash-seed lazyexpire-nested-arbitrary-keys maxmemory-eviction-tenacity "
    // Encodings.
    "array-slice-size array-sparse-kmax array-sparse-kmin hash-max-listpack-entries "
    "hash-max-listpack-value hash-max-ziplist-entries hash-max-ziplist-value hll-sparse-max-bytes "
    "list-compress-depth list-max-listpack-size list-max-ziplist-entries list-max-ziplist-size "
    "list-max-ziplist-value set-max-intset-entries set-max-listpack-entries "
    "set-max-listpack-value stream-idmp-duration stream-idmp-maxsize stream-node-max-bytes "
    "stream-node-max-entries vset-force-single-threaded-execution zset-max-listpack-entries "
    "zset-max-listpack-value zset-max-ziplist-entries zset-max-ziplist-value "
    // Scripts and tracking.
    "lua-enable-deprecated-api lua-enable-insecure-api lua-replicate-commands "
    "tracking-table-max-keys "
    // Monitoring and debugging.
    "commandlog-execution-slower-than commandlog-large-reply-max-len "
    "commandlog-large-request-max-len commandlog-reply-larger-than commandlog-request-larger-than "
    "commandlog-slow-execution-max-len debug-context enable-debug-assert key-load-delay "
    "key-memory-histograms latency-monitor-threshold "
    "latency-tracking-info-percentiles rdb-key-save-delay slowlog-entry-max-argc "
    "slowlog-entry-max-string-len use-exit-on-panic watchdog-period";

bool IsAnyOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::any_of(choices, [&](auto choice) { return EqualsIgnoreCase(word, choice); });
}

bool IsJust(Values values, std::string_view word) {
  return values.size() == 1 && EqualsIgnoreCase(values[0], word);
}

bool Always(Values /*values*/, const Options& /*options*/) { return true; }

ForeignOption::Test Unless(std::string_view harmless) {
  return [=](Values values, const Options&) { return !IsJust(values, harmless); };
}

// Redis's own CONFIG REWRITE adds a line for a default user who may do anything, with the digest
// of requirepass if that is set.
bool RestrictsAccess(Values values, const Options& options) {
  const std::string& password = options.password.value();
  std::vector<std::string> rules(values.begin() + 1, values.end());
  const auto repeats_requirepass = [&](const std::string& rule) {
    return rule == ">" + password || rule == "#" + absl::BytesToHexString(Sha256(password));
  };
  const bool has_password = !password.empty() && std::erase_if(rules, repeats_requirepass) > 0;
  const auto has = [&](std::initializer_list<std::string_view> choices) {
    return std::ranges::any_of(rules, [&](const auto& rule) { return IsAnyOf(rule, choices); });
  };
  const auto only_grants = [](const std::string& rule) {
    return IsAnyOf(rule, {"on", "nopass", "~*", "allkeys", "&*", "allchannels", "+@all",
                          "allcommands", "alldbs", "sanitize-payload", "skip-sanitize-payload"});
  };
  return values[0] != "default" || !std::ranges::all_of(rules, only_grants) || !has({"on"}) ||
         !(has_password || has({"nopass"})) || !has({"~*", "allkeys"}) ||
         !has({"+@all", "allcommands"});
}

bool UsesTls(const Options& options) {
  return options.serves_tls() || options.replication_uses_tls();
}

bool NamesAuthorities(Values values, const Options& options) {
  return UsesTls(options) && !IsJust(values, "");
}

bool ForbidsTls12(Values values, const Options& options) {
  return UsesTls(options) && !IsJust(values, "") &&
         !absl::StrContains(absl::AsciiStrToLower(absl::StrJoin(values, " ")), "tlsv1.2");
}

bool SavesWithoutALog(Values values, const Options& options) {
  const std::vector<std::string> words = absl::StrSplit(absl::StrJoin(values, " "), ' ');
  return !options.append_only &&
         std::ranges::any_of(words, [](const auto& word) { return IsAnyOf(word, {"save"}); });
}

bool StopsAtATornTail(Values values, const Options& options) {
  return options.append_only && !IsJust(values, "yes");
}

std::vector<ForeignOption> RefusedOptions() {
  constexpr const char* kNoUsers =
      "Lapse has one user, who may do anything: remove the line, and set requirepass";
  constexpr const char* kNoSaveAtExit = "Lapse saves nothing as it stops: set appendonly yes";
  return {
      {"aclfile", Unless(""), kNoUsers},
      {.name = "user", .matters = RestrictsAccess, .refusal = kNoUsers, .adds_up = true},
      {.name = "rename-command",
       .matters = Always,
       .refusal = "Lapse cannot hide a command: remove the line if every client may run it",
       .adds_up = true},
      {"tls-ca-cert-dir", NamesAuthorities,
       "Lapse reads no directory of authorities: put them all in tls-ca-cert-file"},
      {"tls-protocols", ForbidsTls12,
       "Lapse speaks TLS 1.2 and 1.3: remove the line if clients may use either"},
      {"rdma-port", Unless("0"), "Lapse has no RDMA: remove the line, and connect to port"},
      {"socket-mark-id", Unless("0"),
       "Lapse does not mark its sockets: remove the line if no firewall rule needs the mark"},
      {"cluster-enabled", Unless("no"), "Lapse cannot join a Redis Cluster: set it to no"},
      {.name = "sentinel",
       .matters = Always,
       .refusal = "Lapse reads no sentinel.conf: give it the file of a server, and see "
                  "sentinel-port and the other sentinel-* options",
       .adds_up = true},
      {.name = "loadmodule",
       .matters = Always,
       .refusal = "Lapse loads no modules: remove the line if no client needs this one",
       .adds_up = true},
      {"replica-read-only", Unless("yes"), "Lapse's replicas refuse all writes: set it to yes",
       "slave-read-only"},
      {"replica-ignore-maxmemory", Unless("yes"), "Lapse's replicas never evict: set it to yes",
       "slave-ignore-maxmemory"},
      {"import-mode", Unless("no"),
       "Lapse has no import mode: set it to no, and see active-expire-mode and maxmemory-policy"},
      {"aof-load-truncated", StopsAtATornTail,
       "Lapse cuts a torn tail from its log, warns and starts: set it to yes"},
      {"shutdown-on-sigint", SavesWithoutALog, kNoSaveAtExit},
      {"shutdown-on-sigterm", SavesWithoutALog, kNoSaveAtExit},
  };
}

}  // namespace

std::span<const ForeignOption> AllForeignOptions() {
  static const std::vector<ForeignOption> all = [] {
    std::vector<ForeignOption> options = RefusedOptions();
    for (const absl::string_view name : absl::StrSplit(ToAbsl(kIgnoredNames), ' ')) {
      options.push_back({ToStd(name)});
    }
    return options;
  }();
  return all;
}

const ForeignOption* FindForeignOption(std::string_view name) {
  if (name.empty()) return nullptr;
  for (const ForeignOption& option : AllForeignOptions()) {
    if (IsAnyOf(name, {option.name, option.alias})) return &option;
  }
  return nullptr;
}

bool IsSecretForeignOption(std::string_view name) {
  return IsAnyOf(name, {"user", "rename-command", "loadmodule", "sentinel"});
}

}  // namespace lapse
