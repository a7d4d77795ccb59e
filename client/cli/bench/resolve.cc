#include "client/cli/bench/resolve.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/import/endpoint.h"
#include "common/check.h"

namespace lapse::cli::bench {
namespace {

constexpr size_t kMostBytesUnderWay = size_t{1} << 30;
constexpr uint16_t kMemcachedPort = 11211;
constexpr size_t kLongestMemcachedKey = 250;

absl::StatusOr<Protocol> ProtocolOf(const std::string& scheme) {
  if (scheme == "lapse" || scheme == "lapses") return Protocol::kGrpc;
  if (scheme == "memcached") return Protocol::kMemcached;
  for (const char* each : {"redis", "rediss", "valkey", "valkeys"}) {
    if (scheme == each) return Protocol::kResp;
  }
  return absl::InvalidArgumentError(
      "bad URL: it does not begin with lapse[s]://, redis[s]:// or memcached://");
}

// Reads the URL as `lapse import` does, and leaves in `access` what the URL said.
absl::Status ReadEndpoint(const std::string& after_scheme, AccessOptions& access,
                          Options& options) {
  const sdk::TlsOptions& files = access.tls_files;
  const bool secure = access.tls || !(files.ca_file + files.cert_file + files.key_file).empty();
  ImportOptions read;
  if (options.protocol == Protocol::kMemcached) read.source.port = kMemcachedPort;
  const absl::Status status =
      ResolveSource((secure ? "rediss://" : "redis://") + after_scheme, files, read);
  if (!status.ok()) {
    return {status.code(),
            absl::StrReplaceAll(status.message(), {{"bad source", "bad"}, {"--source-", "--"}})};
  }
  options.endpoint = std::move(read.source);
  access.url = options.endpoint.address();
  if (!access.database.has_value()) access.database = read.source_database;
  const bool overridden = access.password || access.password_file || access.ask_password;
  if (!overridden && !options.endpoint.password.empty()) {
    access.password = options.endpoint.password;
  }
  return absl::OkStatus();
}

absl::Status CheckLoad(const Options& options) {
  const Data& data = options.data;
  if (data.prefix.empty()) return absl::InvalidArgumentError("--prefix cannot be empty");
  const size_t request_bytes = data.prefix.size() + kKeyDigits + data.value_bytes;
  if (request_bytes * options.load.depth > kMostBytesUnderWay / options.load.connections) {
    return absl::InvalidArgumentError(
        "over 1 GiB would be under way at once; lower --connections, --depth or --value-size");
  }
  return absl::OkStatus();
}

absl::Status CheckForMemcached(const std::string& prefix, const sdk::ClientOptions& client) {
  if (prefix.size() + kKeyDigits > kLongestMemcachedKey ||
      !std::ranges::all_of(prefix, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "for Memcached, --prefix must be at most 240 characters of printable ASCII, with no blank");
  }
  if (client.database != 0) return absl::InvalidArgumentError("Memcached has no databases");
  return absl::OkStatus();
}

}  // namespace

absl::Status Resolve(AccessOptions access, Arguments& arguments) {
  Options& options = arguments.bench;
  LAPSE_RETURN_IF_ERROR(CheckLoad(options));
  if (absl::StrContains(access.url, "://")) {
    auto [scheme, rest] = std::pair<std::string, std::string>(
        absl::StrSplit(absl::StripAsciiWhitespace(access.url), absl::MaxSplits("://", 1)));
    absl::AsciiStrToLower(&scheme);
    LAPSE_ASSIGN_OR_RETURN(options.protocol, ProtocolOf(scheme));
    access.tls = access.tls || scheme == "rediss" || scheme == "valkeys";
    if (options.protocol != Protocol::kGrpc) {
      LAPSE_RETURN_IF_ERROR(ReadEndpoint(rest, access, options));
    }
  }
  LAPSE_ASSIGN_OR_RETURN(arguments.address, ResolveAccess(access, arguments.client));
  options.endpoint.password = arguments.client.credentials.password;
  if (options.protocol != Protocol::kMemcached) return absl::OkStatus();
  return CheckForMemcached(options.data.prefix, arguments.client);
}

}  // namespace lapse::cli::bench
