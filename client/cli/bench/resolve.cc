// Which server to load, and in which protocol.
#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/bench/bench.h"
#include "client/cli/redis/redis_endpoint.h"
#include "common/check.h"

namespace lapse::cli::bench {
namespace {

constexpr size_t kMostBytesUnderWay = size_t{1} << 30;
constexpr uint16_t kMemcachedPort = 11211;
constexpr size_t kLongestMemcachedKey = 250;

absl::StatusOr<Protocol> ProtocolOf(const SplitUrl& url) {
  if (url.scheme == "lapse" || url.scheme == "lapses") return Protocol::kGrpc;
  if (url.scheme == "memcached") return Protocol::kMemcached;
  if (url.is_redis()) return Protocol::kResp;
  return absl::InvalidArgumentError(
      "bad URL: it does not begin with lapse[s]://, redis[s]:// or memcached://");
}

// Fills in `options.endpoint`, and leaves in `access` what the URL said.
absl::Status ResolveEndpoint(const SplitUrl& url, AccessOptions& access, Options& options) {
  RedisEndpoint& endpoint = options.endpoint;
  const bool memcached = options.protocol == Protocol::kMemcached;
  if (memcached) endpoint.server.port = kMemcachedPort;
  std::optional<uint32_t> database;
  if (const absl::Status read = ReadEndpoint(url.rest, endpoint, database); !read.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("bad URL: ", read.message(), "; write ",
                     memcached ? "memcached://HOST[:PORT]" : kRedisUrlForm));
  }
  const bool has_password_option = access.password || access.password_file || access.ask_password;
  const bool wants_password = has_password_option && access.password != "";
  if (memcached && (wants_password || absl::StrContains(url.rest, '@'))) {
    return absl::InvalidArgumentError("a password cannot be sent to Memcached");
  }
  const sdk::TlsOptions& files = access.tls_files;
  access.tls = access.tls || url.is_redis_over_tls();
  if (access.tls || !(files.ca_file + files.cert_file + files.key_file).empty()) {
    LAPSE_ASSIGN_OR_RETURN(endpoint.tls, MakeTlsContext(files, "--"));
  }
  access.url = endpoint.address();
  if (!access.database.has_value()) access.database = database;
  if (!has_password_option && !endpoint.password.empty()) access.password = endpoint.password;
  return absl::OkStatus();
}

absl::Status CheckLoad(const Options& options) {
  const Data& data = options.data;
  if (data.prefix.empty()) return absl::InvalidArgumentError("--prefix cannot be empty");
  if (data.key_and_value_bytes() * options.load.depth >
      kMostBytesUnderWay / options.load.connections) {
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
    const SplitUrl url(access.url);
    LAPSE_ASSIGN_OR_RETURN(options.protocol, ProtocolOf(url));
    if (options.protocol != Protocol::kGrpc) {
      LAPSE_RETURN_IF_ERROR(ResolveEndpoint(url, access, options));
    }
  }
  LAPSE_ASSIGN_OR_RETURN(arguments.address, ResolveAccess(access, arguments.client));
  options.endpoint.password = arguments.client.credentials.password;
  if (options.protocol != Protocol::kMemcached) return absl::OkStatus();
  return CheckForMemcached(options.data.prefix, arguments.client);
}

}  // namespace lapse::cli::bench
