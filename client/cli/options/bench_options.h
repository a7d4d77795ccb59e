// What the command line says of `lapse bench`. The values here are the defaults.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "client/cli/redis/redis_endpoint.h"

namespace lapse::cli::bench {

enum class Protocol : uint8_t { kGrpc, kResp, kMemcached };
enum class Distribution : uint8_t { kUniform, kPowerLaw, kSequential };

// A key is the prefix, and then its number in this many digits.
inline constexpr size_t kKeyDigits = 10;
inline constexpr int64_t kMostKeys = 10'000'000'000;
inline constexpr int64_t kLargestValueBytes = int64_t{512} << 20;

// Which requests are sent, and when.
struct Load {
  int64_t keys = 100'000;
  Distribution distribution = Distribution::kUniform;
  int write_percent = 10;
  uint64_t seed = 1;

  size_t connections = 50;
  // The requests in a batch. A connection has one batch under way at a time.
  int64_t depth = 16;
  // It takes the place of `duration`.
  std::optional<int64_t> requests;
  absl::Duration duration = absl::Seconds(10);
  // Requests a second. Unset means as fast as they are answered.
  std::optional<int64_t> rate;
};

// What the keys and values look like.
struct Data {
  size_t key_and_value_bytes() const { return prefix.size() + kKeyDigits + value_bytes; }

  std::string prefix = "bench:";
  size_t value_bytes = 32;
  std::optional<absl::Duration> ttl;
};

struct Options {
  Protocol protocol = Protocol::kGrpc;
  // Unless the protocol is gRPC.
  RedisEndpoint endpoint;
  Load load;
  Data data;
  bool skip_fill = false;
};

}  // namespace lapse::cli::bench
