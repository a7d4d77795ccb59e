#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "node/exec/command.h"

namespace lapse {

// What several commands need in order to run as one. It borrows their keys.
struct Plan {
  std::vector<std::string_view> keys;
  // Besides those of the keys.
  StripeSet stripes;
  // The most that any of them asks for.
  Command::Access access = Command::Access::kAlways;
  bool may_write = false;
  bool reads_keys = false;
  size_t growth_bytes = 0;

  // Requires: the arguments are as many as the command's arity asks for.
  void Add(const Command& command, Arguments arguments) {
    access = std::max(access, command.access);
    may_write = may_write || command.Has(Command::kMayWrite);
    if (command.access == Command::Access::kGrow) growth_bytes += GrowthOf(arguments);
    if (command.keys == Command::Keys::kNone) return;
    reads_keys = reads_keys || !command.writes();
    if (command.locks_keyspace()) {
      stripes = kAllStripes;
    } else {
      AppendKeys(command, arguments, keys);
    }
  }
};

}  // namespace lapse
