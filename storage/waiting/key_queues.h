#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "common/mutex.h"
#include "storage/table/change.h"

namespace lapse {

class KeyWaiter;

// What a blocked command waits for, apart from the key's name.
struct Awaited {
  uint32_t database = 0;
  ValueType type = ValueType::kList;
  // Waiters in one line compete for what comes, so only the first is woken. Those in none all are.
  std::optional<std::string_view> line;
};

// The commands that are blocked on each key, in the order in which they came. A waiter is only
// woken: it takes its item itself, on its own thread, so one whose client has gone takes nothing.
//
// Thread-safe. Join a queue and signal it under the key's stripe, so that no signal is missed.
class KeyQueues {
 public:
  bool any() const { return waiters_.load(std::memory_order_relaxed) > 0; }

  // Says that the key may have something for its waiters.
  void Signal(uint32_t database, ValueType type, std::string_view key);
  // Says that it has nothing more, so that a waiter that leaves need not wake the next.
  void NoteEmpty(uint32_t database, ValueType type, std::string_view key);
  void SignalAll();

  // Whether no one is in the line before `waiter`, which is null for a newcomer.
  bool IsFirst(const KeyWaiter* waiter, const Awaited& awaited, std::string_view key);

 private:
  friend class KeyWaiter;

  struct Line {
    std::list<KeyWaiter*> waiters;
    bool signalled = false;
  };
  using Lines = std::map<std::optional<std::string>, Line, std::less<>>;
  struct Part {
    Mutex mutex;
    absl::node_hash_map<std::string, Lines> keys ABSL_GUARDED_BY(mutex);
  };
  struct Place {
    std::string key;
    Lines::iterator line;
    std::list<KeyWaiter*>::iterator in_line;
  };

  static std::string NameOf(uint32_t database, ValueType type, std::string_view key);
  static void Wake(Lines& lines);
  Part& PartFor(const std::string& name);
  Place Join(KeyWaiter& waiter, const Awaited& awaited, std::string_view key);
  void Leave(const Place& place);

  std::atomic<size_t> waiters_ = 0;
  std::array<Part, 64> parts_;
};

// One blocked command, which is in the queue of each of its keys while it lives. Thread-safe.
class KeyWaiter {
 public:
  enum class Ending : uint8_t { kNone, kOwn, kAsTimeout, kAsError };

  KeyWaiter(KeyQueues& queues, const Awaited& awaited, std::span<const std::string_view> keys);
  KeyWaiter(const KeyWaiter&) = delete;
  KeyWaiter& operator=(const KeyWaiter&) = delete;
  ~KeyWaiter();

  // `wake` is called for each signal, and at once for one that came earlier. It must be quick.
  void Listen(std::function<void()> wake);
  // The first ending stands, and is returned.
  Ending End(Ending ending);
  Ending ending() const { return ending_; }

 private:
  friend class KeyQueues;

  void Wake();
  void LeaveAll();

  KeyQueues& queues_;
  std::vector<KeyQueues::Place> places_;
  std::atomic<Ending> ending_ = Ending::kNone;
  Mutex mutex_;
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);
  bool missed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace lapse
