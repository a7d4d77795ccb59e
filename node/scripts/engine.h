#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "node/config/options.h"
#include "node/scripts/run_state.h"
#include "node/scripts/script_cache.h"

namespace lapse::scripts {

class Sandbox;

// A node's scripts, and the Lua state in which they run, which is made when it is first needed.
// An error's message is the reply for the client. ABORTED means that the script was stopped in its
// course, and has a message only if the host did not ask for that.
class Engine {
 public:
  struct Request {
    Host& host;
    std::span<const std::string_view> keys;
    std::span<const std::string_view> values;
    uint64_t random_seed;
    int max_reply_depth;
    // The other bytes of a status or an error that it returns are escaped.
    bool ascii_lines;
  };

  explicit Engine(const Clock& clock);
  ~Engine();

  // These six are thread-safe, and do not wait for a script.
  void Configure(const Options& options);
  size_t cached_scripts() const { return cached_scripts_; }
  size_t memory_bytes() const { return memory_bytes_; }
  uint64_t stopped_scripts() const { return stopped_scripts_; }
  void CountStoppedScript() { ++stopped_scripts_; }
  void ResetStoppedScripts() { stopped_scripts_ = 0; }

  // It is taken under all stripes, and kept while a script pauses and lets go of them.
  Mutex& mutex() ABSL_LOCK_RETURNED(mutex_) { return mutex_; }

  // A script lasts until the next Add() or Flush().
  Script* Find(std::string_view sha) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return cache_.FindBySha(sha);
  }
  absl::StatusOr<Script*> Add(std::string_view body, bool loaded, Host& host)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Flush() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // `answer` gets what the script returned.
  absl::Status Run(Script& script, const Request& request,
                   absl::FunctionRef<void(const RecordedReply&)> answer)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

 private:
  absl::Status Compile(Script& script, Host& host) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  template <typename Body>
  absl::Status WithinLimits(Host& host, Body body) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Clock& clock_;
  std::atomic<int64_t> time_limit_ms_ = 0;  // 0 is none.
  std::atomic<size_t> memory_limit_bytes_ = 0;
  std::atomic<size_t> cache_bytes_ = 0;
  std::atomic<size_t> cached_scripts_ = 0;
  std::atomic<size_t> memory_bytes_ = 0;
  std::atomic<uint64_t> stopped_scripts_ = 0;
  Mutex mutex_;
  ScriptCache cache_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Sandbox> sandbox_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse::scripts
