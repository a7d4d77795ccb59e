#include "node/exec/admit.h"

#include "absl/strings/str_cat.h"
#include "node/core/core.h"
#include "node/exec/former_primary.h"
#include "node/exec/read_bounds.h"

namespace lapse {
namespace {

// Clients take READONLY as the sign to look for another primary.
constexpr TypedError kNoLease{
    v1::ERROR_REASON_READ_ONLY,
    "READONLY This node is not the primary, since it does not hold its lease in etcd."};
constexpr TypedError kLoading{v1::ERROR_REASON_LOADING,
                              "LOADING Redis is loading the dataset in memory"};
constexpr TypedError kNoReplicas{v1::ERROR_REASON_NO_REPLICAS,
                                 "NOREPLICAS Not enough good replicas to write."};

constexpr TypedError kDiskFull{v1::ERROR_REASON_LOG_FAILING,
                               "MISCONF The disk is too full for this write and the next snapshot. "
                               "Delete keys, or make room in dir."};
constexpr TypedError kDiskExhausted{
    v1::ERROR_REASON_LOG_FAILING,
    "MISCONF The disk is too full to log this write. Make room in dir, or send FLUSHALL."};

bool IsFenced(const Core& core) {
  return core.admission().lacks_lease() && !core.admission().holds_writes();
}

// Writes are paused, or the role is changing.
bool ParkIfPaused(const Call& call) {
  if (call.core.store().takes_writes()) return false;
  call.Wait(WaitReason::kPause);
  // Made after its client had given up, the write could overwrite that client's next one.
  call.session.parking->endless = true;
  return true;
}

// A snapshot keeps what writes have replaced, and memory is short until it lets go.
bool ParkIfPinsKeepTooMuch(const Call& call) {
  return call.core.store().pins_keep_too_much() && call.Wait(WaitReason::kPin);
}

bool DenyWhileLogFails(const Call& call) {
  return call.Deny(
      {v1::ERROR_REASON_LOG_FAILING, absl::StrCat("MISCONF Errors writing to the AOF file: ",
                                                  call.core.log().error().message())});
}

bool IsFlush(const Command& command) {
  return command.name == "flushall" || command.name == "flushdb";
}

bool IsWayOutOfFullDisk(const Call& call) {
  return call.core.admission().takes_flush() && IsFlush(call.command) && !call.inside;
}

bool AdmitWrite(const Call& call) {
  if (IsFenced(call.core)) return DenyAndRedirect(call, kNoLease);
  if (!IsWayOutOfFullDisk(call)) {
    if (call.core.log().failing()) return DenyWhileLogFails(call);
    if (call.transaction != nullptr && ParkIfPaused(call)) return false;
  }
  if (!call.core.admission().HasEnoughReplicas()) return call.Deny(kNoReplicas);
  if (call.command.access != Command::Access::kGrow) return true;
  if (!call.has_room) return call.Deny(kOutOfMemory);
  return call.transaction == nullptr || !ParkIfPinsKeepTooMuch(call);
}

// After this one, none is refused for the node's state, which would leave the work half done.
bool AdmitFirstWrite(const Call& outer, const Call& call) {
  if (!outer.command.Has(Command::kMayWrite)) {
    return call.Deny("ERR Write commands are not allowed from read-only scripts.");
  }
  const bool may_append = call.core.store().takes_writes();
  if (!call.core.has_latest_writes() || (!may_append && !call.core.log().failing())) {
    if (KnewItAsPrimary(outer)) outer.session.closing = true;
    return call.Deny(kReadOnly);
  }
  if (!may_append) return DenyWhileLogFails(call);
  return AdmitWrite(call) && AdmitToLog(call, GrowthOf(call.arguments));
}

}  // namespace

bool Admit(const Call& call) {
  const Command& command = call.command;
  if (command.access <= Command::Access::kAlways) return true;
  const bool replica = call.core.is_replica();
  if (replica && command.writes()) return DenyAndRedirect(call, kReadOnly);
  if (replica && !call.core.live_options().serve_stale_data &&
      !call.core.links().upstream_connected()) {
    return call.Deny(
        {v1::ERROR_REASON_PRIMARY_DOWN,
         "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'."});
  }
  if (call.core.loading()) return call.Deny(kLoading);
  if (command.writes()) return AdmitWrite(call);
  if (call.transaction == nullptr) return true;
  if (command.Has(Command::kMayWrite) && !replica && !call.core.log().failing() &&
      !IsFenced(call.core) && (ParkIfPaused(call) || ParkIfPinsKeepTooMuch(call))) {
    return false;
  }
  if (call.core.has_latest_writes() && call.session.bound.after.empty()) return true;
  if (!call.session.AsksForReplica() && MistakesItForPrimary(call)) {
    return DenyAndRedirect(call, kMasterDown);
  }
  return MeetsReadBound(call);
}

bool AdmitToLog(const Call& call, size_t bytes) {
  Throttle& throttle = call.core.log().throttle();
  // Admit() has judged what may run while the log fails.
  if (throttle.ample() || call.core.is_replica() || call.core.log().failing()) return true;
  const Command& command = call.command;
  // A script is judged again at its first write, if it makes one.
  const bool adds_data = command.access == Command::Access::kGrow || !command.writes();
  const Throttle::Verdict verdict = throttle.Judge(bytes, adds_data);
  if (verdict == Throttle::Verdict::kGo) return true;
  if (verdict == Throttle::Verdict::kWait) {
    if (!call.Wait(WaitReason::kPause)) return true;  // Nothing waits inside a script.
    call.session.parking->endless = true;
    return false;
  }
  return !command.writes() || IsFlush(command) || call.Deny(adds_data ? kDiskFull : kDiskExhausted);
}

bool AdmitInside(const Call& outer, const Call& call) {
  const Command& command = call.command;
  if (!FitsArity(command, call.arguments.size())) {
    call.FailArity();
    return false;
  }
  if (outer.command.Has(Command::kRunsScript) &&
      command.Has(Command::kNoScript | Command::kRunsLast)) {
    return call.Deny("ERR This Redis command is not allowed from script");
  }
  return !command.writes() || outer.writing || AdmitFirstWrite(outer, call);
}

}  // namespace lapse
