// The command line. Its source file is the only one that includes CLI11.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/lab/expiry.h"
#include "lapse/types.h"

namespace lapse::cli {

enum class Action : uint8_t {
  kPrint,
  kCommand,
  kStatus,
  kDelayReplica,
  kPauseReplica,
  kStepReplica,
  kResumeReplica,
  kStaleReadLab,
  kExpiryLab,
};

// What the user asked for. The values here are the defaults.
struct Arguments {
  Action action = Action::kCommand;
  // For kPrint: the help or the version.
  std::string text;

  std::string url{sdk::kDefaultUrl};
  sdk::ClientOptions client;
  bool raw = false;
  std::vector<std::string> command;

  // For kDelayReplica and kStaleReadLab.
  absl::Duration delay = absl::Milliseconds(500);
  uint32_t steps = 1;

  std::string lapsed = "lapsed";
  absl::Duration ttl = absl::Seconds(1);
  lab::ExpiryLoad load;
};

absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv);

}  // namespace lapse::cli
