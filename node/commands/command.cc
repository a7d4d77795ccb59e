#include "node/commands/command.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <vector>

#include "common/check.h"
#include "common/text.h"
#include "node/commands/connections.h"

namespace lapse {
namespace {

// An open-addressed table that ignores case, so that a lookup copies nothing.
class CommandIndex {
 public:
  CommandIndex() {
    for (const CommandFamily& family : CommandFamilies()) {
      for (const Command& command : family.commands) slots_[SlotOf(command.name)] = &command;
    }
  }

  const Command* Find(std::string_view name) const {
    return name.size() <= kMaxNameBytes ? slots_[SlotOf(name)] : nullptr;
  }

 private:
  static constexpr size_t kMaxNameBytes = 32;

  static char Lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | ' ') : letter;
  }

  static bool Names(const Command& command, std::string_view name) {
    return std::equal(name.begin(), name.end(), command.name.begin(), command.name.end(),
                      [](char given, char known) { return Lower(given) == known; });
  }

  size_t SlotOf(std::string_view name) const {
    size_t slot = 0;
    for (const char letter : name) slot = slot * 31 + (letter | ' ');
    for (;; ++slot) {
      const Command* command = slots_[slot % slots_.size()];
      if (command == nullptr || Names(*command, name)) return slot % slots_.size();
    }
  }

  std::array<const Command*, 2 * kMaxCommands> slots_{};
};

// Copies the families' rows, to give them their numbers.
class NumberedFamilies {
 public:
  NumberedFamilies(std::initializer_list<CommandFamily> families) : families_(families) {
    uint16_t count = 0;
    for (CommandFamily& family : families_) {
      LAPSE_CHECK(count + family.commands.size() <= commands_.size());
      const std::span copies = std::span(commands_).subspan(count, family.commands.size());
      std::ranges::copy(family.commands, copies.begin());
      for (Command& command : copies) command.number = count++;
      family.commands = copies;
    }
  }

  std::span<const CommandFamily> families() const { return families_; }

 private:
  std::vector<CommandFamily> families_;
  std::array<Command, kMaxCommands> commands_{};
};

// The number itself is among the names, and a bad one is left for the command to refuse.
KeyList CountedKeys(Arguments arguments, size_t count_index) {
  const auto count = static_cast<uint64_t>(ParseInteger(arguments[count_index]).value_or(0));
  return {arguments.subspan(1, count_index + std::min(count, arguments.size() - 1 - count_index))};
}

}  // namespace

std::span<const CommandFamily> CommandFamilies() {
  static const NumberedFamilies numbered({
      {"Strings", StringCommands()},
      {"Numbers", NumberCommands()},
      {"Bits", BitCommands()},
      {"Deadlines", DeadlineCommands()},
      {"Keys", KeyCommands()},
      {"Values of any type", ValueCommands()},
      {"Hashes", HashCommands()},
      {"Lists", ListCommands()},
      {"Sets", SetCommands()},
      {"Sorted sets", SortedSetCommands()},
      {"Ranges of sorted sets", RangeCommands()},
      {"Set algebra", AlgebraCommands()},
      {"Transactions", TransactionCommands()},
      {"Scripts", ScriptCommands()},
      {"Publish and subscribe", PubSubCommands()},
      {"Connections", ConnectionCommands()},
      {"Clients", ClientCommands()},
      {"Replication", ReplicationCommands()},
      {"Failover", SentinelCommands()},
      {"Saving", SaveCommands()},
      {"Server", ServerCommands()},
      {"Commands", DescribeCommands()},
      {"Slow commands", SlowlogCommands()},
  });
  return numbered.families();
}

const Command* FindCommand(std::string_view name) {
  static const CommandIndex index;
  return index.Find(name);
}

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
