#pragma once

#include "node/commands/command.h"
#include "node/counters.h"
#include "node/metrics/command_timer.h"
#include "node/node.h"
#include "replication/log.h"
#include "storage/eviction/evictor.h"
#include "storage/transaction.h"

namespace lapse {

// One thread's way into a node. Every command of every protocol passes through
// it: it checks arity, login, role and state, makes room, and takes the command's locks.
class Gate {
 public:
  explicit Gate(Node& node);

  // Requires: `arguments` is not empty. If it leaves the session parked, call it again
  // later. Otherwise flush the log, and send the reply once Node::MayTell() allows.
  void Run(Session& session, Arguments arguments, Reply& reply);

  // For a caller that runs commands in batches, looks them up itself, and calls
  // Evict() in between. A null `command` is an unknown one.
  void BeginBatch(size_t commands = 1);
  // Call it if fewer commands were run than that.
  void EndBatch() { timer_.EndBatch(); }
  void Run(Session& session, const Command* command, Arguments arguments, Reply& reply);
  // Evicts for a moment. While it returns false, running a kGrow command would take longer.
  bool TryMakeRoom() { return evictor_.MakeRoom(kEvictionSlice) != Evictor::Room::kNotYet; }
  // Evicts for a moment, and says whether there is more to do.
  bool Evict() { return evictor_.RunSlice(kEvictionSlice) == Evictor::Room::kNotYet; }

  Node& node() { return node_; }
  Accessor& accessor() { return accessor_; }
  Counters::Set& counters() { return counters_; }

 private:
  static constexpr absl::Duration kEvictionSlice = absl::Microseconds(200);

  bool MakeRoom(Arguments arguments);
  // These two say whether the command's handler ran.
  bool Dispatch(Call& call);
  bool RunWithKeys(Call& call);
  // False if it has failed or parked the call.
  bool Admit(const Call& call, bool has_room);
  bool AdmitWrite(const Call& call, bool has_room);
  void Count(const Call& call, bool ran);

  Node& node_;
  LogSink sink_;
  Accessor accessor_;
  Evictor evictor_;
  Counters::Set& counters_;
  CommandTimer timer_;
  // The epoch in which this node writes, as of that version of its lineage.
  Token epoch_;
  uint64_t lineage_version_ = 0;
};

}  // namespace lapse
