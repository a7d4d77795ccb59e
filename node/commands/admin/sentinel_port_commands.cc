#include <vector>

#include "node/assembly/node.h"
#include "node/commands/admin/families.h"
#include "node/exec/call.h"

namespace lapse {
namespace {

void SentinelRole(Call& call) {
  call.reply.Array(2);
  call.reply.Bulk("sentinel");
  call.reply.Array(1);
  call.reply.Bulk(NodeOf(call).sentinel().cluster_name());
}

}  // namespace

std::vector<Command> ChooseSentinelPortCommands(const CommandTable& all) {
  std::vector<Command> commands;
  for (const std::string_view name :
       {"sentinel", "ping", "info", "role", "hello", "auth", "client", "command", "subscribe",
        "psubscribe", "unsubscribe", "punsubscribe", "reset", "quit"}) {
    Command& command = commands.emplace_back(*all.Find(name));
    // The state of the data is nothing to a Sentinel.
    if (command.access != Command::Access::kBeforeLogin) command.access = Command::Access::kAlways;
    if (name == "info") command.run = Info;
    if (name == "role") command.run = SentinelRole;
  }
  return commands;
}

}  // namespace lapse
