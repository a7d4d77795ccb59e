#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "common/mutex.h"
#include "node/core/client_memory.h"
#include "node/core/session.h"
#include "storage/waiting/key_queues.h"

namespace lapse {

class ClientList;
struct Command;
class Subscriber;

// A value that one thread at a time changes, and that others only report. It costs what a plain
// one does.
template <typename T>
class Reported {
 public:
  Reported& operator=(T value) {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }
  void operator+=(T amount) { *this = *this + amount; }
  // NOLINTNEXTLINE(google-explicit-constructor)
  operator T() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<T> value_{};
};

// Where a RESP connection comes from.
struct ClientSocket {
  std::string address;
  std::string local_address;
  int descriptor = -1;
  bool is_unix = false;
  // Has the connection's thread give it a turn. Any thread may call it.
  std::function<void()> notify = [] {};
};

// A RESP connection as commands see it, its own and those of other threads. It is listed for as
// long as it exists.
class ConnectedClient {
 public:
  struct Names {
    std::string name;
    std::string library;
    std::string library_version;
  };
  enum class Replies : uint8_t { kOn, kOff, kSkipNext, kSkipThis };

  ConnectedClient(ClientList& clients, ClientMemory& all_memory, ClientSocket from,
                  absl::Duration now);
  ConnectedClient(const ConnectedClient&) = delete;
  ConnectedClient& operator=(const ConnectedClient&) = delete;
  ~ConnectedClient();

  // For the connection's thread alone.
  std::shared_ptr<Subscriber> subscriber;  // Null while it has no subscription.
  Replies replies = Replies::kOn;
  ClientMemory::Account& memory() { return memory_; }
  void SetNoEvict(bool on) {
    no_evict = on;
    memory_.SetExempt(on);
  }
  void Report(const Session& session) {
    database = session.database;
    protocol = session.protocol;
    queueing = session.queueing;
    blocked = session.parking.has_value();
  }

  // The rest is for any thread.
  void Notify() const { socket.notify(); }
  // Has its thread close it. It runs no further batch, and is no longer listed.
  void Kill() {
    killed_ = true;
    Notify();
  }
  bool killed() const { return killed_.load(std::memory_order_relaxed); }

  // Says that the node has stopped being the primary.
  void OnPrimaryGone() {
    knew_primary_ = must_look_again_ = true;
    Notify();
  }
  // The client that asked for the change need not be told.
  void OnOwnChangeOfRole() { knew_primary_ = must_look_again_ = false; }
  bool knew_primary() const { return knew_primary_; }
  // True from then until its thread has decided whether to close it.
  bool must_look_again() const { return must_look_again_.load(std::memory_order_relaxed); }
  void StopLookingAgain() { must_look_again_ = false; }

  bool subscribed() const { return channels + patterns > 0; }
  // `now` is on the monotonic clock.
  int64_t AgeSeconds(absl::Duration now) const;
  int64_t IdleSeconds(absl::Duration now) const;

  void SetKeyWaiter(const std::shared_ptr<KeyWaiter>& waiter);
  // Ends a command that is blocked on keys. False if there is none.
  bool Unblock(KeyWaiter::Ending ending);

  Names names() const;
  void SetName(std::string Names::* which, std::string_view value);

  Reported<const Command*> last_command;
  Reported<uint64_t> commands;
  Reported<int64_t> active_at_ms;  // On the monotonic clock: when bytes last came or went.
  Reported<uint64_t> received_bytes;
  Reported<uint64_t> sent_bytes;
  Reported<size_t> input_bytes;
  Reported<size_t> output_bytes;
  Reported<size_t> buffer_bytes;
  Reported<uint32_t> database;
  Reported<uint8_t> protocol;
  Reported<bool> queueing;
  Reported<int64_t> queued_commands;
  Reported<bool> blocked;
  Reported<bool> no_evict;
  Reported<bool> finished;  // It waits only to be closed.
  // Other commands leave these two alone, which would cost each of them a store.
  Reported<const char*> last_subcommand;
  Reported<const Command*> last_subcommand_of;
  Reported<size_t> channels;
  Reported<size_t> patterns;
  Reported<size_t> waiting_bytes;  // Of messages that are not yet in its output.
  const uint64_t id;
  const ClientSocket socket;
  const absl::Duration created_at;

 private:
  ClientList& clients_;
  std::atomic<bool> killed_ = false;
  std::atomic<bool> knew_primary_ = false;
  std::atomic<bool> must_look_again_ = false;
  mutable Mutex mutex_;
  Names names_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<KeyWaiter> key_waiter_ ABSL_GUARDED_BY(mutex_);
  ClientMemory::Account memory_;  // Last, since it may close the client until it is destroyed.
};

// All of a node's. Thread-safe.
class ClientList {
 public:
  // Oldest first, and none that is closing. No client comes or goes meanwhile.
  void Visit(const std::function<void(ConnectedClient&)>& visit) const;

 private:
  friend class ConnectedClient;

  std::atomic<uint64_t> last_id_ = 0;
  mutable Mutex mutex_;
  std::map<uint64_t, ConnectedClient*> by_id_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
