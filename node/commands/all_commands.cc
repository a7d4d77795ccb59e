#include "node/commands/all_commands.h"

#include <initializer_list>
#include <span>
#include <vector>

#include "node/commands/admin/families.h"
#include "node/commands/connection/families.h"
#include "node/commands/data/families.h"
#include "node/commands/streams/families.h"

namespace lapse {
namespace {

struct Family {
  const char* title;
  Command::Group group;
  std::span<const Command> rows;
};

// Fills in what the rows leave out.
std::vector<Command> JoinFamilies(std::initializer_list<Family> families) {
  std::vector<Command> commands;
  for (const Family& family : families) {
    for (Command row : family.rows) {
      if (row.group == Command::Group::kOfFamily) row.group = family.group;
      row.family = family.title;
      row.number = commands.size();
      commands.push_back(row);
    }
  }
  return commands;
}

}  // namespace

const CommandTable& AllCommands() {
  using enum Command::Group;
  static const CommandTable table(JoinFamilies({
      {"Strings", kString, StringCommands()},
      {"Numbers", kString, NumberCommands()},
      {"Bits", kBitmap, BitCommands()},
      {"Deadlines", kGeneric, DeadlineCommands()},
      {"Keys", kGeneric, KeyCommands()},
      {"Values of any type", kGeneric, ValueCommands()},
      {"Hashes", kHash, HashCommands()},
      {"Lists", kList, ListCommands()},
      {"Sets", kSet, SetCommands()},
      {"Sorted sets", kSortedSet, SortedSetCommands()},
      {"Ranges of sorted sets", kSortedSet, RangeCommands()},
      {"Set algebra", kSet, AlgebraCommands()},
      {"Streams", kStream, EntryCommands()},
      {"Reading streams", kStream, ReadCommands()},
      {"Consumer groups", kStream, GroupCommands()},
      {"Pending entries", kStream, PendingCommands()},
      {"About streams", kStream, StreamInfoCommands()},
      {"HyperLogLog", kHyperLogLog, HyperLogLogCommands()},
      {"Transactions", kTransactions, TransactionCommands()},
      {"Scripts", kScripting, ScriptCommands()},
      {"Publish and subscribe", kPubSub, PubSubCommands()},
      {"Connections", kConnection, ConnectionCommands()},
      {"Clients", kConnection, ClientCommands()},
      {"Replication", kServer, ReplicationCommands()},
      {"Failover", kServer, SentinelCommands()},
      {"Saving", kServer, SaveCommands()},
      {"Server", kServer, ServerCommands()},
      {"Commands", kConnection, DescribeCommands()},
      {"Slow commands", kServer, SlowlogCommands()},
  }));
  return table;
}

const CommandTable& SentinelPortCommands() {
  static const CommandTable table(ChooseSentinelPortCommands(AllCommands()));
  return table;
}

}  // namespace lapse
