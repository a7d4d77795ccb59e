#include "node/exec/command.h"

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>
#include <vector>

#include "common/check.h"
#include "common/text.h"
#include "node/core/counters.h"

namespace lapse {
namespace {

// The number itself is among the names, and a bad one is left for the command to refuse.
KeyList CountedKeys(Arguments arguments, size_t count_index) {
  const auto count = static_cast<uint64_t>(ParseInteger(arguments[count_index]).value_or(0));
  return {arguments.subspan(1, count_index + std::min(count, arguments.size() - 1 - count_index))};
}

}  // namespace

KeyList KeysOf(const Command& command, Arguments arguments) {
  using enum Command::Keys;
  switch (command.keys) {
    case kFirst:
      return {arguments.subspan(1, 1)};
    case kSecond:
      return {arguments.subspan(2, arguments.size() > 2 ? 1 : 0)};
    case kFirstTwo:
      return {arguments.subspan(1, 2)};
    case kAllButFirst:
      return {arguments.subspan(2)};
    case kPairs:
      return {arguments.subspan(1), 2};
    case kCounted:
      return CountedKeys(arguments, 1);
    case kFirstAndCounted:
      return CountedKeys(arguments, 2);
    case kNone:
    case kAll:
    case kKeyspace:
      break;
  }
  return {arguments.subspan(1)};
}

size_t GrowthOf(Arguments arguments) {
  size_t bytes = 0;
  for (const std::string_view argument : arguments) bytes += sizeof(Entry) + argument.size();
  return bytes;
}

}  // namespace lapse
