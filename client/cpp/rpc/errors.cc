#include "client/cpp/rpc/errors.h"

#include <limits>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lapse/types.h"

namespace lapse::sdk {
namespace {

constexpr const char* kOutcomeUnknown = "lapse/outcome-unknown";
constexpr const char* kNeverSent = "lapse/never-sent";
constexpr const char* kReason = "lapse/reason";

absl::Status CannotReach(const std::string& address, absl::string_view cause) {
  absl::Status status = absl::UnavailableError(absl::StrCat("cannot reach ", address, ": ", cause));
  status.SetPayload(kNeverSent, absl::Cord());
  return status;
}

absl::Status ExplainNoConnection(absl::string_view message, const std::string& address,
                                 const char* hang_up_remedy) {
  const std::string start = absl::StrCat("cannot reach ", address, ": ");
  if (absl::StrContains(message, "not in peer certificate")) {
    return absl::UnauthenticatedError(start + "the node's certificate is not for this host name");
  }
  if (absl::StrContains(message, "Ssl handshake failed")) {
    return absl::UnauthenticatedError(
        start +
        "the TLS handshake failed: the node's certificate has expired or is not signed by "
        "the CA (tls_ca), or the port has no TLS");
  }
  // The cause comes last, behind several layers of gRPC's own wording.
  const size_t colon = message.rfind(": ");
  const absl::string_view cause = colon == std::string::npos ? message : message.substr(colon + 2);
  const char* remedy = "";
  if (absl::StrContains(cause, "HTTP/")) {
    remedy = "; give the node's grpc-port, which by default is its port + 1000";
  } else if (absl::StrContains(cause, "closed") || absl::StrContains(cause, "reset") ||
             absl::StrContains(cause, "Broken pipe") || absl::StrContains(message, "andshake")) {
    remedy = hang_up_remedy;
  }
  return CannotReach(address, absl::StrCat(cause, remedy));
}

}  // namespace

bool OutcomeUnknown(const absl::Status& status) {
  return status.GetPayload(kOutcomeUnknown).has_value();
}

ErrorReason ReasonOf(const absl::Status& status) {
  static_assert(static_cast<int>(ErrorReason::kBusy) == v1::ErrorReason_MAX);
  v1::ErrorReason reason{};
  v1::ErrorReason_Parse(std::string(status.GetPayload(kReason).value_or(absl::Cord())), &reason);
  return static_cast<ErrorReason>(reason);
}

namespace internal {

absl::Status WithReason(absl::Status status, const v1::Error& error) {
  if (error.reason() != v1::ERROR_REASON_UNSPECIFIED) {
    status.SetPayload(kReason, absl::Cord(v1::ErrorReason_Name(error.reason())));
  }
  return status;
}

absl::Status ExplainFailure(const absl::Status& status, const std::string& address,
                            const char* hang_up_remedy) {
  if (absl::IsInvalidArgument(status)) return status;  // Its text may be a script's.
  const absl::string_view message = status.message();
  if (absl::IsUnauthenticated(status)) {
    return absl::UnauthenticatedError(absl::StrCat(message, " (", address, ")"));
  }
  if (absl::StrContains(message, "secure client channel") ||
      absl::StartsWith(message, "empty address list")) {
    return absl::UnauthenticatedError(
        "the TLS files cannot be used: one is damaged, or the key is not the certificate's");
  }
  if (absl::IsResourceExhausted(status) && absl::StartsWith(message, "Received message larger")) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the request exceeds grpc-max-message-size: ", message));
  }
  if (!absl::IsUnavailable(status)) return status;
  if (absl::StartsWith(message, "failed to connect")) {
    return ExplainNoConnection(message, address, hang_up_remedy);
  }
  if (absl::StartsWith(message, "DNS resolution failed")) {
    return CannotReach(address, "the host's name does not resolve");
  }
  return absl::UnavailableError(absl::StrCat(address, " is unavailable: ", message));
}

absl::Status TimedOut(const std::string& address, absl::Duration timeout) {
  return absl::DeadlineExceededError(
      absl::StrCat(address, " did not answer within ", absl::FormatDuration(timeout)));
}

absl::Status CheckEncodable(size_t message_bytes) {
  if (std::cmp_less_equal(message_bytes, std::numeric_limits<int>::max())) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the request has ", message_bytes, " bytes, and no message can pass 2 GiB"));
}

absl::Status WithUnknownOutcome(const absl::Status& status) {
  absl::Status marked(status.code(),
                      absl::StrCat(status.message(), "; the write may or may not have happened"));
  marked.SetPayload(kOutcomeUnknown, absl::Cord());
  return marked;
}

absl::Status OfUnaryWrite(const absl::Status& status) {
  if (status.GetPayload(kNeverSent) || status.GetPayload(kReason)) return status;
  const bool cut_off = absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
                       absl::IsUnknown(status) || absl::IsCancelled(status) ||
                       absl::IsInternal(status);
  return cut_off ? WithUnknownOutcome(status) : status;
}

}  // namespace internal
}  // namespace lapse::sdk
