// Streams of requests to replay against a cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace lapse::lab {

using KeyId = uint32_t;

inline constexpr int64_t kMostRequests = 1'000'000'000;

struct Trace {
  // Keys are numbered from 0, in the order of their first request.
  std::vector<KeyId> requests;
  size_t distinct_keys = 0;
};

// The nth most popular of `keys` is requested in proportion to 1/n. The same on every call.
Trace PowerLawTrace(size_t keys, size_t requests);

// Each of `keys` in turn, over and over.
Trace LoopTrace(size_t keys, size_t requests);

// Reads one key a line, from standard input if `path` is "-". The text is UTF-8, or UTF-16 with a
// byte order mark, and has any kind of line end. Blank lines and blanks around a key are ignored.
// Fails unless there is a key.
absl::StatusOr<Trace> ReadTrace(const std::string& path);

}  // namespace lapse::lab
