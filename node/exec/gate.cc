#include "node/exec/gate.h"

#include <algorithm>
#include <new>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/exec/admit.h"
#include "node/exec/multi.h"
#include "node/exec/plan.h"
#include "node/exec/read_bounds.h"
#include "node/exec/unknown.h"

namespace lapse {
namespace {

// As in Redis, an EXEC that is refused ends its transaction.
bool DenyArity(const Call& call) {
  if (call.command.name != "exec") {
    call.FailArity();
    return false;
  }
  EndTransaction(call.session);
  return call.Deny(
      "EXECABORT Transaction discarded because of: wrong number of arguments for 'exec' command");
}

// The usual case, of which Admit() would find the same more slowly.
inline bool IsPlainRead(const Call& call) {
  return call.command.access == Command::Access::kRead && !call.command.Has(Command::kMayWrite) &&
         call.core.has_latest_writes() && !call.core.loading() && call.session.bound.after.empty();
}

size_t GrowthOf(size_t bytes) { return bytes; }

// No two gates are made in the same nanosecond, unless a test holds the clock still.
uint64_t SeedFor(const Core& core) {
  return Random(core.id() + absl::ToInt64Nanoseconds(core.uptime())).Next();
}

}  // namespace

Gate::Gate(Core& core, const CommandTable& commands)
    : core_(core),
      commands_(commands),
      sink_(core.log()),
      accessor_(core.store(), core.deadline_clock(), sink_, SeedFor(core)),
      evictor_(accessor_, core.clock()),
      counters_(core.counters().NewSet()),
      timer_(core, counters_) {}

void Gate::BeginBatch(size_t commands) {
  const absl::Duration now = core_.clock().Monotonic();
  core_.admission().CheckLease(now);
  core_.store().use_clock().Advance(now);
  timer_.BeginBatch(now, commands);
  brief_time_ms_ = Transaction::kUnknownTime;
}

void Gate::Run(Session& session, Arguments arguments, Reply& reply, const HashedKey* first_key) {
  if (!timer_.in_batch()) BeginBatch();
  Run(session, commands_.Find(arguments[0]), arguments, reply, first_key);
  if (Evict()) core_.hooks().wake_expiry();
}

void Gate::Run(Session& session, const Command* command, Arguments arguments, Reply& reply,
               const HashedKey* first_key) {
  if (command == nullptr) {
    counters_.AddError("ERR");
    timer_.OnNotRun();
    if (session.queueing) session.multi->Doom();
    // Before login they may hold a password, as those of HELLO do, and clients log errors.
    return reply.Error(UnknownCommand(core_.LocksOut(session) ? arguments.first(1) : arguments));
  }
  Call call{core_, session, *command, arguments, reply, counters_, *this};
  Count(call, session.queueing ? DispatchInMulti(call) : Dispatch(call, first_key));
  if (session.parking && !call.parked) session.parking.reset();
}

inline bool Gate::Dispatch(Call& call, const HashedKey* first_key) {
  const Command& command = call.command;
  if (!FitsArity(command, call.arguments.size())) return DenyArity(call);
  if (core_.LocksOut(call.session) && command.access != Command::Access::kBeforeLogin) {
    return call.Deny(kNoAuth);
  }
  if (Yields(call)) return false;
  if (command.keys == Command::Keys::kFirst && first_key != nullptr) {
    return RunWithOneKey(call, *first_key);
  }
  if (command.keys != Command::Keys::kNone) return RunWithKeys(call);
  if (!Admit(call)) return false;
  command.run(call);
  return true;
}

bool Gate::DispatchInMulti(Call& call) {
  const Command& command = call.command;
  const bool runs_now = command.Has(Command::kNotQueued) && !command.Has(Command::kNoMulti);
  // As in Redis, pairs that do not add up are found only when the command runs.
  const bool fits = command.Takes(call.arguments.size());
  if (runs_now && fits) return Dispatch(call);
  const bool queued = fits ? Queue(call) : DenyArity(call);
  if (!queued && !call.parked && call.session.queueing) call.session.multi->Doom();
  return false;
}

bool Gate::MakeRoom(size_t bytes) {
  Store& store = core_.store();
  if (!SystemLetsDataGrow(store) || !store.limit().Admits(bytes)) return false;
  if (store.over_limit() && EvictFor(absl::InfiniteDuration()) != Evictor::Room::kEnough) {
    return false;
  }
  if (trimmer_.BeforeGrowth(bytes)) brief_time_ms_ = Transaction::kUnknownTime;
  return true;
}

Evictor::Room Gate::EvictFor(absl::Duration budget) {
  brief_time_ms_ = Transaction::kUnknownTime;
  if (core_.long_script().running()) return Evictor::Room::kNone;
  return evictor_.MakeRoom(budget);
}

bool Gate::Evict() {
  if (core_.long_script().running()) return false;
  if (core_.pacing().EvictionWaits()) return true;
  if (core_.store().over_limit()) brief_time_ms_ = Transaction::kUnknownTime;
  return evictor_.RunSlice(kEvictionSlice) == Evictor::Room::kNotYet;
}

template <typename Growth, typename Lock, typename Work>
[[gnu::always_inline]] inline bool Gate::Transact(Call& call, Growth growth, Lock lock, Work work) {
  const Command& command = call.command;
  const bool may_write = command.Has(Command::kMayWrite);
  call.writing = command.writes();
  if ((call.writing || may_write) && !core_.store().takes_writes() && !core_.is_replica()) {
    core_.admission().Refresh();
    brief_time_ms_ = Transaction::kUnknownTime;
  }
  size_t growth_bytes = 0;
  if (command.access == Command::Access::kGrow || may_write) {
    growth_bytes = GrowthOf(growth);
    call.has_room = MakeRoom(growth_bytes);
    // A script that kept it from making room may end before it has its stripes.
    if (!call.has_room && Yields(call)) return false;
  }
  const uint64_t groups_before = sink_.groups();
  bool hides_unreplicated = false;
  {
    Transaction transaction = lock();
    call.transaction = &transaction;
    if (Yields(call) || !(IsPlainRead(call) || Admit(call))) return false;
    if ((call.writing || may_write) && !core_.log().throttle().ample() &&
        !AdmitToLog(call, GrowthOf(growth))) {
      return false;
    }
    try {
      if (!call.PrepareToAllocate(growth_bytes * ClientMemory::kCopiesOfAWrite) || !work()) {
        return false;
      }
      if (transaction.allows_undo()) transaction.EndGroup();
    } catch (const std::bad_alloc&) {
      if (!transaction.HasOnlyExpired(sink_.pending_records())) transaction.Undo();
      throw;  // Only the front end can tell what has become of the reply.
    }
    const Lineage& lineage = core_.journal().lineage();
    hides_unreplicated = core_.in_sync().synchronous() && core_.has_latest_writes();
    if ((call.writing || hides_unreplicated) && lineage_version_ != lineage.version()) {
      lineage_version_ = lineage.version();
      epoch_ = Token::Of(lineage.PositionAt(UINT64_MAX));
    }
  }
  Session& session = call.session;
  const Log& log = core_.log();
  // A read may have expired a key, but its reply does not depend on that being kept.
  const bool wrote = call.writing && sink_.groups() != groups_before;
  if (wrote) {
    session.barrier.written_sequence = sink_.last_sequence();
  } else if (log.commits_on_sync()) {
    session.barrier.seen_sequence = log.last_sequence();
  }
  if (!call.writing && !hides_unreplicated) return true;
  if (hides_unreplicated && !wrote) session.barrier.replicated_sequence = log.last_sequence();
  if (session.barrier.epoch_number == 0) session.barrier.epoch_number = epoch_.epoch_number;
  if (!call.writing) return true;
  // A write that changed nothing still vouches for what it found.
  session.last_write = epoch_;
  session.last_write.sequence = wrote ? sink_.last_sequence() : log.last_sequence();
  return true;
}

bool Gate::RunWithKeys(Call& call) {
  const auto lock = [&] {
    if (call.command.locks_keyspace()) return Transaction(accessor_, kAllStripes);
    const std::span<const KeySpec> specs = KeySpecsOf(call.command);
    if (specs.size() == 1) return Transaction(accessor_, specs[0].In(call.arguments));
    std::vector<std::string_view> keys;
    AppendKeys(call.command, call.arguments, keys);
    return Transaction(accessor_, KeyList{keys});
  };
  return Transact(call, call.arguments, lock, [&] {
    call.command.run(call);
    return true;
  });
}

[[gnu::always_inline]] inline bool Gate::RunWithOneKey(Call& call, const HashedKey& key) {
  // SET's options may be repeated without end.
  constexpr size_t kMostBriefArguments = 8;
  const auto lock = [&] { return Transaction(accessor_, key, brief_time_ms_); };
  const bool ran = Transact(call, call.arguments, lock, [&] {
    call.command.run(call);
    brief_ = call.command.Has(Command::kBrief) && call.transaction->brief() &&
             call.arguments.size() <= kMostBriefArguments;
    brief_time_ms_ = call.transaction->known_time_ms();
    return true;
  });
  if (sink_.TakeWaited()) brief_ = false;
  return ran;
}

bool Gate::RunAsOne(Session& session, const Plan& plan, Reply& refusal, Body body) {
  const Command all{.name = "exec",
                    .access = plan.access,
                    .keys = Command::Keys::kAll,
                    .flags = plan.may_write ? uint16_t{Command::kMayWrite} : uint16_t{0}};
  Call call{core_, session, all, {}, refusal, counters_, *this};
  const auto lock = [&] { return Transaction(accessor_, KeyList{plan.keys}, plan.stripes); };
  const bool ran = !Yields(call) && Transact(call, plan.growth_bytes, lock, [&] {
    if (all.writes() && plan.reads_keys && !MeetsReadBound(call)) return false;
    if ((all.writes() || plan.may_write) && call.WaitForPins(plan.keys)) return false;
    return atomic_run_.Run(call, [&] { body(call); });
  });
  if (!call.parked) session.parking.reset();
  return ran;
}

bool Gate::RunAtomicBatch(Session& session, const Plan& plan, Reply& refusal, Body body) {
  const Command& exec = *commands_.Find("exec");
  if (!timer_.in_batch()) BeginBatch();
  const bool ran = RunAsOne(session, plan, refusal, body);
  Call call{core_, session, exec, {&exec.name, 1}, refusal, counters_, *this};
  call.failed = !ran && !session.parking;
  Count(call, ran);
  if (Evict()) core_.hooks().wake_expiry();
  return ran;
}

bool Gate::Queue(Call& call) {
  const Command& command = call.command;
  if (command.Has(Command::kNoMulti)) {
    return call.Deny(
        absl::StrCat("ERR Command '", ToAbsl(command.name), "' not allowed inside a transaction"));
  }
  call.has_room = command.access != Command::Access::kGrow || MakeRoom(GrowthOf(call.arguments));
  if (Yields(call) || !Admit(call) || !call.session.multi->Queue(call)) return false;
  call.reply.Status("QUEUED");
  return true;
}

void Gate::RunInside(const Call& outer, Session& session, const Command* command,
                     Arguments arguments, Reply& reply) {
  if (command == nullptr) {
    counters_.AddError("ERR");
    return reply.Error(UnknownCommand(arguments));
  }
  Call call{core_, session, *command, arguments, reply, counters_, *this};
  call.transaction = outer.transaction;
  call.inside = true;
  call.has_room = outer.has_room;
  const bool admitted = AdmitInside(outer, call);
  try {
    if (admitted) command->run(call);
    if (admitted) atomic_run_.OnCommand(*command);
  } catch (const std::bad_alloc&) {
    atomic_run_.Abort(kAllocationFailed);
  }
  // A script within an EXEC passes on that it has written.
  outer.writing = outer.writing || call.writing || (admitted && command->writes());
  CountUntimed(call, admitted);
}

void Gate::RunOthers(absl::FunctionRef<void()> serve) {
  CommandTimer timer = std::exchange(timer_, CommandTimer(core_, counters_));
  AdoptableBuffer adoptable = std::exchange(accessor_.adoptable(), {});
  serve();
  timer_ = timer;
  accessor_.adoptable() = std::move(adoptable);
}

void Gate::RunLast(Session& session, const Command& command, Arguments arguments, Reply& reply) {
  Call call{core_, session, command, arguments, reply, counters_, *this};
  const bool admitted = Admit(call);
  if (admitted) command.run(call);
  if (!call.parked) session.parking.reset();
  CountUntimed(call, admitted);
}

inline void Gate::Count(const Call& call, bool ran) {
  const bool brief = std::exchange(brief_, false);
  if (!brief) brief_time_ms_ = Transaction::kUnknownTime;
  CountUntimed(call, ran);
  ran && !call.parked ? timer_.OnRan(call, brief) : timer_.OnNotRun();
}

}  // namespace lapse
