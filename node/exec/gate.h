#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "node/core/core.h"
#include "node/core/counters.h"
#include "node/exec/atomic_run.h"
#include "node/exec/call.h"
#include "node/exec/command_table.h"
#include "node/exec/command_timer.h"
#include "replication/log/log.h"
#include "storage/eviction/evictor.h"
#include "storage/eviction/trimmer.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

struct Plan;

// One thread's way into a node. Every command of every protocol passes through
// it: it checks arity, login, role and state, makes room, and takes the command's locks.
class Gate {
 public:
  Gate(Core& core, const CommandTable& commands);

  // Requires: `arguments` is not empty. If it leaves the session parked, call it again
  // later. Otherwise flush the log, and send the reply once WriteAdmission::CanSendReply() allows.
  void Run(Session& session, Arguments arguments, Reply& reply,
           const HashedKey* first_key = nullptr);

  // For a caller that runs commands in batches, looks them up itself, and calls
  // Evict() in between. A null `command` is an unknown one. `first_key` is the first argument
  // after the name, if the caller has it from a Lookahead.
  void BeginBatch(size_t commands = 1);
  // Call it if fewer commands were run than that.
  void EndBatch() { timer_.EndBatch(); }
  void Run(Session& session, const Command* command, Arguments arguments, Reply& reply,
           const HashedKey* first_key = nullptr);
  // Evicts for a moment. While it returns false, running a kGrow command would take longer.
  bool TryMakeRoom() {
    return !core_.store().over_limit() || EvictFor(kEvictionSlice) != Evictor::Room::kNotYet;
  }
  // Evicts for a moment, and says whether there is more to do.
  bool Evict();

  // Admits the planned commands together, and has `body` run them by RunInside(). False if
  // it has parked the session instead, or has written an error to `refusal`. Whatever `body` did
  // has then been undone, and its replies are void.
  using Body = absl::FunctionRef<void(const Call& outer)>;
  bool RunAsOne(Session& session, const Plan& plan, Reply& refusal, Body body);
  // The same in the place of Run(), and counted as an EXEC.
  bool RunAtomicBatch(Session& session, const Plan& plan, Reply& refusal, Body body);
  // Runs a command within the transaction of `outer`, with the gate's checks and counts. It never
  // parks, and writes one reply. Requires: the stripes of its keys are held.
  void RunInside(const Call& outer, Session& session, const Command* command, Arguments arguments,
                 Reply& reply);
  // Runs a kRunsLast command for an EXEC that holds no stripe any more. It may park the session.
  void RunLast(Session& session, const Command& command, Arguments arguments, Reply& reply);

  // While a script that it runs is paused: lets `serve` run other sessions' commands through it.
  void RunOthers(absl::FunctionRef<void()> serve);

  const CommandTable& commands() const { return commands_; }
  Core& core() { return core_; }
  AtomicRun& atomic_run() { return atomic_run_; }
  Accessor& accessor() { return accessor_; }
  Counters::Set& counters() { return counters_; }

 private:
  static constexpr absl::Duration kEvictionSlice = absl::Microseconds(200);

  bool MakeRoom(size_t bytes);
  Evictor::Room EvictFor(absl::Duration budget);
  // These five say whether the command's handler ran.
  bool Dispatch(Call& call, const HashedKey* first_key = nullptr);
  bool DispatchInMulti(Call& call);
  bool RunWithKeys(Call& call);
  bool RunWithOneKey(Call& call, const HashedKey& key);
  template <typename Growth, typename Lock, typename Work>
  bool Transact(Call& call, Growth growth, Lock lock, Work work);
  // False if it has failed the call.
  bool Queue(Call& call);
  bool Yields(const Call& call) { return core_.long_script().running() && YieldsToScript(call); }
  void Count(const Call& call, bool ran);
  // For a command whose time is part of another's.
  void CountUntimed(const Call& call, bool ran) {
    const size_t command = call.command.number;
    if (call.failed) counters_.Add(command, ran ? Tally::kFailed : Tally::kRejected);
    if (ran && !call.parked) counters_.Add(command, Tally::kCalls);
  }

  Core& core_;
  const CommandTable& commands_;
  LogSink sink_;
  Accessor accessor_;
  Evictor evictor_;
  Trimmer trimmer_{accessor_};
  Counters::Set& counters_;
  CommandTimer timer_;
  AtomicRun atomic_run_{core_, sink_};
  // Whether the running command has proved brief, and the time that the last brief ones went by.
  bool brief_ = false;
  int64_t brief_time_ms_ = Transaction::kUnknownTime;
  // The epoch in which this node writes, as of that version of its lineage.
  Token epoch_;
  uint64_t lineage_version_ = 0;
};

}  // namespace lapse
