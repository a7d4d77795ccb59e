#pragma once

#include "node/commands/command.h"
#include "node/counters.h"
#include "node/node.h"
#include "replication/log.h"
#include "storage/transaction.h"

namespace lapse {

// One thread's way into a node. Every command of every protocol passes through
// it: it checks arity, role and state, and takes the command's locks.
class Gate {
 public:
  explicit Gate(Node& node);

  // Requires: `arguments` is not empty. Flush the log before the reply is sent.
  void Run(Session& session, Arguments arguments, Reply& reply) {
    Run(session, FindCommand(arguments[0]), arguments, reply);
  }
  // For a caller that has looked the command up. Null means that it is unknown.
  void Run(Session& session, const Command* command, Arguments arguments, Reply& reply);

  Node& node() { return node_; }
  Accessor& accessor() { return accessor_; }
  Counters::Set& counters() { return counters_; }

 private:
  void RunLocked(Call& call);
  void Admit(Call& call);

  Node& node_;
  LogSink sink_;
  Accessor accessor_;
  Counters::Set& counters_;
};

}  // namespace lapse
