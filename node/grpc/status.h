#pragma once

#include <grpcpp/support/status.h>

#include "absl/status/status.h"
#include "common/text.h"
#include "node/exec/error_status.h"

namespace lapse {

// The two number their codes alike.
inline grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(status.code()), Printable(MessageOf(status)),
          DetailsOf(status)};
}

inline absl::Status Stopping() { return absl::UnavailableError("the node is stopping"); }

}  // namespace lapse
