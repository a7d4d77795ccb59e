#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "node/exec/reply.h"

namespace lapse {

absl::StatusCode StatusCodeOf(v1::ErrorReason reason);

// The status of a call that got this error reply, with Redis's text.
absl::Status StatusOfError(const TypedError& error);
inline absl::Status StatusOfError(std::string_view text) { return StatusOfError({{}, text}); }

// The encoded v1::Error of such a status, or nothing if it has no reason.
std::string DetailsOf(const absl::Status& status);

// The reason that the first word of `text` stands for. Only a script's text needs it.
v1::ErrorReason ReasonNamedBy(std::string_view text);

}  // namespace lapse
