// Checks and counts the replies of one run.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/bench/requests.h"

namespace lapse::cli::bench {

struct Reply {
  enum class Kind : uint8_t { kValue, kMiss, kStored, kError };

  Kind kind = Kind::kError;
  // The value, or the error's message.
  std::string_view bytes;
};

// Each request that was answered is in one of the four.
struct Counts {
  int64_t requests() const { return hits + misses + sets + errors; }

  int64_t hits = 0;
  int64_t misses = 0;
  int64_t sets = 0;
  int64_t errors = 0;
};

class Tally {
 public:
  explicit Tally(const Data& data) : values_(data.value_bytes) {}

  void Count(const Request& request, const Reply& reply);

  const Counts& counts() const { return counts_; }

  // Fails if any request did, and gives each message with its count.
  absl::Status Verdict() const;

 private:
  void CountError(std::string_view message);

  const Values values_;
  Counts counts_;
  std::map<std::string, int64_t, std::less<>> errors_;
};

}  // namespace lapse::cli::bench
