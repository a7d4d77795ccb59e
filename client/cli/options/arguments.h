// The command line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cli/options/bench_options.h"
#include "client/cli/redis/redis_endpoint.h"
#include "client/lab/expiry.h"
#include "client/lab/three_bands.h"
#include "lapse/types.h"

namespace lapse::cli {

struct Arguments;
using Action = absl::Status (*)(const Arguments&);

enum class Style : uint8_t { kText, kRaw, kJson };

struct ImportOptions {
  RedisEndpoint source;
  // Unset means every database.
  std::optional<uint32_t> source_database;
  // Unset means the one with the same number.
  std::optional<uint32_t> target_database;
  bool replace = false;
  bool shard = false;
};

// For `lab hit-ratio`.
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
  bool json() const { return style == Style::kJson; }

  Action action = nullptr;
  // The help, the version or a completion script, if that is all there is to print.
  std::string text;
  // For `completion`.
  std::string shell;

  // The node, as HOST:PORT. The rest of its URL is in `client`, so this is safe to print.
  std::string address;
  sdk::ClientOptions client;
  Style style = Style::kText;
  bool print_token = false;
  bool last_word_from_input = false;
  std::vector<std::string> command;

  // For `watch`.
  std::string prefix;
  std::optional<sdk::Position> after;
  std::optional<int64_t> most_events;

  // For `top`.
  absl::Duration interval = absl::Seconds(1);
  std::optional<int64_t> most_frames;

  ImportOptions import;
  bench::Options bench;

  absl::Duration promote_wait = absl::Seconds(10);
  bool force = false;
  absl::Duration verify_wait = absl::Minutes(10);

  // For `member remove`.
  std::string member;

  // For `replica delay` and `lab stale-read`.
  absl::Duration delay = absl::Milliseconds(500);
  uint32_t steps = 1;

  std::string lapsed = "lapsed";
  absl::Duration ttl = absl::Seconds(1);
  lab::ExpiryLoad load;
  lab::BandLoad bands;
  std::string svg = "lapse-lru.svg";
  Comparison comparison;
};

}  // namespace lapse::cli
