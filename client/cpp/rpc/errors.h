// The wording of the errors that arise on the way to a node.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "lapse/v1/cache.pb.h"

namespace lapse::sdk::internal {

// Rewords gRPC's error. One that is not about the request itself names the address.
absl::Status ExplainFailure(const absl::Status& status, const std::string& address,
                            const char* hang_up_remedy);

// The same status, for which ReasonOf() gives the reason of `error`.
absl::Status WithReason(absl::Status status, const v1::Error& error);

absl::Status TimedOut(const std::string& address, absl::Duration timeout);

// gRPC aborts on a message that Protobuf cannot encode.
absl::Status CheckEncodable(size_t message_bytes);

// The same error, for a write that may have happened.
absl::Status WithUnknownOutcome(const absl::Status& status);

// The same, unless the error shows that the request never arrived or was refused.
absl::Status OfUnaryWrite(const absl::Status& status);

}  // namespace lapse::sdk::internal
