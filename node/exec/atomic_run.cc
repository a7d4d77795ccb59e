#include "node/exec/atomic_run.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/excess.h"

namespace lapse {
namespace {

// The sum is shared between threads, so a small run leaves it alone.
constexpr size_t kSumStepBytes = size_t{64} << 10;
// What is removed is saved for undoing, and so must not stay in the store's pages too.
constexpr size_t kTidyStepBytes = size_t{1} << 20;
// It may add this much however low maxmemory is.
constexpr size_t kLeastGrowthBytes = size_t{1} << 20;
// Enough to change every key once. One that runs away is stopped long before memory is full.
constexpr size_t kHeldPerDataByte = 3;

constexpr TypedError kBusy{
    v1::ERROR_REASON_BUSY,
    "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."};

bool RunsWhileBusy(const Call& call) {
  const auto is_named = [&](const Subcommand& subcommand) {
    return (subcommand.flags & Command::kWhileBusy) != 0 && call.Is(1, subcommand.name);
  };
  return call.command.Has(Command::kWhileBusy) ||
         (call.arguments.size() > 1 && std::ranges::any_of(call.command.subcommands, is_named));
}

}  // namespace

bool YieldsToScript(const Call& call) {
  const Session& session = call.session;
  // One such as WAIT or SAVE has begun already, and BUSY would say that it had not.
  const bool has_begun = call.command.keys == Command::Keys::kNone && session.parking &&
                         session.parking->reason != WaitReason::kScript;
  if (session.sentinel || has_begun || RunsWhileBusy(call)) return false;
  const bool blocked = session.key_waiter() != nullptr;
  if (call.core.long_script().phase() == LongScript::Phase::kOverdue && !blocked) {
    call.Fail(kBusy);
  } else {
    call.Wait(WaitReason::kScript);
  }
  return true;
}

bool AtomicRun::Run(const Call& call, absl::FunctionRef<void()> body) {
  if (call_ != nullptr) {
    body();
    return !aborted_;
  }
  call_ = &call;
  has_written_ = aborted_ = false;
  const uint32_t database = call.session.database;
  Transaction& transaction = *call.transaction;
  transaction.AllowUndo(FreeBytes() + core_.live_options().transaction_bytes);
  {
    const absl::Cleanup end = [this] { End(); };
    body();
    if (aborted_) {
      transaction.Undo();
      call.session.database = database;
      call.writing = false;
    } else {
      transaction.EndGroup();
      for (std::function<void()>& deliver : deferred_) std::exchange(deliver, nullptr)();
    }
  }
  if (!aborted_) return true;
  if (error_.empty()) {
    call.Wait(WaitReason::kScript);
  } else {
    call.Fail({reason_, error_});
  }
  return false;
}

void AtomicRun::End() {
  call_ = nullptr;
  deferred_ = std::vector<std::function<void()>>();
  deferred_bytes_ = tidied_at_bytes_ = 0;
  if (accounted_bytes_ != 0) Account(0);
  if (!std::exchange(has_paused_, false)) return;
  core_.long_script().set_phase(LongScript::Phase::kNone);
  core_.log().signals().Signal(WaitReason::kScript);
  core_.hooks().wake_expiry();
}

void AtomicRun::Abort(const TypedError& error) {
  if (std::exchange(aborted_, true)) return;
  reason_ = error.reason;
  error_ = error.text;
}

void AtomicRun::AbortScript(std::string_view error) {
  aborted_ = true;
  reason_ = {};
  error_ = error;
}

void AtomicRun::OnCommand(const Command& command) {
  has_written_ = has_written_ || command.writes();
  if (aborted_) return;
  Transaction& transaction = *call_->transaction;
  if (transaction.undo_bytes() > tidied_at_bytes_ + kTidyStepBytes) {
    tidied_at_bytes_ = transaction.undo_bytes();
    transaction.TidyParts();
  }
  CheckMemory();
}

void AtomicRun::OnError(const Call& call, const TypedError& error) {
  const bool lacks_room = error.reason == v1::ERROR_REASON_OUT_OF_MEMORY ||
                          (error.reason == v1::ERROR_REASON_TOO_BIG && call.command.writes());
  // As in Redis, a script may catch the refusal of its first write.
  if (lacks_room && (has_written_ || call_->command.writes())) Abort(error);
}

size_t AtomicRun::FreeBytes() const {
  return Excess(core_.live_options().data_bytes, core_.store().used_bytes());
}

void AtomicRun::CheckMemory() {
  const Transaction& transaction = *call_->transaction;
  const size_t added = std::max<int64_t>(transaction.added_bytes(), 0);
  const size_t removed = std::max<int64_t>(-transaction.added_bytes(), 0);
  // The records are copied to the log's queue at the end.
  const size_t records = sink_.pending_bytes();
  const size_t held =
      Excess(2 * records + transaction.event_bytes() + deferred_bytes_ + transaction.undo_bytes(),
             removed);
  if ((held + added) / kSumStepBytes == accounted_bytes_ / kSumStepBytes) return;
  const size_t all = Account(held + added);
  const size_t most = core_.live_options().transaction_bytes;
  const size_t data = core_.store().used_bytes() + added;
  const auto exceed = [&](v1::ErrorReason reason, const char* start) {
    Abort({reason, absl::StrCat(start, " more than transaction-max-memory (", most, " bytes)")});
  };
  // Nothing is evicted inside, so this is all that bounds its growth.
  if (added > std::max(core_.store().limit().bytes(), kLeastGrowthBytes)) {
    Abort({v1::ERROR_REASON_OUT_OF_MEMORY, "OOM it adds more data than maxmemory can hold"});
  } else if (held > most + kHeldPerDataByte * data) {
    exceed(v1::ERROR_REASON_TOO_BIG, "TOOBIG its writes take");
  } else if (all > most + FreeBytes()) {
    exceed(v1::ERROR_REASON_OUT_OF_MEMORY, "OOM writes in progress would pass maxmemory by");
  } else if ((added > 0 && !SystemLetsDataGrow(core_.store())) ||
             (records >= kLargeAllocationBytes && !CanAllocate(records))) {
    Abort(kAllocationFailed);
  }
}

size_t AtomicRun::Account(size_t bytes) {
  bytes -= bytes % kSumStepBytes;
  return core_.transaction_bytes() += bytes - std::exchange(accounted_bytes_, bytes);
}

void AtomicRun::Defer(size_t bytes, std::function<void()> deliver) {
  deferred_.push_back(std::move(deliver));
  deferred_bytes_ += bytes;
}

void AtomicRun::Pause(bool overdue) {
  LongScript& script = core_.long_script();
  const auto phase = overdue ? LongScript::Phase::kOverdue : LongScript::Phase::kLong;
  has_paused_ = true;
  if (script.phase() != phase) {
    script.set_phase(phase);
    core_.log().signals().Signal(WaitReason::kScript);
  }
  const uint64_t mode_changes = core_.store().mode_changes();
  // A front end cannot be left in the middle of its turn.
  call_->transaction->Pause([this]() noexcept { serve_(); });
  if (script.TakeKilled()) {
    Abort({{}, "ERR Script killed by user with SCRIPT KILL"});
  } else if (script.stopping()) {
    Abort({{}, "ERR the node is shutting down"});
  } else if (mode_changes != core_.store().mode_changes() &&
             (has_written_ || call_->writing || sink_.pending_records() > 0)) {
    // The node may no longer append. The gate will say so, or have it wait, when it comes again.
    Abort({});
  }
}

}  // namespace lapse
