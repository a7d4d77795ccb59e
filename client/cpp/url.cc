#include "lapse/url.h"

#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cpp/rpc/connection.h"
#include "common/address.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::sdk {
namespace {

absl::Status Malformed(const std::string& reason) {
  return absl::InvalidArgumentError("bad URL: " + reason);
}

// Cuts `text` at the first `mark`, and returns what followed that.
std::string_view CutTail(std::string_view& text, char mark) {
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) return {};
  return std::exchange(text, text.substr(0, at)).substr(at + 1);
}

absl::StatusOr<std::string> Decoded(std::string_view text) {
  if (std::optional<std::string> decoded = PercentDecoded(text)) return *std::move(decoded);
  return Malformed("a % is not followed by two hex digits; write %25 for a percent sign");
}

std::optional<absl::Duration> ParseSeconds(const std::string& text) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) || !std::isfinite(seconds) || seconds < 0) return {};
  return absl::Seconds(seconds);
}

absl::StatusOr<ReadChoice> ParseRead(const std::string& text) {
  if (text == "primary") return FromPrimary{};
  if (text == "any") return FromAny{};
  if (text == "read-your-writes") return ReadYourWrites{};
  if (const auto limit = ParseSeconds(text)) return MaxStaleness{*limit};
  return Malformed("read is " + Quoted(text) +
                   ", not primary, any, read-your-writes or a number of seconds");
}

absl::Status SetParameter(std::string_view name, const std::string& value, Url& url) {
  if (name == "read") {
    LAPSE_ASSIGN_OR_RETURN(url.read, ParseRead(value));
  } else if (name == "timeout") {
    url.timeout = ParseSeconds(value);
    if (url.timeout <= absl::ZeroDuration()) {
      return Malformed("timeout is " + Quoted(value) + ", not a positive number of seconds");
    }
  } else if (name != "tls_ca" && name != "tls_cert" && name != "tls_key") {
    return Malformed("the parameter " + Quoted(name) +
                     " is not read, timeout, tls_ca, tls_cert or tls_key");
  } else if (std::optional<TlsOptions>& tls = url.credentials.tls; !tls) {
    return Malformed(std::string(name) + " needs the scheme lapses://");
  } else if (name == "tls_ca") {
    tls->ca_file = value;
  } else {
    (name == "tls_cert" ? tls->cert_file : tls->key_file) = value;
  }
  return absl::OkStatus();
}

void Overrule(std::string& setting, const std::string& said) {
  if (!said.empty()) setting = said;
}

}  // namespace

absl::StatusOr<Url> ParseUrl(std::string_view url) {
  Url parsed;
  std::string_view rest = ToStd(absl::StripAsciiWhitespace(ToAbsl(url)));
  if (const size_t colon = rest.find(':');
      colon != std::string_view::npos && rest.substr(colon).starts_with("://")) {
    const std::string_view scheme = rest.substr(0, colon);
    if (EqualsIgnoreCase(scheme, "lapses")) {
      parsed.credentials.tls.emplace();
    } else if (!EqualsIgnoreCase(scheme, "lapse")) {
      return Malformed("unknown scheme " + Quoted(scheme) +
                       "; write lapse://HOST:PORT, or lapses:// for TLS");
    }
    rest.remove_prefix(colon + 3);
  }
  // The last one, so that no part of a password is taken for a host and shown in an error.
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    std::string_view user = rest.substr(0, at);
    LAPSE_ASSIGN_OR_RETURN(parsed.credentials.password, Decoded(CutTail(user, ':')));
    if (!user.empty() && user != "default") {
      return Malformed(
          "the only user is default: write lapse://:PASSWORD@HOST, and %40 for an @ after the "
          "host");
    }
    rest.remove_prefix(at + 1);
  }
  const std::string_view query = CutTail(rest, '?');
  if (const std::string_view path = CutTail(rest, '/'); !path.empty()) {
    const int64_t database = ParseInteger(path).value_or(-1);
    if (!std::in_range<uint32_t>(database)) {
      return Malformed("the database is " + Quoted(path) + ", not a number from 0");
    }
    parsed.database = static_cast<uint32_t>(database);
  }
  for (const absl::string_view address : absl::StrSplit(ToAbsl(rest), ',')) {
    LAPSE_ASSIGN_OR_RETURN(parsed.addresses.emplace_back(),
                           internal::ParseAddress(ToStd(absl::StripAsciiWhitespace(address))));
  }
  for (const absl::string_view pair : absl::StrSplit(ToAbsl(query), '&', absl::SkipEmpty())) {
    std::string_view name = ToStd(pair);
    LAPSE_ASSIGN_OR_RETURN(const std::string value, Decoded(CutTail(name, '=')));
    LAPSE_RETURN_IF_ERROR(SetParameter(name, value, parsed));
  }
  return parsed;
}

ClientOptions Url::Over(ClientOptions options) const {
  options.database = database.value_or(options.database);
  options.timeout = timeout.value_or(options.timeout);
  options.read = read.value_or(options.read);
  Overrule(options.credentials.password, credentials.password);
  if (credentials.tls) {
    TlsOptions tls = options.credentials.tls.value_or(TlsOptions());
    Overrule(tls.ca_file, credentials.tls->ca_file);
    Overrule(tls.cert_file, credentials.tls->cert_file);
    Overrule(tls.key_file, credentials.tls->key_file);
    options.credentials.tls = std::move(tls);
  }
  return options;
}

}  // namespace lapse::sdk
