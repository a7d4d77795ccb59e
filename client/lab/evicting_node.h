#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/lab/local_node.h"
#include "client/lab/trace.h"

namespace lapse::lab {

// A throwaway node whose entries all have one size, so that its memory limit stands for a number
// of keys. A call that takes keys is CANCELLED after an interrupt. Not thread-safe.
class EvictingNode {
 public:
  // The most keys that go in one round trip.
  static constexpr size_t kBatchKeys = 1000;

  // It has no limit at first. Requires: `capacity_keys`, which it is meant to hold, is positive.
  static absl::StatusOr<EvictingNode> Start(const std::string& lapsed, size_t capacity_keys,
                                            const std::map<std::string, std::string>& options);

  // Sets `maxmemory` to the memory in use, and too little more for another key.
  absl::Status LimitToPresentSize() const;

  // Reads each key, and writes it if it is missing. Returns the number of misses.
  absl::StatusOr<int64_t> Request(std::span<const KeyId> keys) const;

  absl::Status Read(std::span<const KeyId> keys) const;

  // Which of `keys` it holds. That is not a use of them.
  absl::StatusOr<std::vector<bool>> Holds(std::span<const KeyId> keys) const;

  // How many keys the next request would find there.
  absl::StatusOr<int64_t> CountKeys() const;

 private:
  EvictingNode(std::unique_ptr<LocalNode> node, size_t value_bytes)
      : node_(std::move(node)), value_(value_bytes, 'v') {}

  // Runs the command `name`, with each key and then `rest`. Tells which replies were nil or 0.
  absl::StatusOr<std::vector<bool>> FindMissing(const char* name, std::span<const KeyId> keys,
                                                std::vector<std::string> rest = {}) const;

  std::unique_ptr<LocalNode> node_;
  std::string value_;
};

}  // namespace lapse::lab
