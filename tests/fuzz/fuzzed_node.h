#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "node/assembly/node.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_disk.h"

namespace lapse {

// A primary with no thread or socket, and with limits that keep one input from using much memory.
class FuzzedNode {
 public:
  static constexpr uint64_t kHashSeed = 1;
  static constexpr uint32_t kDatabases = 2;

  explicit FuzzedNode(MemoryDisk& disk);

  absl::Status Start();
  // Sends RESP in reads of at most `piece_bytes`, and returns the replies.
  std::string Converse(std::string_view requests, size_t piece_bytes = SIZE_MAX);
  void Compact();
  size_t keys() { return node_.store().Keys(false); }

 private:
  ManualClock clock_;
  Node node_;
};

// Aborts unless `status` is OK.
void Require(const absl::Status& status);

}  // namespace lapse
