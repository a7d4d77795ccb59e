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

  // Append to it, and then call Spill().
  ByteBuffer& back() { return back_; }
  absl::Status Spill();

  uint64_t size() const { return file_end_ - file_begin_ + back_.size(); }
  // Moves up to `most` bytes from the front into `out`.
  absl::Status Take(size_t most, std::string& out);

 private:
  Disk& disk_;
  std::unique_ptr<File> file_;
  uint64_t file_begin_ = 0;
  uint64_t file_end_ = 0;
  ByteBuffer back_;
};

}  // namespace lapse
