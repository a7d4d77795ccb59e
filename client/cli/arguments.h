// The command line. Its source file is the only one that includes CLI11.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/lab/expiry.h"
#include "client/lab/three_bands.h"
#include "lapse/types.h"

namespace lapse::cli {

enum class Action : uint8_t {
  kPrint,
  kCommand,
  kStatus,
  kPromote,
  kVerify,
  kDelayReplica,
  kPauseReplica,
  kStepReplica,
  kResumeReplica,
  kStaleReadLab,
  kExpiryLab,
  kLruLab,
  kHitRatioLab,
};

// For kHitRatioLab.
struct Comparison {
  // A file, which takes the place of the next three.
  std::optional<std::string> trace;
  std::string load = "power-law";
  size_t keys = 50'000;
  size_t requests = 200'000;

  // Of the distinct keys that are requested.
  std::vector<double> capacity_percents = {1, 10, 50};
  std::vector<std::string> policies = {"allkeys-random", "allkeys-lru", "allkeys-lfu",
                                       "allkeys-adaptive"};
  int64_t rate = 0;
  bool csv = false;
};

// What the user asked for. The values here are the defaults.
struct Arguments {
  Action action = Action::kCommand;
  // For kPrint: the help or the version.
  std::string text;

  std::string url{sdk::kDefaultUrl};
  sdk::ClientOptions client;
  bool raw = false;
  bool print_token = false;
  std::vector<std::string> command;

  absl::Duration promote_wait = absl::Seconds(10);
  absl::Duration verify_wait = absl::Minutes(10);

  // For kDelayReplica and kStaleReadLab.
  absl::Duration delay = absl::Milliseconds(500);
  uint32_t steps = 1;

  std::string lapsed = "lapsed";
  absl::Duration ttl = absl::Seconds(1);
  lab::ExpiryLoad load;
  lab::BandLoad bands;
  std::string svg = "lapse-lru.svg";
  Comparison comparison;
};

absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv);

}  // namespace lapse::cli
