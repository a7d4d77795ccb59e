#include "node/config/foreign_options.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/check.h"
#include "common/text.h"
#include "node/auth/password.h"

namespace lapse {
namespace {

using Values = std::span<const std::string>;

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

bool NamesAnotherUser(Values values, const Options& /*options*/) {
  return !IsJust(values, "") && !IsJust(values, "default");
}

ForeignOption::Test WithTls(const ForeignOption::Test& test) {
  return [=](Values values, const Options& options) {
    return (options.serves_tls() || options.replication_uses_tls()) && test(values, options);
  };
}

ForeignOption::Test WithLog(const ForeignOption::Test& test) {
  return [=](Values values, const Options& options) {
    return options.append_only && test(values, options);
  };
}

// For a list whose empty value allows everything.
ForeignOption::Test LeavesOut(const std::vector<const char*>& needed) {
  return [=](Values values, const Options&) {
    const std::string list = absl::AsciiStrToLower(absl::StrJoin(values, " "));
    return !list.empty() && !std::ranges::all_of(needed, [&](const char* item) {
      return absl::StrContains(list, item);
    });
  };
}

bool SavesWithoutALog(Values values, const Options& options) {
  const std::vector<std::string> words = absl::StrSplit(absl::StrJoin(values, " "), ' ');
  return !options.append_only &&
         std::ranges::any_of(words, [](const auto& word) { return IsAnyOf(word, {"save"}); });
}

// With appendonly yes, Redis too refuses writes while its disk fails.
bool ExpectsWritesWithoutADisk(Values values, const Options& options) {
  return !options.log_was_asked_for && !IsJust(values, "yes");
}

using enum ForeignOption::Kind;

// Those with values that bear on who gets in, what is kept or bounded, or whether writes go on.
std::vector<ForeignOption> RefusedOptions() {
  constexpr const char* kNoUsers =
      "Lapse has one user, who may do anything: remove the line, and set requirepass";
  constexpr const char* kNoSaveAtExit = "Lapse saves nothing as it stops: set appendonly yes";
  return {
      {"aclfile", kText, "", "", Unless(""), kNoUsers},
      {"user", kLines, "", "", RestrictsAccess, kNoUsers},
      {"masteruser", kText, "", "primaryuser", NamesAnotherUser,
       "Lapse has one user: remove the line, and give masterauth the primary's requirepass"},
      {"rename-command", kLines, "", "", Always,
       "Lapse cannot hide a command: remove the line if every client may run it"},
      {"tls-ca-cert-dir", kText, "", "", WithTls(Unless("")),
       "Lapse reads no directory of authorities: put them all in tls-ca-cert-file"},
      {"tls-protocols", kText, "", "", WithTls(LeavesOut({"tlsv1.2"})),
       "Lapse speaks TLS 1.2 and 1.3: remove the line if clients may use either"},
      {"tls-ciphersuites", kText, "", "",
       WithTls(LeavesOut({"aes_128_gcm", "aes_256_gcm", "chacha20"})),
       "Lapse offers AES-128-GCM, AES-256-GCM and ChaCha20 in TLS 1.3, since gRPC cannot leave one "
       "out: remove the line if clients may use each"},
      {"tls-auth-clients-user", kText, "off", "", WithTls(Unless("off")),
       "Lapse logs no client in by its certificate: set it to off, and give clients the password"},
      {"tls-auto-reload-interval", kNumber, "0", "", WithTls(Unless("0")),
       "Lapse reads certificates only at start: set it to 0, and restart the node at each renewal"},
      {"rdma-port", kNumber, "0", "", Unless("0"),
       "Lapse has no RDMA: remove the line, and connect to port"},
      {"socket-mark-id", kNumber, "0", "", Unless("0"),
       "Lapse does not mark its sockets: remove the line if no firewall rule needs the mark"},
      {"bind-source-addr", kText, "", "", Unless(""),
       "Lapse lets the kernel choose its source address: remove the line if no firewall rule needs "
       "this one"},
      {"cluster-enabled", kYesOrNo, "no", "", Unless("no"),
       "Lapse cannot join a Redis Cluster: set it to no"},
      {"sentinel", kLines, "", "", Always,
       "Lapse reads no sentinel.conf: give it the file of a server, and see sentinel-port and the "
       "other sentinel-* options"},
      {"loadmodule", kLines, "", "", Always,
       "Lapse loads no modules: remove the line if no client needs this one"},
      {"replica-read-only", kYesOrNo, "yes", "slave-read-only", Unless("yes"),
       "Lapse's replicas refuse all writes: set it to yes"},
      {"replica-ignore-maxmemory", kYesOrNo, "yes", "slave-ignore-maxmemory", Unless("yes"),
       "Lapse's replicas never evict: set it to yes"},
      {"replica-ignore-disk-write-errors", kYesOrNo, "no", "", WithLog(Unless("no")),
       "Lapse's replicas stop following while they cannot write their log: set it to no, or keep "
       "nothing, with appendonly no and save \"\""},
      {"stop-writes-on-bgsave-error", kYesOrNo, "yes", "", WithLog(ExpectsWritesWithoutADisk),
       "Lapse keeps its data in a log, and refuses writes while its disk fails: accept that with "
       "appendonly yes, or keep nothing, with appendonly no and save \"\""},
      {"import-mode", kYesOrNo, "no", "", Unless("no"),
       "Lapse has no import mode: set it to no, and see active-expire-mode and maxmemory-policy"},
      {"aof-load-truncated", kYesOrNo, "yes", "", WithLog(Unless("yes")),
       "Lapse cuts a torn tail from its log, warns and starts: set it to yes"},
      {"aof-disable-auto-gc", kYesOrNo, "no", "", WithLog(Unless("no")),
       "Lapse deletes its older log after a compaction: set it to no, and see lapsed --backup"},
      {"shutdown-on-sigint", kText, "default", "", SavesWithoutALog, kNoSaveAtExit},
      {"shutdown-on-sigterm", kText, "default", "", SavesWithoutALog, kNoSaveAtExit},
  };
}

// Features that Lapse lacks, and can safely go without.
std::vector<ForeignOption> LackingOptions() {
  return {
      {"daemonize", kFixed, "no"},
      {"pidfile", kFixed, ""},
      {"supervised", kFixed, "no"},
      {"syslog-enabled", kFixed, "no"},
      {"log-format", kFixed, "legacy"},
      {"log-timestamp-format", kFixed, "iso8601"},
      {"oom-score-adj", kFixed, "no"},
      {"server-cpulist", kFixed, "", "server_cpulist"},
      {"locale-collate", kFixed, ""},
      {"mptcp", kFixed, "no"},
      {"repl-mptcp", kFixed, "no"},
      {"tls-dh-params-file", kFixed, ""},
      {"lua-enable-deprecated-api", kFixed, "no"},
      {"lua-enable-insecure-api", kFixed, "no"},
  };
}

// The text as CONFIG GET gives it.
absl::StatusOr<std::string> ReadValue(ForeignOption::Kind kind, std::string_view text) {
  constexpr size_t kMaxTextBytes = 4096;
  if (kind == kYesOrNo) {
    LAPSE_ASSIGN_OR_RETURN(const bool yes, ReadBoolean(text));
    return yes ? "yes" : "no";
  }
  if (kind == kNumber) {
    absl::StatusOr<int64_t> number = ReadBytes(text);
    if (!number.ok()) number = ReadInteger(text);
    if (!number.ok()) return number.status();
    return absl::StrCat(*number);
  }
  if (text.size() <= kMaxTextBytes) return std::string(text);
  return absl::InvalidArgumentError(absl::StrCat("it may have ", kMaxTextBytes, " bytes at most"));
}

}  // namespace

std::span<const ForeignOption> AllForeignOptions() {
  static const std::vector<ForeignOption> all = [] {
    std::vector<ForeignOption> options = RefusedOptions();
    std::ranges::copy(LackingOptions(), std::back_inserter(options));
    std::ranges::copy(InertOptions(), std::back_inserter(options));
    return options;
  }();
  return all;
}

OptionValue ForeignOption::value() const {
  return {[this](std::string_view text, Options& options) {
            if (kind == kFixed || kind == kLines) return absl::OkStatus();
            LAPSE_ASSIGN_OR_RETURN(std::string read, ReadValue(kind, text));
            options.foreign_values[name] = std::move(read);
            return absl::OkStatus();
          },
          [this](const Options& options) {
            const auto given = options.foreign_values.find(name);
            return given == options.foreign_values.end() ? default_value : given->second;
          }};
}

std::string ForeignOption::WhyNotSettable(const std::string& text, const Options& options) const {
  if (kind == kFixed && !EqualsIgnoreCase(text, default_value)) {
    return absl::StrCat("Lapse lacks this feature, so it is always ", Quoted(default_value));
  }
  return kind == kLines || (matters && matters({&text, 1}, options)) ? refusal : "";
}

const ForeignOption* FindForeignOption(std::string_view name) {
  if (name.empty()) return nullptr;
  for (const ForeignOption& option : AllForeignOptions()) {
    if (IsAnyOf(name, {option.name, option.alias})) return &option;
  }
  return nullptr;
}

bool IsSecretForeignOption(std::string_view name) {
  const ForeignOption* option = FindForeignOption(name);
  return option != nullptr && option->kind == kLines;
}

}  // namespace lapse
