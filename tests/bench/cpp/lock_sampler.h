#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "node/assembly/node.h"

namespace lapse {

struct LockUse {
  std::string name;
  size_t most_copies;  // In a node with many threads.
  double share_held;   // Of the time, summed over its copies.
};

// Runs `work`, interrupting it often to try each lock that a GET or a SET may take. So the locks
// need no code to time them, which would cost as much as a short hold. One thread at a time.
std::vector<LockUse> SampleLocks(Node& node, absl::FunctionRef<void()> work);

}  // namespace lapse
