#include "node/config/values.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/address.h"
#include "common/check.h"
#include "node/config/secrets.h"

namespace lapse {
namespace {

constexpr int64_t kMaxPort = 65535;
constexpr size_t kMaxSaveRules = 256;

absl::Status CheckRange(int64_t number, int64_t min, int64_t max) {
  if (number >= min && number <= max) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("argument must be between ", min, " and ", max, " inclusive"));
}

OptionValue NumberValue(int64_t Options::* field, int64_t min, int64_t max,
                        const std::function<absl::StatusOr<int64_t>(std::string_view)>& read,
                        std::string syntax) {
  return {[=](std::string_view text, Options& options) {
            LAPSE_ASSIGN_OR_RETURN(const int64_t number, read(text));
            LAPSE_RETURN_IF_ERROR(CheckRange(number, min, max));
            options.*field = number;
            return absl::OkStatus();
          },
          [=](const Options& options) { return absl::StrCat(options.*field); }, std::move(syntax)};
}

std::vector<std::string> WordsOf(std::string_view text) {
  return absl::StrSplit(ToAbsl(text), absl::ByAnyChar(" \t"), absl::SkipEmpty());
}

absl::StatusOr<std::string> ReadPath(std::string_view text) {
  if (text.find('\0') == std::string_view::npos) return std::string(text);
  return absl::InvalidArgumentError("a path cannot hold a zero byte");
}

absl::StatusOr<std::string> ReadHost(absl::string_view text) {
  std::string host(absl::StripSuffix(absl::StripPrefix(text, "["), "]"));
  if (IsHost(host)) return host;
  if (host.find('@') != std::string::npos) {
    return absl::InvalidArgumentError("an address cannot hold a password: see masterauth");
  }
  return absl::InvalidArgumentError(Quoted(host) + " is not a host name or address");
}

absl::StatusOr<PrimaryAddress> ReadPrimary(const std::vector<std::string>& words) {
  absl::string_view host = words[0];
  absl::string_view port_text = words.back();
  const bool direct = absl::ConsumePrefix(&host, "grpc://");
  const size_t colon = host.rfind(':');
  if (words.size() != (direct ? 1 : 2) || (direct && colon == absl::string_view::npos)) {
    return absl::InvalidArgumentError("argument must be HOST PORT or grpc://HOST:PORT");
  }
  if (direct) {
    port_text = absl::StripSuffix(host.substr(colon + 1), "/");
    host = host.substr(0, colon);
  }
  LAPSE_ASSIGN_OR_RETURN(const std::string name, ReadHost(host));
  const int64_t offset = direct ? 0 : kGrpcPortOffset;
  const int64_t port = ParseInteger(ToStd(port_text)).value_or(0);
  if (port < 1 || port > kMaxPort - offset) {
    return absl::InvalidArgumentError(
        absl::StrCat("the primary's port must be between 1 and ", kMaxPort - offset,
                     direct ? "" : ", since gRPC is dialled 1000 above it"));
  }
  PrimaryAddress address{name, port + offset};
  if (!direct) address.resp_port = port;
  return address;
}

absl::StatusOr<EtcdEndpoint> ReadEndpoint(absl::string_view text) {
  constexpr int64_t kEtcdClientPort = 2379;
  if (absl::StrContains(text, '@')) {
    return absl::InvalidArgumentError("an endpoint cannot hold a password: see etcd-password");
  }
  const std::string lower_case = absl::AsciiStrToLower(text);
  absl::string_view host = absl::StripSuffix(lower_case, "/");
  EtcdEndpoint endpoint{.port = kEtcdClientPort, .tls = absl::ConsumePrefix(&host, "https://")};
  if (!endpoint.tls) absl::ConsumePrefix(&host, "http://");
  if (const size_t colon = host.rfind(':'); colon != host.npos && host.back() != ']') {
    endpoint.port = ParseInteger(ToStd(host.substr(colon + 1))).value_or(0);
    host = host.substr(0, colon);
  }
  const absl::StatusOr<std::string> name = ReadHost(host);
  // A port alone, a broken scheme, or an IPv6 address without its brackets.
  const bool garbled = ParseInteger(ToStd(host)).has_value() ||
                       (absl::StrContains(host, ':') && !absl::StartsWith(host, "["));
  if (!name.ok() || garbled || endpoint.port < 1 || endpoint.port > kMaxPort) {
    return absl::InvalidArgumentError(Quoted(ToStd(text)) +
                                      " is not http://HOST:PORT or https://HOST:PORT");
  }
  endpoint.host = *name;
  return endpoint;
}

bool AreSaveRules(const std::vector<std::string>& words) {
  if (words.size() % 2 != 0 || words.size() > 2 * kMaxSaveRules) return false;
  for (size_t i = 0; i < words.size(); i += 2) {
    const int64_t seconds = ParseInteger(words[i]).value_or(-1);
    const int64_t changes = ParseInteger(words[i + 1]).value_or(-1);
    if (seconds < 1 || changes < 0) return false;
  }
  return true;
}

// In the order of Options::output_limits.
constexpr std::array kClientClasses{"normal", "slave", "pubsub"};

absl::Status ReadOutputLimits(std::string_view text, Options& options) {
  const auto fault = [](const char* what) {
    return absl::InvalidArgumentError(absl::StrCat(what, " in buffer limit configuration."));
  };
  const std::vector<std::string> words = WordsOf(text);
  if (words.empty() || words.size() % 4 != 0) return fault("Wrong number of arguments");
  for (size_t i = 0; i < words.size(); i += 4) {
    const std::string name = EqualsIgnoreCase(words[i], "replica") ? "slave" : words[i];
    const auto* found = std::ranges::find_if(
        kClientClasses, [&](const char* known) { return EqualsIgnoreCase(name, known); });
    if (found == kClientClasses.end()) return fault("Invalid client class specified");
    const OutputLimit limit{ReadBytes(words[i + 1]).value_or(-1),
                            ReadBytes(words[i + 2]).value_or(-1),
                            ParseInteger(words[i + 3]).value_or(-1)};
    if (std::min({limit.hard_bytes, limit.soft_bytes, limit.soft_seconds}) < 0) {
      return fault("Error in hard, soft or soft_seconds setting");
    }
    options.output_limits.at(found - kClientClasses.begin()) = limit;
  }
  return absl::OkStatus();
}

std::string FormatOutputLimits(const Options& options) {
  std::string text;
  for (size_t i = 0; i < kClientClasses.size(); ++i) {
    const OutputLimit& limit = options.output_limits.at(i);
    absl::StrAppend(&text, i == 0 ? "" : " ", kClientClasses.at(i), " ", limit.hard_bytes, " ",
                    limit.soft_bytes, " ", limit.soft_seconds);
  }
  return text;
}

}  // namespace

absl::StatusOr<int64_t> ReadInteger(std::string_view text) {
  const std::optional<int64_t> number = ParseInteger(text);
  if (!number) return absl::InvalidArgumentError("argument couldn't be parsed into an integer");
  return *number;
}

absl::StatusOr<int64_t> ReadBytes(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, int64_t>, 8> kUnits{{{"", 1},
                                                                        {"b", 1},
                                                                        {"k", 1'000},
                                                                        {"m", 1'000'000},
                                                                        {"g", 1'000'000'000},
                                                                        {"kb", 1 << 10},
                                                                        {"mb", 1 << 20},
                                                                        {"gb", 1 << 30}}};
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  int64_t bytes = 0;
  for (const auto& [unit, factor] : kUnits) {
    if (EqualsIgnoreCase(text.substr(digits), unit) &&
        absl::SimpleAtoi(ToAbsl(text.substr(0, digits)), &bytes) &&
        !__builtin_mul_overflow(bytes, factor, &bytes)) {
      return bytes;
    }
  }
  return absl::InvalidArgumentError("argument must be a memory value");
}

absl::StatusOr<bool> ReadBoolean(std::string_view text) {
  if (EqualsIgnoreCase(text, "yes")) return true;
  if (EqualsIgnoreCase(text, "no")) return false;
  return absl::InvalidArgumentError("argument must be 'yes' or 'no'");
}

OptionValue IntegerValue(int64_t Options::* field, int64_t min, int64_t max) {
  return NumberValue(field, min, max, ReadInteger, absl::StrCat(min, "..", max));
}

OptionValue ClampedValue(int64_t Options::* field, int64_t min, int64_t max) {
  const auto read = [=](std::string_view text) -> absl::StatusOr<int64_t> {
    LAPSE_ASSIGN_OR_RETURN(const int64_t number, ReadInteger(text));
    LAPSE_RETURN_IF_ERROR(CheckRange(number, 0, INT32_MAX));
    return std::clamp(number, min, max);
  };
  return NumberValue(field, min, max, read, absl::StrCat(min, "..", max));
}

OptionValue CappedValue(int64_t Options::* field, int64_t min, int64_t max) {
  OptionValue value = IntegerValue(field, min, max);
  value.cap_at_start = max;
  return value;
}

OptionValue BytesValue(int64_t Options::* field, int64_t min, int64_t max) {
  return NumberValue(field, min, max, ReadBytes, "SIZE");
}

OptionValue BytesValue(std::optional<int64_t> Options::* field,
                       int64_t (Options::*in_force)() const, int64_t min, int64_t max) {
  return {[=](std::string_view text, Options& options) {
            LAPSE_ASSIGN_OR_RETURN(const int64_t bytes, ReadBytes(text));
            LAPSE_RETURN_IF_ERROR(CheckRange(bytes, min, max));
            options.*field = bytes;
            return absl::OkStatus();
          },
          [=](const Options& options) { return absl::StrCat((options.*in_force)()); }, "SIZE"};
}

OptionValue BooleanValue(bool Options::* field) {
  return {[=](std::string_view text, Options& options) {
            LAPSE_ASSIGN_OR_RETURN(options.*field, ReadBoolean(text));
            return absl::OkStatus();
          },
          [=](const Options& options) { return options.*field ? "yes" : "no"; }, "yes|no"};
}

OptionValue BooleanValue(std::optional<bool> Options::* field, bool (Options::*in_force)() const) {
  return {[=](std::string_view text, Options& options) {
            LAPSE_ASSIGN_OR_RETURN(options.*field, ReadBoolean(text));
            return absl::OkStatus();
          },
          [=](const Options& options) { return (options.*in_force)() ? "yes" : "no"; }, "yes|no"};
}

OptionValue PathValue(std::string Options::* field, const char* syntax) {
  return {[=](std::string_view text, Options& options) {
            LAPSE_ASSIGN_OR_RETURN(options.*field, ReadPath(text));
            return absl::OkStatus();
          },
          [=](const Options& options) { return options.*field; }, syntax};
}

OptionValue HostValue(std::string Options::* field) {
  return {[=](std::string_view text, Options& options) {
            (options.*field).clear();
            if (text.empty()) return absl::OkStatus();
            LAPSE_ASSIGN_OR_RETURN(options.*field, ReadHost(ToAbsl(text)));
            if (std::ranges::count(text, ':') != 1) return absl::OkStatus();
            return absl::InvalidArgumentError("it takes a host without a port");
          },
          [=](const Options& options) { return options.*field; }, "HOST"};
}

OptionValue SecretValue(Secret Options::* field) {
  return {.parse =
              [=](std::string_view text, Options& options) {
                LAPSE_RETURN_IF_ERROR(CheckSecret(text));
                (options.*field).given = text;
                (options.*field).found.clear();
                return absl::OkStatus();
              },
          .format = [=](const Options& options) { return (options.*field).given; },
          .syntax = "PASSWORD",
          .secret = field};
}

OptionValue SecretFileValue(Secret Options::* field) {
  return {[=](std::string_view text, Options& options) {
            Secret& secret = options.*field;
            LAPSE_ASSIGN_OR_RETURN(secret.file, ReadPath(text));
            if (!secret.file.empty()) secret.given.clear();  // The later of the two counts.
            return absl::OkStatus();
          },
          [=](const Options& options) { return (options.*field).file; }, "PATH"};
}

OptionValue BindValue() {
  return {[](std::string_view text, Options& options) {
            options.bind = WordsOf(text);
            if (options.bind.empty()) return absl::InvalidArgumentError("it needs an address");
            return absl::OkStatus();
          },
          [](const Options& options) { return absl::StrJoin(options.bind, " "); }, "ADDRESS...",
          true};
}

OptionValue HttpPortValue() {
  return {[](std::string_view text, Options& options) {
            LAPSE_ASSIGN_OR_RETURN(const int64_t port, ReadInteger(text));
            options.http_port = port;
            return CheckRange(port, 0, kMaxPort);
          },
          [](const Options& options) {
            const int64_t port = options.wanted_http_port();
            return absl::StrCat(port <= kMaxPort ? port : 0);
          },
          absl::StrCat("0..", kMaxPort)};
}

OptionValue PrimaryValue() {
  return {[](std::string_view text, Options& options) {
            const std::vector<std::string> words = WordsOf(text);
            if (words.empty() || EqualsIgnoreCase(absl::StrJoin(words, " "), "no one")) {
              options.primary.reset();
            } else {
              LAPSE_ASSIGN_OR_RETURN(options.primary, ReadPrimary(words));
            }
            return absl::OkStatus();
          },
          [](const Options& options) -> std::string {
            const std::optional<PrimaryAddress>& primary = options.primary;
            if (!primary || options.uses_etcd()) return "";
            if (primary->resp_port) return absl::StrCat(primary->host, " ", *primary->resp_port);
            return "grpc://" + JoinHostPort(primary->host, primary->grpc_port);
          },
          "HOST PORT|grpc://HOST:PORT", true};
}

OptionValue EtcdEndpointsValue() {
  return {[](std::string_view text, Options& options) {
            options.etcd_endpoints.clear();
            for (const absl::string_view word :
                 absl::StrSplit(ToAbsl(text), absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty())) {
              LAPSE_ASSIGN_OR_RETURN(const EtcdEndpoint endpoint, ReadEndpoint(word));
              options.etcd_endpoints.push_back(endpoint);
            }
            // Commas alone are a list gone wrong, and must not make the node a primary.
            const bool garbled = options.etcd_endpoints.empty() && text.find(',') != text.npos;
            return garbled ? ReadEndpoint(ToAbsl(text)).status() : absl::OkStatus();
          },
          [](const Options& options) {
            return absl::StrJoin(options.etcd_endpoints, ",",
                                 [](std::string* text, const auto& one) { *text += one.url(); });
          },
          "URL[,URL...]", true};
}

OptionValue ClusterNameValue() {
  return {[](std::string_view text, Options& options) {
            // It goes into keys of etcd, and into messages that are split at blanks.
            if (!text.empty() && !IsHost(text)) {
              return absl::InvalidArgumentError(
                  "a name is 1 to 255 letters, digits, dots, colons, dashes and underscores");
            }
            options.cluster_name = text;
            return absl::OkStatus();
          },
          [](const Options& options) { return options.cluster_name; }, "NAME"};
}

OptionValue TextValue(std::string Options::* field, const char* syntax) {
  return {[=](std::string_view text, Options& options) {
            options.*field = text;
            return absl::OkStatus();
          },
          [=](const Options& options) { return options.*field; }, syntax};
}

OptionValue SaveRulesValue() {
  return {.parse =
              [](std::string_view text, Options& options) {
                const std::vector<std::string> words = WordsOf(text);
                if (!AreSaveRules(words)) {
                  return absl::InvalidArgumentError("Invalid save parameters");
                }
                options.save_rules = absl::StrJoin(words, " ");
                return absl::OkStatus();
              },
          .format = [](const Options& options) { return options.save_rules; },
          .syntax = "SECONDS CHANGES...|\"\"",
          .is_list = true,
          .adds_up = true};
}

OptionValue FileModeValue(int64_t Options::* field) {
  return {[=](std::string_view text, Options& options) {
            int64_t mode = 0;
            const auto [end, error] = std::from_chars(text.begin(), text.end(), mode, 8);
            if (error != std::errc() || end != text.end() || mode < 0 || mode > 0777) {
              return absl::InvalidArgumentError("argument must be octal, from 0 to 777");
            }
            options.*field = mode;
            return absl::OkStatus();
          },
          [=](const Options& options) { return absl::StrFormat("%o", options.*field); }, "0..777"};
}

OptionValue ClientMemoryValue() {
  return {
      [](std::string_view text, Options& options) {
        if (EqualsIgnoreCase(text, "auto")) {
          options.given_client_memory.reset();
          return absl::OkStatus();
        }
        const bool percent = text.ends_with('%');
        const int64_t amount =
            (percent ? ReadInteger(text.substr(0, text.size() - 1)) : ReadBytes(text)).value_or(-1);
        if (amount < 0 || (percent && amount > 100)) {
          return absl::InvalidArgumentError(
              "argument must be a memory value, a percentage of at most 100%, or auto");
        }
        options.given_client_memory = {amount, percent};
        return absl::OkStatus();
      },
      [](const Options& options) -> std::string {
        const std::optional<MemoryShare>& given = options.given_client_memory;
        return given ? absl::StrCat(given->amount, given->percent ? "%" : "") : "auto";
      },
      "SIZE|PERCENT%|auto"};
}

OptionValue OutputLimitsValue() {
  return {ReadOutputLimits, FormatOutputLimits, "CLASS HARD SOFT SECONDS...", true};
}

}  // namespace lapse
