#include "client/cli/import/endpoint.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

absl::Status Malformed(const char* reason) {
  return absl::InvalidArgumentError(absl::StrCat(
      "bad source URL: ", reason, "; write redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DB]"));
}

absl::StatusOr<std::string> Decoded(absl::string_view text) {
  std::string decoded;
  for (size_t at = text.find('%'); at != std::string::npos; at = text.find('%')) {
    const absl::string_view digits = text.substr(at + 1, 2);
    if (std::ranges::count_if(digits, absl::ascii_isxdigit) != 2) {
      return Malformed("a % is not followed by two hex digits, and a percent sign is %25");
    }
    absl::StrAppend(&decoded, text.substr(0, at), absl::HexStringToBytes(digits));
    text.remove_prefix(at + 3);
  }
  return absl::StrCat(decoded, text);
}

absl::Status ReadLogin(absl::string_view text, RedisEndpoint& source) {
  if (const size_t colon = text.find(':'); colon != std::string::npos) {
    LAPSE_ASSIGN_OR_RETURN(source.user, Decoded(text.substr(0, colon)));
    text.remove_prefix(colon + 1);
  }
  LAPSE_ASSIGN_OR_RETURN(source.password, Decoded(text));
  return absl::OkStatus();
}

absl::Status ReadAddress(absl::string_view text, RedisEndpoint& source) {
  if (const size_t colon = text.rfind(':'); colon != std::string::npos && text.back() != ']') {
    const int64_t port = ParseInteger(ToStd(text.substr(colon + 1))).value_or(0);
    if (port < 1 || port > UINT16_MAX) return Malformed("the port is not a number from 1 to 65535");
    source.port = static_cast<uint16_t>(port);
    text = text.substr(0, colon);
  }
  if (text.empty()) return absl::OkStatus();
  const bool bracketed = text.front() == '[' && text.back() == ']';
  if (bracketed) text = text.substr(1, text.size() - 2);
  const auto fits = [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(bracketed ? ":." : "-._", c);
  };
  // A resolver would take a number for an IPv4 address.
  if (std::ranges::all_of(text, absl::ascii_isdigit) || !std::ranges::all_of(text, fits)) {
    return Malformed("the host is not a name or an IP address");
  }
  source.host = std::string(text);
  return absl::OkStatus();
}

absl::Status BadFile(const char* option, const std::string& path) {
  const auto error = ERR_get_error();
  const char* cause = ERR_SYSTEM_ERROR(error) ? std::strerror(ERR_GET_REASON(error))
                                              : ERR_reason_error_string(error);
  return absl::InvalidArgumentError(absl::StrCat("cannot use ", Quoted(path, path.size()), " as ",
                                                 option, ": ", absl::NullSafeStringView(cause)));
}

absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeTlsContext(const sdk::TlsOptions& files) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  LAPSE_CHECK(context != nullptr);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (files.ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), files.ca_file.c_str()) != 1) {
    return BadFile("--source-tls-ca", files.ca_file);
  }
  if (files.cert_file.empty()) return context;
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.cert_file.c_str()) != 1) {
    return BadFile("--source-tls-cert", files.cert_file);
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), files.key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return BadFile("--source-tls-key", files.key_file);
  }
  return context;
}

}  // namespace

std::string RedisEndpoint::address() const {
  return absl::StrCat(absl::StrContains(host, ':') ? "[" + host + "]" : host, ":", port);
}

absl::Status ResolveSource(std::string_view url, const sdk::TlsOptions& tls_files,
                           ImportOptions& options) {
  RedisEndpoint& source = options.source;
  absl::string_view rest = absl::StripAsciiWhitespace(ToAbsl(url));
  const size_t scheme_end = rest.find("://");
  const std::string scheme = absl::AsciiStrToLower(rest.substr(0, scheme_end));
  const bool secure = scheme == "rediss" || scheme == "valkeys";
  if (scheme_end == std::string::npos || (!secure && scheme != "redis" && scheme != "valkey")) {
    return Malformed("it does not begin with redis:// or rediss://");
  }
  rest.remove_prefix(scheme_end + 3);
  if (const size_t at = rest.rfind('@'); at != std::string::npos) {
    LAPSE_RETURN_IF_ERROR(ReadLogin(rest.substr(0, at), source));
    rest.remove_prefix(at + 1);
  }
  if (absl::StrContains(rest, '?')) return Malformed("it has parameters after a ?");
  const size_t slash = std::min(rest.find('/'), rest.size());
  LAPSE_RETURN_IF_ERROR(ReadAddress(rest.substr(0, slash), source));
  if (slash + 1 < rest.size()) {
    const int64_t database = ParseInteger(ToStd(rest.substr(slash + 1))).value_or(-1);
    if (!std::in_range<uint32_t>(database)) return Malformed("the database is not a number from 0");
    options.source_database = static_cast<uint32_t>(database);
  }
  if (source.password.empty()) {
    source.password = std::string(absl::NullSafeStringView(std::getenv("REDISCLI_AUTH")));
  }
  if (secure) {
    LAPSE_ASSIGN_OR_RETURN(source.tls, MakeTlsContext(tls_files));
  } else if (!(tls_files.ca_file + tls_files.cert_file + source.tls_name).empty()) {
    return absl::InvalidArgumentError("the --source-tls options need the scheme rediss://");
  }
  return absl::OkStatus();
}

}  // namespace lapse::cli
