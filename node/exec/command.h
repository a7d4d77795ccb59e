#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "storage/keyspace/transaction.h"

namespace lapse {

class Call;

// The command's name comes first.
using Arguments = std::span<const std::string_view>;

// A run of arguments that are keys.
struct KeySpec {
  static constexpr int kToEnd = -1;
  // The argument before `first` says how many.
  static constexpr int kCounted = -2;
  static constexpr int kAllButLast = -3;
  // The first half of what follows STREAMS, which is looked for from `first` on.
  static constexpr int kAfterStreams = -4;

  uint8_t first;
  int count;
  uint8_t step = 1;
  // Even if the command writes.
  bool only_read = false;

  // Empty if their number is bad, which is left for the command to refuse.
  // Requires: the command takes so many arguments.
  KeyList In(Arguments arguments) const;
};

struct Subcommand {
  const char* name;
  // They count the command and the subcommand.
  size_t least_arguments;
  size_t most_arguments;
  void (*run)(const Call&);
  const char* help;
  // Categories of Command::Flag, or kWhileBusy, that it has besides its command's.
  uint16_t flags = 0;
};

// A row of the table of commands.
struct Command {
  enum class Access : uint8_t {
    kBeforeLogin,  // As kAlways, and needs no password.
    kAlways,       // Answers while the node is loading too.
    kRead,
    kWrite,
    kGrow,  // A write that may need memory, and so is refused when none can be freed.
  };
  // Which arguments are keys. A write writes them all, except those that are called sources.
  enum class Keys : uint8_t {
    kNone,
    kKeyspace,       // It names none, and reaches all.
    kDeclared,       // A script, a number, and then that many. The script may reach any others too.
    kCounted,        // A number, and then that many.
    kSecondCounted,  // A timeout, a number, and then that many.
    kStreams,
    kSecond,
    kSecondAndSources,
    // In the rest, the first argument is a key.
    kFirst,
    kFirstTwo,
    kAll,
    kAllButLast,
    kPairs,
    kSourceAndSecond,
    kFirstAndSource,
    kFirstAndSources,
    kFirstAndCounted,  // The counted ones are sources.
  };
  enum Flag : uint16_t {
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
    // The commands that it runs inside itself are a script's.
    kRunsScript = 1 << 7,
    // Redis's category @fast. All other commands are @slow.
    kFast = 1 << 8,
    // Redis's category @dangerous.
    kDangerous = 1 << 9,
    // Redis's category @admin, which is dangerous too.
    kAdmin = 1 << 10,
    // It runs while a long script is paused, perhaps on that script's thread. So it must not look
    // at keys, or take a lock whose holder may be waiting for the stripes.
    kWhileBusy = 1 << 11,
    // Redis's category @blocking.
    kBlocking = 1 << 12,
  };
  // Redis's name for what it is about, which gives it one more category.
  enum class Group : uint8_t {
    kOfFamily,
    kString,
    kBitmap,
    kGeneric,
    kHash,
    kList,
    kSet,
    kSortedSet,
    kStream,
    kHyperLogLog,
    kTransactions,
    kScripting,
    kPubSub,
    kConnection,
    kServer,
  };

  std::string_view name;  // In lower case.
  // Counts the name. A negative one means at least that many.
  int arity;
  Access access;
  Keys keys;
  void (*run)(Call&);
  const char* syntax;
  const char* summary;
  uint16_t flags = 0;
  Group group = Group::kOfFamily;
  // `run` passes the call on to one of them by RunSubcommand().
  std::span<const Subcommand> subcommands;
  // The title of its family. A row leaves it out.
  const char* family = nullptr;
  // Its place among all commands. A row leaves it out.
  uint16_t number = 0;

  bool writes() const { return access >= Access::kWrite; }
  bool begins_with_key() const { return keys >= Keys::kFirst; }
  // Otherwise it locks the stripes of its keys.
  bool locks_keyspace() const { return keys == Keys::kKeyspace || keys == Keys::kDeclared; }
  bool MayWrite(const KeySpec& spec) const {
    return !spec.only_read && (writes() || Has(kMayWrite));
  }
  bool Has(int any_of_flags) const { return (flags & any_of_flags) != 0; }
  // Whether `arity` allows so many arguments.
  bool Takes(size_t count) const {
    return arity < 0 ? count >= static_cast<size_t>(-arity) : count == static_cast<size_t>(arity);
  }
};

inline bool FitsArity(const Command& command, size_t count) {
  return command.Takes(count) && (command.keys != Command::Keys::kPairs || count % 2 != 0);
}
// In the order of the arguments.
std::span<const KeySpec> KeySpecsOf(const Command& command);
// Requires: the command takes so many arguments.
void AppendKeys(const Command& command, Arguments arguments, std::vector<std::string_view>& keys);
// About the least memory that storing the arguments would take.
size_t GrowthOf(Arguments arguments);

}  // namespace lapse
