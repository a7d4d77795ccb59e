#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "common/byte_buffer.h"
#include "replication/format/disk.h"

namespace lapse {

// Bytes that wait their turn: a few in memory, and any more in an unnamed file.
class Spool {
 public:
  explicit Spool(Disk& disk) : disk_(disk) {}

  // Append to it. While must_spill(), append no more.
  ByteBuffer& back() { return back_; }
  bool must_spill() const { return back_.size() > kMemoryBytes; }
  // After a failure the bytes stay in memory.
  absl::Status Spill();

  uint64_t size() const { return file_end_ - file_begin_ + back_.size(); }
  // Moves up to `most` bytes from the front into `out`.
  absl::Status Take(size_t most, std::string& out);

 private:
  static constexpr size_t kMemoryBytes = size_t{1} << 20;

  Disk& disk_;
  std::unique_ptr<File> file_;
  uint64_t file_begin_ = 0;
  uint64_t file_end_ = 0;
  ByteBuffer back_;
};

}  // namespace lapse
