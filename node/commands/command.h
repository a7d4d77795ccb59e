#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "node/commands/reply.h"
#include "node/counters.h"
#include "storage/transaction.h"

namespace lapse {

class Node;
class Call;

// The command's name comes first.
using Arguments = std::span<const std::string_view>;

// What a connection remembers between commands.
struct Session {
  uint32_t database = 0;
  bool closing = false;
  // It has asked for a shutdown, and gets no further answer.
  bool awaiting_exit = false;
  // Its replies wait until the log is flushed up to here.
  uint64_t written_sequence = 0;
  // The most bytes of values that its protocol can put in the next reply.
  size_t reply_room = SIZE_MAX;
};

struct Command {
  enum class Access : uint8_t {
    kAlways,  // Answers while the node is loading too.
    kRead,
    kWrite,
  };
  // Which arguments are keys, and so which stripes are locked.
  enum class Keys : uint8_t { kNone, kFirst, kAll, kPairs, kKeyspace };

  std::string_view name;  // In lower case.
  // Counts the name. A negative one means at least that many.
  int arity;
  Access access;
  Keys keys;
  void (*run)(Call&);
  const char* syntax;
  const char* summary;

  bool writes() const { return access == Access::kWrite; }
};

struct CommandFamily {
  const char* title;
  std::span<const Command> commands;
};
std::span<const CommandFamily> CommandFamilies();

// Ignores case. Null if there is no such command.
const Command* FindCommand(std::string_view name);

// Each is in the file of its name.
std::span<const Command> StringCommands();
std::span<const Command> NumberCommands();
std::span<const Command> DeadlineCommands();
std::span<const Command> KeyCommands();
std::span<const Command> ServerCommands();

inline constexpr std::string_view kSyntaxError = "ERR syntax error";
inline constexpr std::string_view kNotAnInteger = "ERR value is not an integer or out of range";
inline constexpr std::string_view kNoSuchDatabase = "ERR DB index is out of range";

// One run of a command that has passed the gate.
class Call {
 public:
  Node& node;
  Session& session;
  const Command& command;
  const Arguments arguments;
  Reply& reply;
  Counters::Set& counters;
  // Holds the stripes of the command's keys. Null under Keys::kNone.
  Transaction* transaction = nullptr;

  Item Read(size_t index = 1) const { return Find(index, Lookup::kRead); }
  Item FindToWrite(size_t index = 1) const { return Find(index, Lookup::kWrite); }
  Item Find(size_t index, Lookup lookup) const {
    return transaction->Find(session.database, arguments[index], lookup);
  }

  // Whether an argument is `word`, in any case.
  bool Is(size_t index, std::string_view word) const;

  void Fail(std::string_view error) const;
  void FailArity() const;

  // These fail the call when they return nothing or false.
  std::optional<int64_t> IntegerAt(size_t index) const;
  bool CheckReplySize(size_t bytes) const {
    return bytes <= session.reply_room || FailReplySize(bytes);
  }
  // Replies with the item's value, or nil.
  bool ReplyValue(const Item& item) const;

 private:
  bool FailReplySize(size_t bytes) const;
};

}  // namespace lapse
