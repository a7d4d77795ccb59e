#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "storage/keyspace/transaction.h"

namespace lapse {

// The members of large collections share the allocator's pages. As keys go, those pages keep holes
// that only members of the same size can fill. A pass over all keys allocates each part anew, which
// fills the holes of some pages and frees the rest. This is one thread's share of such passes.
//
// Not thread-safe. The thread must hold no stripe.
class Defragmenter {
 public:
  explicit Defragmenter(Accessor& accessor)
      : accessor_(accessor), store_(accessor.store()), pass_(store_.defragmenting_pass()) {}

  // Begins a pass, if the holes have grown since the last.
  void BeginIfWorthwhile();
  bool running() const { return pass_.running.load(std::memory_order_relaxed) || !keys_.empty(); }
  // Does as much as it takes to keep ahead of writes that have added `written_bytes`.
  void Run(size_t written_bytes);

 private:
  // Each returns about how many bytes it has gone through.
  size_t TakeKeys();
  size_t MoveSome();

  Accessor& accessor_;
  Store& store_;
  DefragmentingPass& pass_;
  std::vector<std::pair<uint32_t, std::string>> keys_;  // With their databases.
  uint64_t cursor_ = 0;                                 // In the value of the last.
};

}  // namespace lapse
