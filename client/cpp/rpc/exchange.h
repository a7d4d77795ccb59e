// Asynchronous RPCs on encoded messages, for code that includes no gRPC header.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cpp/rpc/connection.h"
#include "client/cpp/rpc/instant.h"

namespace lapse::sdk::internal {

inline constexpr const char* kPipelineMethod = "/lapse.v1.CacheService/Pipeline";

// Where the progress of exchanges is reported. Wait() may run beside anything. All other calls, on
// the queue and on its exchanges, need one lock or one thread.
class EventQueue {
 public:
  struct Event {
    void* tag = nullptr;
    bool ok = false;
  };

  EventQueue();
  // Requires: its exchanges have been destroyed.
  ~EventQueue();

  // Unset if `until` came first.
  std::optional<Event> Wait(Instant until);
  // Takes the exchange a step further, and tells its listener.
  void Dispatch(Event event);
  // Makes Wait() return.
  void Wake();

 private:
  friend class Exchange;
  struct State;

  std::unique_ptr<State> state_;
};

// One RPC. Destroying it cancels it, which its listener may do too.
class Exchange {
 public:
  class Listener {
   public:
    virtual void OnMessage(std::string_view message) = 0;
    // The last call. `status` is never OK.
    virtual void OnEnd(const absl::Status& status) = 0;

   protected:
    ~Listener() = default;
  };

  // With `only_request`, it sends that and nothing more.
  Exchange(EventQueue& queue, std::shared_ptr<Connection> connection, const char* method,
           Listener& listener, std::optional<std::string> only_request = std::nullopt);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // False until the last message is on its way, and once the RPC has failed.
  bool writable() const;
  // Requires: writable().
  void Write(std::string_view message);

 private:
  friend class EventQueue;
  struct State;

  State* state_;  // It frees itself, once gRPC has done with it.
};

}  // namespace lapse::sdk::internal
