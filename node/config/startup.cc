#include "node/config/startup.h"

#include <array>
#include <climits>
#include <filesystem>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/check.h"
#include "common/text.h"
#include "node/config/option_table.h"
#include "node/config/reader.h"
#include "node/config/secrets.h"

namespace lapse {
namespace {

absl::Status CheckLines(const OptionReader& reader, const Options& options) {
  std::vector<std::string> faults = reader.faults();
  for (const OptionReader::ForeignLine& line : reader.foreign_lines()) {
    if (faults.size() >= OptionReader::kMaxFaults) break;
    if (line.option->matters && line.option->matters(line.values, options)) {
      faults.push_back(absl::StrCat(line.origin, ": ", line.option->refusal));
    }
  }
  if (faults.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrJoin(faults, "\n"));
}

absl::Status CheckPorts(const Options& options) {
  if (options.grpc_port == 0) {
    return absl::InvalidArgumentError("port 0 needs a tls-port or a grpc-port to listen on");
  }
  if (options.grpc_port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("grpc-port would be ", options.port == 0 ? "tls-" : "",
                     "port + 1000 = ", options.grpc_port, ", which is too high: set it"));
  }
  const auto ports = std::to_array<std::pair<const char*, int64_t>>(
      {{"port", options.port},
       {"tls-port", options.tls_port},
       {"grpc-port", options.grpc_port},
       {"sentinel-port", options.sentinel_port},
       {"http-port", options.http_port.value_or(0)}});
  for (const auto* one = ports.begin(); one != ports.end(); ++one) {
    for (const auto* other = one + 1; other != ports.end(); ++other) {
      if (one->second == 0 || one->second != other->second) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(one->first, " and ", other->first, " are both ", one->second));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSentinel(const Options& options) {
  if (options.sentinel_port == 0) return absl::OkStatus();
  if (!options.uses_etcd()) {
    return absl::InvalidArgumentError(
        "sentinel-port names an elected primary, so it needs etcd-endpoints");
  }
  if (options.resp_port() == 0) {
    return absl::InvalidArgumentError(
        "sentinel-port needs a port or a tls-port to send clients to");
  }
  return absl::OkStatus();
}

absl::Status CheckFailover(const Options& options) {
  if (!options.uses_etcd()) return absl::OkStatus();
  if (options.primary) {
    return absl::InvalidArgumentError(
        "replicaof and etcd-endpoints are both set, but etcd chooses the primary: remove one");
  }
  if (options.cluster_name.empty()) {
    return absl::InvalidArgumentError(
        "etcd-endpoints needs a cluster-name that no other cluster in that etcd has. A cluster "
        "that has run without one is named lapse: keep it with cluster-name lapse");
  }
  if (options.cluster_host().empty()) {
    return absl::InvalidArgumentError(
        "bind names no one address for other nodes to dial: with etcd-endpoints, set "
        "replica-announce-ip or peer-host");
  }
  if (options.etcd_user.empty() != options.etcd_password.value().empty()) {
    return absl::InvalidArgumentError("etcd-user and etcd-password must be set together");
  }
  return absl::OkStatus();
}

std::string ForeignValue(const OptionReader& reader, std::string_view name, const char* unset) {
  for (const OptionReader::ForeignLine& line : reader.foreign_lines()) {
    if (line.name == name) return line.values[0];
  }
  return unset;
}

// The quoted paths of the data that a Redis with these options has left in `dir`.
std::vector<std::string> RedisFiles(const OptionReader& reader, const std::string& dir) {
  constexpr std::array<std::pair<const char*, const char*>, 3> kNamesAndDefaults{
      {{"dbfilename", "dump.rdb"},
       {"appenddirname", "appendonlydir"},
       {"appendfilename", "appendonly.aof"}}};
  std::vector<std::string> found;
  for (const auto& [name, unset] : kNamesAndDefaults) {
    const std::string path = PathFrom(dir, ForeignValue(reader, name, unset));
    std::error_code ignored;
    if (std::filesystem::exists(path, ignored)) found.push_back(Quoted(path, PATH_MAX));
  }
  return found;
}

std::vector<std::string> Warnings(const OptionReader& reader, const Options& options) {
  std::vector<std::string> warnings = reader.warnings();
  std::set<std::string> ignored;
  for (const OptionReader::ForeignLine& line : reader.foreign_lines()) ignored.insert(line.name);
  if (!ignored.empty()) {
    const bool daemonize = EqualsIgnoreCase(ForeignValue(reader, "daemonize", "no"), "yes");
    warnings.push_back(absl::StrCat(
        "Ignoring Redis options that mean nothing in Lapse: ", absl::StrJoin(ignored, ", "),
        daemonize ? ". Lapse stays in the foreground" : ""));
  }
  if (options.port != 0 && options.serves_tls() && !BindsOnlyLoopback(options)) {
    warnings.push_back(
        absl::StrCat("Port ", options.port, " takes clients without TLS. To close it, set port 0"));
  }
  if (const std::vector<std::string> files = RedisFiles(reader, options.dir); !files.empty()) {
    warnings.push_back(absl::StrCat("Redis's data in ", absl::StrJoin(files, " and "),
                                    " is not loaded: Lapse neither reads nor changes such files"));
  }
  if (!options.uses_etcd() && !options.cluster_name.empty()) {
    warnings.emplace_back("There is no failover in spite of cluster-name: set etcd-endpoints");
  }
  if (!options.uses_etcd() && options.max_loss_ms != Options().max_loss_ms) {
    warnings.emplace_back(
        "failover-max-loss-ms has no effect without etcd-endpoints: no write waits for a replica");
  }
  const Secret& sentinel_password = options.sentinel_password;
  if (options.sentinel_port == 0 &&
      (options.sentinel_tls.value_or(false) || !sentinel_password.given.empty() ||
       !sentinel_password.file.empty() || !options.announced_sentinel_host.empty() ||
       options.announced_sentinel_port != 0)) {
    warnings.emplace_back("The sentinel-* options do nothing without sentinel-port");
  }
  if (!options.append_only) {
    warnings.emplace_back(
        "Nothing is kept across a restart, since appendonly is no and there is no save rule "
        "(unlike Redis, Lapse has none unless dbfilename is set). Set appendonly yes to keep the "
        "data");
  }
  return warnings;
}

}  // namespace

absl::StatusOr<Options> ReadStartupOptions(std::span<const std::string> arguments,
                                           std::vector<std::string>* warnings) {
  OptionReader reader;
  std::string config_file;
  if (!arguments.empty() && !arguments[0].starts_with("--")) {
    const bool from_input = arguments[0] == "-";
    reader.ReadFile(from_input ? "/dev/stdin" : arguments[0]);
    std::error_code ignored;
    if (!from_input) config_file = std::filesystem::absolute(arguments[0], ignored);
    arguments = arguments.subspan(1);
  }
  reader.ReadFlags(arguments);
  Options options = reader.options();
  options.config_file = config_file;
  std::vector<std::string> noted = Warnings(reader, options);
  const absl::Status found = FindSecrets(options, noted);
  LAPSE_RETURN_IF_ERROR(CheckLines(reader, options));
  LAPSE_RETURN_IF_ERROR(found);
  LAPSE_RETURN_IF_ERROR(CheckPorts(options));
  LAPSE_RETURN_IF_ERROR(CheckFailover(options));
  LAPSE_RETURN_IF_ERROR(CheckSentinel(options));
  if (options.uses_etcd() && !options.password.value().empty() &&
      options.primary_password.value().empty()) {
    noted.emplace_back("This node may have to follow another, which needs masterauth");
  }
  if (BreaksProtectedMode(options)) {
    return absl::InvalidArgumentError(
        "bind reaches beyond loopback, and there is no password: set requirepass, or set "
        "protected-mode no if every client that can connect may do anything");
  }
  if (warnings != nullptr) *warnings = std::move(noted);
  return options;
}

std::string Usage() {
  std::string text =
      "Usage: lapsed [FILE] [--option value...]\n"
      "       lapsed --backup DIR TARGET   Copy a node's data, also while it runs\n"
      "       lapsed --dump-log DIR|FILE   Print a node's log, also while it runs\n"
      "       lapsed --repair-log DIR      Drop what is damaged in a stopped node's log\n"
      "       lapsed --restore FILE DIR    Make a node's dir of data that was set aside\n"
      "       lapsed --help | --version\n\n"
      "FILE is a redis.conf, or - for standard input. Flags override it.\n"
      "A SIZE is bytes, or a number with k, m, g (powers of 1000) or kb, mb, gb (of 1024).\n"
      "CONFIG SET can change the options that are marked *.\n";
  const Options defaults;
  for (const Option& option : AllOptions()) {
    const std::string value =
        option.default_text != nullptr ? option.default_text : option.value.format(defaults);
    absl::StrAppend(&text, "\n--", option.name, " ", option.value.syntax,
                    value.empty() ? "" : " (" + value + ")",
                    option.set == Option::Set::kAnyTime ? " *" : "", "\n    ", option.summary,
                    "\n");
  }
  return text;
}

}  // namespace lapse
