#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "storage/keyspace/transaction.h"

namespace lapse {

class Call;

// The command's name comes first.
using Arguments = std::span<const std::string_view>;

struct Command {
  enum class Access : uint8_t {
    kBeforeLogin,  // As kAlways, and needs no password.
    kAlways,       // Answers while the node is loading too.
    kRead,
    kWrite,
    kGrow,  // A write that may need memory, and so is refused when none can be freed.
  };
  // Which arguments are keys, and so which stripes are locked.
  enum class Keys : uint8_t {
    kNone,
    kFirst,
    kSecond,
    kFirstTwo,
    kAll,
    kAllButFirst,
    kPairs,
    kCounted,  // A number, and then that many.
    kFirstAndCounted,
    kKeyspace,
  };
  enum Flag : uint8_t {
    kNoScript = 1 << 0,
    kNoMulti = 1 << 1,
    kNotQueued = 1 << 2,        // Inside MULTI it runs at once.
    kWhileSubscribed = 1 << 3,  // A subscribed RESP2 connection may send it.
    // It is admitted as a read, and on a primary it may run writes inside itself.
    kMayWrite = 1 << 4,
    // It has no keys, and waits or takes a lock that comes before the stripes, such as that of the
    // options. So EXEC runs it once they are released, and a script cannot.
    kRunsLast = 1 << 5,
    // On a small value it takes about a microsecond at most, given a few arguments. A run of
    // such commands in one batch shares one reading of the clock, which costs a fifth of a GET.
    kBrief = 1 << 6,
  };

  std::string_view name;  // In lower case.
  // Counts the name. A negative one means at least that many.
  int arity;
  Access access;
  Keys keys;
  void (*run)(Call&);
  const char* syntax;
  const char* summary;
  uint8_t flags = 0;
  // Its place among all commands. CommandFamilies() sets it, and a row leaves it out.
  uint16_t number = 0;

  bool writes() const { return access >= Access::kWrite; }
  bool Has(int any_of_flags) const { return (flags & any_of_flags) != 0; }
  // Whether `arity` allows so many arguments.
  bool Takes(size_t count) const {
    return arity < 0 ? count >= static_cast<size_t>(-arity) : count == static_cast<size_t>(arity);
  }
};

inline bool FitsArity(const Command& command, size_t count) {
  return command.Takes(count) && (command.keys != Command::Keys::kPairs || count % 2 != 0);
}
// Those of a command that has fixed keys. The number of counted ones is among the names.
// Requires: the command takes so many arguments.
KeyList KeysOf(const Command& command, Arguments arguments);
// About the least memory that storing the arguments would take.
size_t GrowthOf(Arguments arguments);

struct CommandFamily {
  const char* title;
  std::span<const Command> commands;
};
std::span<const CommandFamily> CommandFamilies();
// By Command::number.
std::span<const Command> AllCommands();

// Ignores case. Null if there is no such command.
const Command* FindCommand(std::string_view name);

// Each is in the file of its name.
std::span<const Command> StringCommands();
std::span<const Command> NumberCommands();
std::span<const Command> BitCommands();
std::span<const Command> DeadlineCommands();
std::span<const Command> KeyCommands();
std::span<const Command> ValueCommands();
std::span<const Command> HashCommands();
std::span<const Command> ListCommands();
std::span<const Command> SetCommands();
std::span<const Command> SortedSetCommands();
std::span<const Command> RangeCommands();
std::span<const Command> AlgebraCommands();
std::span<const Command> TransactionCommands();
std::span<const Command> ScriptCommands();
std::span<const Command> PubSubCommands();
std::span<const Command> ConnectionCommands();
std::span<const Command> ClientCommands();
std::span<const Command> DescribeCommands();
std::span<const Command> ReplicationCommands();
std::span<const Command> SentinelCommands();
std::span<const Command> SaveCommands();
std::span<const Command> ServerCommands();
std::span<const Command> SlowlogCommands();

}  // namespace lapse
