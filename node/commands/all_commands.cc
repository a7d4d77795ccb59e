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

// An open-addressed table that ignores case. Most names fit one word, and so take one comparison.
class CommandIndex {
 public:
  CommandIndex() {
    for (const Command& command : AllCommands()) {
      slots_[SlotOf(command.name)] = {WordOf(command.name), &command};
    }
  }

  const Command* Find(std::string_view name) const { return slots_[SlotOf(name)].command; }

 private:
  static constexpr size_t kWordLetters = 7;
  static constexpr int kSlotBits = std::bit_width(kMaxCommands);

  struct Place {
    uint64_t word = 0;
    const Command* command = nullptr;
  };

  // The length, and the first letters in lower case.
  static uint64_t WordOf(std::string_view name) {
    uint64_t word = std::min(name.size(), kWordLetters + 1);
    for (const char letter : name.substr(0, kWordLetters)) {
      word = word << 8 | static_cast<unsigned char>(absl::ascii_tolower(letter));
    }
    return word;
  }

  [[gnu::always_inline]] size_t SlotOf(std::string_view name) const {
    const uint64_t word = WordOf(name);
    size_t slot = word * 0x9e3779b97f4a7c15 >> (64 - kSlotBits);
    for (; slots_[slot].command != nullptr; slot = (slot + 1) % slots_.size()) {
      if (slots_[slot].word != word) continue;
      if (name.size() <= kWordLetters || EqualsIgnoreCase(name, slots_[slot].command->name)) break;
    }
    return slot;
  }

  std::array<Place, 1 << kSlotBits> slots_{};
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

std::span<const Command> AllCommands() {
  const std::span<const CommandFamily> families = CommandFamilies();
  return {families.front().commands.data(), std::to_address(families.back().commands.end())};
}

const Command* FindCommand(std::string_view name) {
  static const CommandIndex index;
  return index.Find(name);
}

}  // namespace lapse
