#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/lab/os/child_process.h"
#include "common/check.h"

namespace lapse::lab {

struct ProcessResult {
  int exit_code = 0;
  std::string standard_output;
  std::string standard_error;
};

// Starts a child as ChildProcess::Start does, and waits for its end.
inline absl::StatusOr<ProcessResult> RunProcess(std::vector<std::string> command,
                                                const std::string& input = "") {
  LAPSE_ASSIGN_OR_RETURN(const auto child, ChildProcess::Start(std::move(command), input));
  LAPSE_ASSIGN_OR_RETURN(const int exit_code, child->Wait());
  return ProcessResult{.exit_code = exit_code,
                       .standard_output = child->standard_output(),
                       .standard_error = child->standard_error()};
}

}  // namespace lapse::lab
