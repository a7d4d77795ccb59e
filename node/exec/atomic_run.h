#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/system_memory.h"
#include "node/core/core.h"
#include "node/exec/call.h"
#include "replication/log/log.h"

namespace lapse {

// Makes one thread's transaction or script all or nothing. It keeps it within its memory, lets the
// node serve others while a script takes long, and undoes all of it if it cannot go on.
class AtomicRun {
 public:
  AtomicRun(Core& core, LogSink& sink) : core_(core), sink_(sink) {}

  // Runs `body` in the call's transaction, or as part of the run that is under way. False if it is
  // undone: the call that began the run has then been failed or parked, and must get no other
  // reply.
  bool Run(const Call& call, absl::FunctionRef<void()> body);

  // The rest are for `body`.

  // Whether it is to be undone, so that going on is of no use.
  bool aborted() const { return aborted_; }
  // Why. It is empty if the call will be run again.
  const std::string& error() const { return error_; }
  // The first cause stands.
  void Abort(const TypedError& error);
  // For a script, which says more than the cause.
  void AbortScript(std::string_view error);

  // Call it after each command that has run.
  void OnCommand(const Command& command);
  // A write that the node has no room for would leave the others half done.
  void OnError(const Call& call, const TypedError& error);
  // `deliver` runs once the changes have their place in the log, and holds `bytes` until then.
  void Defer(size_t bytes, std::function<void()> deliver);

  bool has_written() const { return has_written_; }
  // For a script that takes long: lets other threads at the stripes, and serves this one's clients.
  // It may abort. `overdue` says that the script is past lua-time-limit.
  void Pause(bool overdue);
  // Serves the thread's other clients for about a millisecond. Set it before use.
  void set_server(std::function<void()> serve) { serve_ = std::move(serve); }

 private:
  // What the data leaves of its share of memory.
  size_t FreeBytes() const;
  void CheckMemory();
  // Returns what the runs of all threads hold.
  size_t Account(size_t bytes);
  void End();

  Core& core_;
  LogSink& sink_;
  std::function<void()> serve_ = [] {};

  const Call* call_ = nullptr;  // Null between runs.
  bool has_written_ = false;
  bool has_paused_ = false;
  bool aborted_ = false;
  v1::ErrorReason reason_{};
  std::string error_;
  std::vector<std::function<void()>> deferred_;
  size_t deferred_bytes_ = 0;
  size_t accounted_bytes_ = 0;
  size_t tidied_at_bytes_ = 0;
};

// Whether the call is to keep out of the way of a script that takes long. If so it has been parked,
// or has been refused with BUSY.
bool YieldsToScript(const Call& call);

inline bool SystemLetsDataGrow(const Store& store) {
  return !SpareMemoryReleased().load(std::memory_order_relaxed) ||
         RecoverSpareMemory(store.used_bytes());
}

// The error of a request for which an allocation failed.
inline constexpr TypedError kAllocationFailed{v1::ERROR_REASON_OUT_OF_MEMORY,
                                              ClientMemory::kAllocationError};

}  // namespace lapse
