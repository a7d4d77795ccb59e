#pragma once

#include <cstddef>

#include "storage/eviction/defragmenter.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

// One thread's share of keeping resident memory near the store's limit. Background threads give
// memory back too, but writers can outrun them. So near the limit, writers do that work.
//
// Not thread-safe. The thread must hold no stripe.
class Trimmer {
 public:
  // It works in step with what `writer` adds.
  explicit Trimmer(Accessor& writer) : writer_(writer), store_(writer.store()) {}

  // Call it before a write that adds about `bytes`. Returns whether it may have taken a while.
  bool BeforeGrowth(size_t bytes) {
    asked_bytes_ += bytes;
    if (asked_bytes_ + writer_.grown_bytes() - grown_bytes_ < bytes_between_checks_) [[likely]] {
      return false;
    }
    Trim(bytes);
    return true;
  }
  // The same, without waiting until it is due.
  void Trim(size_t bytes);

  // By how much the resident memory that is not data exceeded what the capacity allows for, at the
  // last Trim().
  size_t excess_bytes() const { return excess_bytes_; }

 private:
  static constexpr size_t kLeastBytesBetweenChecks = size_t{256} << 10;

  Accessor& writer_;
  Store& store_;
  Defragmenter defragmenter_{writer_};
  size_t asked_bytes_ = 0;  // Since the last Trim().
  size_t grown_bytes_ = 0;  // The writer's, at the last Trim().
  size_t bytes_between_checks_ = kLeastBytesBetweenChecks;
  size_t least_resident_bytes_ = 0;  // Since it last gave pages back.
  size_t excess_bytes_ = 0;
};

}  // namespace lapse
