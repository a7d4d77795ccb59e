#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "common/check.h"
#include "tests/fuzz/fuzzed_node.h"

// The first byte sets the size of each read, and the rest is what a client sends.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  if (size == 0) return 0;
  lapse::MemoryDisk disk;
  std::optional<lapse::FuzzedNode> node(disk);
  lapse::Require(node->Start());
  const std::string replies = node->Converse({reinterpret_cast<const char*>(bytes + 1), size - 1},
                                             bytes[0] == 0 ? SIZE_MAX : bytes[0]);
  LAPSE_CHECK(replies.empty() || replies.ends_with("\r\n"));
  // Whatever the commands logged must replay.
  const size_t keys = node->keys();
  lapse::Require(node.emplace(disk).Start());
  LAPSE_CHECK(node->keys() == keys);
  return 0;
}
