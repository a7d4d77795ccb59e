#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "client/lab/trace.h"

namespace lapse::lab {

// The textbook cache, to measure a node's approximations against.
class ExactLru {
 public:
  // For the keys below `distinct_keys`. Requires: `capacity_keys` is positive.
  ExactLru(size_t distinct_keys, size_t capacity_keys);

  // Uses `key`, and inserts it if it is missing. True on a hit.
  bool Request(KeyId key);

  bool Holds(KeyId key) const { return links_[key].newer != kNotHeld; }

 private:
  static constexpr KeyId kNotHeld = UINT32_MAX;

  struct Links {
    KeyId newer = kNotHeld;
    KeyId older = kNotHeld;
  };

  void Unlink(KeyId key);

  // A ring of the keys held. `end_` is newer than the newest, and older than the oldest.
  std::vector<Links> links_;
  const KeyId end_;
  size_t room_;
};

// Of an exact LRU cache that starts empty.
int64_t CountLruMisses(const Trace& trace, size_t capacity_keys);

}  // namespace lapse::lab
