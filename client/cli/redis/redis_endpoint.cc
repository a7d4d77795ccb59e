#include "client/cli/redis/redis_endpoint.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

absl::Status ReadLogin(std::string_view text, RedisEndpoint& endpoint) {
  const size_t colon = text.find(':');
  const bool has_user = colon != std::string::npos;
  const auto user = PercentDecoded(has_user ? text.substr(0, colon) : "");
  const auto password = PercentDecoded(has_user ? text.substr(colon + 1) : text);
  if (!user.has_value() || !password.has_value()) {
    return absl::InvalidArgumentError(
        "a % is not followed by two hex digits, and a percent sign is %25");
  }
  endpoint.user = *user;
  endpoint.password = *password;
  return absl::OkStatus();
}

absl::Status BadTlsFile(const std::string& option, const std::string& path) {
  const auto error = ERR_get_error();
  const char* cause = ERR_SYSTEM_ERROR(error) ? std::strerror(ERR_GET_REASON(error))
                                              : ERR_reason_error_string(error);
  return absl::InvalidArgumentError(absl::StrCat("cannot use ", Quoted(path, path.size()), " as ",
                                                 option, ": ", absl::NullSafeStringView(cause)));
}

}  // namespace

SplitUrl::SplitUrl(std::string_view url) {
  const absl::string_view text = absl::StripAsciiWhitespace(ToAbsl(url));
  const size_t scheme_end = text.find("://");
  if (scheme_end == std::string::npos) return;
  scheme = absl::AsciiStrToLower(text.substr(0, scheme_end));
  rest = std::string(text.substr(scheme_end + 3));
}

absl::Status ReadEndpoint(absl::string_view text, RedisEndpoint& endpoint,
                          std::optional<uint32_t>& database) {
  if (const size_t at = text.rfind('@'); at != std::string::npos) {
    LAPSE_RETURN_IF_ERROR(ReadLogin(ToStd(text.substr(0, at)), endpoint));
    text.remove_prefix(at + 1);
  }
  if (absl::StrContains(text, '?')) {
    return absl::InvalidArgumentError("it has parameters after a ?");
  }
  const size_t slash = std::min(text.find('/'), text.size());
  LAPSE_RETURN_IF_ERROR(ReadHostPort(ToStd(text.substr(0, slash)), endpoint.server));
  // A resolver would take a number for an IPv4 address.
  if (std::ranges::all_of(endpoint.server.host, absl::ascii_isdigit)) {
    return absl::InvalidArgumentError("the host is not a name or an IP address");
  }
  if (slash + 1 < text.size()) {
    const int64_t number = ParseInteger(ToStd(text.substr(slash + 1))).value_or(-1);
    if (!std::in_range<uint32_t>(number)) {
      return absl::InvalidArgumentError("the database is not a number from 0");
    }
    database = static_cast<uint32_t>(number);
  }
  if (endpoint.password.empty()) {
    endpoint.password = std::string(absl::NullSafeStringView(std::getenv("REDISCLI_AUTH")));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeTlsContext(const sdk::TlsOptions& files,
                                                        const std::string& option_prefix) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  LAPSE_CHECK(context != nullptr);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (files.ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), files.ca_file.c_str()) != 1) {
    return BadTlsFile(option_prefix + "tls-ca", files.ca_file);
  }
  if (files.cert_file.empty()) return context;
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.cert_file.c_str()) != 1) {
    return BadTlsFile(option_prefix + "tls-cert", files.cert_file);
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), files.key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return BadTlsFile(option_prefix + "tls-key", files.key_file);
  }
  return context;
}

}  // namespace lapse::cli
