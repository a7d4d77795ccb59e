#include "node/exec/error_status.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/cord.h"
#include "common/text.h"
#include "node/core/proto_times.h"

namespace lapse {
namespace {

constexpr const char* kDetailsPayload = "lapse.v1.Error";
// Details travel in a header beside the whole message, and clients take 8 KiB of those.
constexpr size_t kDetailsMessageBytes = 1024;

struct ReasonRow {
  v1::ErrorReason reason;
  absl::StatusCode code;
  // Unset if Redis has no word for it.
  std::optional<std::string_view> word;
};

// Any other reason is INVALID_ARGUMENT, and has the word ERR.
constexpr auto kReasons = std::to_array<ReasonRow>({
    {v1::ERROR_REASON_WRONG_TYPE, absl::StatusCode::kInvalidArgument, "WRONGTYPE"},
    {v1::ERROR_REASON_OUT_OF_MEMORY, absl::StatusCode::kResourceExhausted, "OOM"},
    {v1::ERROR_REASON_TOO_BIG, absl::StatusCode::kResourceExhausted, "TOOBIG"},
    {v1::ERROR_REASON_OVER_LIMIT, absl::StatusCode::kResourceExhausted, std::nullopt},
    {v1::ERROR_REASON_READ_ONLY, absl::StatusCode::kFailedPrecondition, "READONLY"},
    {v1::ERROR_REASON_LOADING, absl::StatusCode::kUnavailable, "LOADING"},
    {v1::ERROR_REASON_LOG_FAILING, absl::StatusCode::kUnavailable, "MISCONF"},
    {v1::ERROR_REASON_NO_REPLICAS, absl::StatusCode::kUnavailable, "NOREPLICAS"},
    {v1::ERROR_REASON_PRIMARY_DOWN, absl::StatusCode::kUnavailable, "MASTERDOWN"},
    {v1::ERROR_REASON_STALE, absl::StatusCode::kOutOfRange, "STALE"},
    {v1::ERROR_REASON_BEHIND, absl::StatusCode::kOutOfRange, "BEHIND"},
    {v1::ERROR_REASON_LOST, absl::StatusCode::kDataLoss, "LOST"},
    {v1::ERROR_REASON_BUSY, absl::StatusCode::kUnavailable, "BUSY"},
});

}  // namespace

absl::StatusCode StatusCodeOf(v1::ErrorReason reason) {
  const auto* row = std::ranges::find(kReasons, reason, &ReasonRow::reason);
  return row == kReasons.end() ? absl::StatusCode::kInvalidArgument : row->code;
}

v1::ErrorReason ReasonNamedBy(std::string_view text) {
  const std::optional word = text.substr(0, text.find(' '));
  const auto* row = std::ranges::find(kReasons, word, &ReasonRow::word);
  return row == kReasons.end() ? v1::ERROR_REASON_UNSPECIFIED : row->reason;
}

absl::Status StatusOfError(const TypedError& error) {
  absl::Status status(StatusCodeOf(error.reason), Printable(error.text));
  if (error.reason == v1::ERROR_REASON_UNSPECIFIED) return status;
  v1::Error details;
  details.set_code(status.raw_code());
  details.set_message(std::string(MessageOf(status).substr(0, kDetailsMessageBytes)));
  details.set_reason(error.reason);
  if (error.staleness) *details.mutable_staleness() = ToProto(*error.staleness);
  if (error.position != nullptr) *details.mutable_position() = *error.position;
  status.SetPayload(kDetailsPayload, absl::Cord(ToAbsl(details.SerializeAsString())));
  return status;
}

std::string DetailsOf(const absl::Status& status) {
  return std::string(status.GetPayload(kDetailsPayload).value_or(absl::Cord()));
}

}  // namespace lapse
