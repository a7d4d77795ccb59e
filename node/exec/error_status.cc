#include "node/exec/error_status.h"

#include "common/text.h"

namespace lapse {

absl::Status StatusOfError(std::string_view text) {
  const std::string_view word = text.substr(0, text.find(' '));
  auto code = absl::StatusCode::kInvalidArgument;
  if (word == "READONLY") code = absl::StatusCode::kFailedPrecondition;
  if (word == "LOADING" || word == "MISCONF" || word == "NOREPLICAS" || word == "MASTERDOWN") {
    code = absl::StatusCode::kUnavailable;
  }
  if (word == "STALE" || word == "BEHIND") code = absl::StatusCode::kOutOfRange;
  if (word == "LOST") code = absl::StatusCode::kDataLoss;
  // Redis gives no code of its own to a string that would grow too long.
  if (word == "OOM" || word == "TOOBIG" || text.starts_with("ERR string exceeds")) {
    code = absl::StatusCode::kResourceExhausted;
  }
  return {code, Printable(text)};
}

}  // namespace lapse
