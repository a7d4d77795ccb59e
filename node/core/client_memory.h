#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "common/mutex.h"
#include "common/wait_signals.h"

namespace lapse {

class Counters;
class Store;
struct Options;

// The memory that clients make a node hold, over RESP and gRPC together.
//
// They share a budget, `maxmemory-clients`. One client at a time has the turn to go beyond it, as
// far as the machine has room, so that any request or reply that fits the machine can be served.
// Others that need more wait in line, and those that stall meanwhile are closed.
//
// Thread-safe. Under its lock it closes clients and sends signals.
class ClientMemory {
 public:
  // Less is not counted, so a small request changes nothing that threads share.
  static constexpr size_t kStepBytes = size_t{4} << 10;
  // No client waits for less than this.
  static constexpr size_t kSmallBytes = size_t{64} << 10;
  // Less is claimed only once half of the budget is in use, since a claim takes the lock.
  static constexpr size_t kLargeBytes = size_t{1} << 20;
  // A write's bytes are copied to the value, to its record and to the log's queue.
  static constexpr size_t kCopiesOfAWrite = 3;
  static constexpr std::string_view kAllocationError =
      "OOM the system has no memory for this request";
  // How often a thread looks at its clients while in_use().
  static constexpr absl::Duration kCheckInterval = absl::Milliseconds(50);

  enum class Grant : uint8_t { kNow, kLater, kRefused };
  // Whose move it is.
  enum class Awaiting : uint8_t { kClient, kNode, kNobody };

  // One client's part, for the thread that serves the client.
  class Account {
   public:
    // Any thread may call `close`. It returns the client's address, or nothing if it came too late.
    Account(ClientMemory& all, std::function<std::string()> close)
        : all_(all), close_(std::move(close)) {}
    Account(const Account&) = delete;
    Account& operator=(const Account&) = delete;
    ~Account() { Hold(0); }

    // Says what the client holds now. That ends its claim, or its wait, unless it `keeps_claim`.
    void Hold(size_t bytes, bool keeps_claim = false) {
      bytes -= bytes % kStepBytes;
      if (bytes != held_ || (claimed_ && !keeps_claim)) all_.Hold(*this, bytes, keeps_claim);
    }
    // Asks for `bytes` beyond what it holds, in the place of a smaller claim. After kLater, wait
    // for WaitReason::kMemory until it is no longer waiting(), and ask again.
    Grant Claim(size_t bytes) {
      const bool trifling = held_ + bytes < kLargeBytes && !all_.half_used();
      return trifling ? Grant::kNow : all_.Claim(*this, bytes);
    }
    // For a request whose reply can neither be measured first nor wait once it has begun. An
    // earlier grant does not count: many are granted at once, and the first may use the budget up.
    Grant ClaimUnmeasured() { return all_.over_budget() ? all_.ClaimAnew(*this) : Grant::kNow; }
    size_t held_bytes() const { return held_; }
    bool waiting() const { return waiting_; }
    bool evicted() const { return evicted_; }
    bool empty() const { return held_ == 0 && !claimed_; }

    // Call it at each check while pressed(). `moved_bytes` rises as the client sends and reads.
    void NoteProgress(int64_t moved_bytes, Awaiting awaiting, absl::Duration since_last_check);
    void Evict(const char* cause) { all_.Evict(*this, cause); }
    // One that is exempt never waits, and is closed only when the machine has no room.
    void SetExempt(bool exempt) { all_.SetExempt(*this, exempt); }

   private:
    friend class ClientMemory;

    ClientMemory& all_;
    const std::function<std::string()> close_;
    size_t held_ = 0;
    bool claimed_ = false;
    int64_t moved_bytes_ = 0;  // When it last made progress.
    // Other threads use the rest, and all but the first two are changed under the lock.
    std::atomic<int64_t> stalled_us_ = 0;
    std::atomic<int64_t> moving_us_ = 0;  // Of its turn, up to its last progress.
    std::atomic<bool> waiting_ = false;
    std::atomic<bool> evicted_ = false;
    std::atomic<size_t> counted_ = 0;  // What it holds or was granted.
    size_t wanted_ = 0;                // In all, while it waits.
    bool exempt_ = false;
  };

  ClientMemory(const Store& store, WaitSignals& signals, Counters& counters)
      : store_(store), signals_(signals), counters_(counters) {}

  void Configure(const Options& options);

  size_t budget_bytes() const { return budget_.load(std::memory_order_relaxed); }
  // What the machine has for all clients, beside the data as it is now.
  size_t room_bytes() const;
  size_t free_bytes() const;
  size_t used_bytes() const { return total_ + spare_; }

  bool in_use() const { return total_.load(std::memory_order_relaxed) >= 4 * kSmallBytes; }
  // Whether `maxmemory-clients` was given. Then no client may stay beyond the budget, even if it
  // delays nobody.
  bool strict() const { return strict_.load(std::memory_order_relaxed); }
  // Clients are being closed for the machine's sake, and have yet to free their memory.
  bool over_room() const { return total_ > room_bytes(); }
  // Memory that could not be claimed beforehand has taken clients past the budget.
  bool over_budget() const { return budgeted_.load(std::memory_order_relaxed) > budget_bytes(); }
  // Clients should give back what they can, and those that stall are closed.
  bool pressed() const { return pressed_.load(std::memory_order_relaxed); }
  // Closes the clients that must go, the greediest first. Call it at each check.
  void Evict();

  // Empty buffers that connections keep for their next reply are counted apart, and may take a
  // quarter as much as the budget. `counted` is one buffer's part. False if it must be freed.
  bool KeepSpare(size_t& counted, size_t bytes) {
    return bytes == counted || ChangeSpare(counted, bytes);
  }

  // The error for a request that needs `bytes` and can never have them.
  std::string NoRoomFor(size_t bytes) const;

 private:
  bool half_used() const { return total_.load(std::memory_order_relaxed) > budget_bytes() / 2; }
  // Finds what the rest of the node really takes. On a crowded machine it frees pages first.
  void Measure(size_t wanted_bytes);
  bool ChangeSpare(size_t& counted, size_t bytes);
  void Hold(Account& account, size_t bytes, bool keeps_claim);
  Grant Claim(Account& account, size_t bytes);
  Grant ClaimAnew(Account& account);
  void SetExempt(Account& account, bool exempt);
  void Evict(Account& account, const char* cause);

  bool InBudget(const Account& account) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !account.exempt_ && &account != turn_;
  }
  void Count(Account& account, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetTurn(Account* account) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool TryGrant(Account& account, size_t wanted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StopWaiting(Account& account) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Ends the turn if it is no longer needed, and serves those that wait.
  void ServeLine() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Duration Patience() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EvictForMachine() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EvictStalled() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OvertakeSlowTurn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Close(Account& account, const char* cause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Store& store_;
  WaitSignals& signals_;
  Counters& counters_;
  std::atomic<size_t> spare_ = 0;
  std::atomic<size_t> others_ = 0;  // The resident memory that no client holds.

  mutable Mutex mutex_;
  absl::flat_hash_set<Account*> holders_ ABSL_GUARDED_BY(mutex_);
  std::list<Account*> line_ ABSL_GUARDED_BY(mutex_);
  Account* turn_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // These change only under the lock.
  std::atomic<size_t> total_ = 0;
  std::atomic<size_t> held_ = 0;  // The total without claims.
  std::atomic<size_t> machine_bytes_ = 0;
  std::atomic<size_t> budget_ = 0;
  std::atomic<size_t> budgeted_ = 0;  // The total, less the exempt and the one that has the turn.
  std::atomic<bool> pressed_ = false;
  std::atomic<bool> strict_ = false;
};

}  // namespace lapse
