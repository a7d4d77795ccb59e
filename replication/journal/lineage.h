#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "common/mutex.h"
#include "lapse/v1/common.pb.h"
#include "lapse/v1/log.pb.h"

namespace lapse {

// Where a node's data comes from: the epochs behind it, and the nodes above it. Thread-safe.
class Lineage {
 public:
  // Rises when either changes, which ends the streams that began under the old one.
  uint64_t version() const { return version_.load(); }

  v1::History history() const;
  void SetHistory(const v1::History& history);

  // Ids of running nodes, from the primary down to the one that this node follows.
  std::vector<uint64_t> chain() const;
  void SetChain(std::vector<uint64_t> chain);

  // Names `sequence` by the newest epoch that had begun. All zero if there is none.
  v1::Position PositionAt(uint64_t sequence) const;
  // Names it by the epoch that wrote it, which more histories share.
  v1::Position AuthorOf(uint64_t sequence) const;

  enum class Fit : uint8_t {
    kOn,  // A log that ends there is a prefix of this one, once this one is long enough.
    kPastItsEpoch,
    kUnknownEpoch,
  };
  Fit FitOf(const v1::Position& position) const;

 private:
  mutable Mutex mutex_;
  std::atomic<uint64_t> version_ = 1;
  v1::History history_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint64_t> chain_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
