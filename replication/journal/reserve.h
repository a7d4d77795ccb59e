#pragma once

#include <atomic>
#include <cstdint>

#include "replication/format/disk.h"

namespace lapse {

// A file that holds nothing but room, to be given up when the disk is full. One thread at a
// time changes it, and any may ask bytes().
class Reserve {
 public:
  static constexpr const char* kFileName = "reserve.lapse";
  // Enough for a manifest and the snapshot of no keys. The log never gets this part.
  static constexpr uint64_t kLeastBytes = uint64_t{128} << 10;

  explicit Reserve(Disk& disk) : disk_(disk) {}

  // Takes over the file of an earlier run.
  void Find();
  uint64_t bytes() const { return bytes_; }
  // If the disk refuses, it stays as it is.
  void Resize(uint64_t bytes);

 private:
  Disk& disk_;
  std::atomic<uint64_t> bytes_ = 0;
};

}  // namespace lapse
