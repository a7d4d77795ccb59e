#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <stop_token>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/descriptor.h"
#include "common/mutex.h"
#include "node/assembly/node.h"
#include "node/exec/scheduler.h"
#include "node/net/tls_stream.h"
#include "node/resp/resp_handler.h"
#include "storage/expiry/expirer.h"

namespace lapse {

// One thread's connections. It runs their commands itself, and between turns
// evicts, and expires the keys of its share of the stripes.
class IoLoop {
 public:
  // The loop of `sentinel-port` leaves the data and the log alone, so that neither holds it up.
  static absl::StatusOr<std::unique_ptr<IoLoop>> Create(Node& node, std::vector<size_t> stripes,
                                                        bool sentinel = false);

  void Run(const std::stop_token& stop);

  // Any thread may call these. `tls` is null for a plain connection.
  void Adopt(Descriptor socket, SSL_CTX* tls);
  void Wake();
  // What its connections count towards. The caller of Adopt() adds one.
  std::atomic<size_t>& connected_clients();
  void OnDeadline(int64_t deadline_ms) {
    if (deadline_ms < expire_at_unix_ms_) Wake();
  }

 private:
  struct Connection {
    Descriptor socket;
    RespHandler handler;
    std::unique_ptr<TlsStream> tls;  // Null on a plain connection.
    uint32_t events = 0;             // Those that epoll watches.
    std::optional<absl::Duration> lingers_until;
    bool input_ended = false;
    bool broken = false;
    bool in_turn = false;

    bool must_flush() const { return tls != nullptr && tls->must_flush(); }
  };
  struct Arrival {
    Descriptor socket;
    SSL_CTX* tls;
  };

  IoLoop(Node& node, std::vector<size_t> stripes, bool sentinel, Descriptor epoll,
         Descriptor wakeup);

  int TimeoutMs() const;
  // Waits for events, and runs the requests that there are. Returns when the wait ended.
  absl::Duration BeginTurn(int timeout_ms);
  void OnEvents(Connection& connection, uint32_t events, bool among_others);
  void Continue(Connection& connection);
  void ServeDuringScript();
  void OnWakeup();
  // Any thread may call it, to give the connection with this socket a turn.
  void Notice(int socket);
  void TakeNotices();
  void CheckLimits(absl::Duration now);
  void CheckMemory(absl::Duration now);
  void AddToTurn(Connection& connection);
  void Read(Connection& connection, bool among_others);
  void RunDeferred();
  void WriteIfLarge(Connection& connection, size_t output_before);
  static void Write(Connection& connection);
  void ResumeParked(absl::Duration now);
  void FinishTurn();
  static uint32_t EventsWanted(const Connection& connection, bool sendable);
  void Watch(Connection& connection, uint32_t events, int operation);
  void Linger(Connection& connection);
  void Close(Connection& connection);
  void Expire(absl::Duration turn_began);

  Node& node_;
  RespHandler::Workspace workspace_;
  Descriptor epoll_;
  Descriptor wakeup_;
  // It outlives the connections, whose keys signal it.
  Scheduler<Connection> parked_{node_.log().signals(), [this] { Wake(); }};
  std::unordered_map<int, Connection> connections_;
  // Those with work in this turn. Between turns: those that are runnable.
  std::vector<Connection*> turn_;
  // Those whose short request waits for the other reads of this turn, while its key is loading.
  std::vector<Connection*> deferred_;
  Lookahead deferred_keys_{node_.store()};
  std::list<Connection*> lingering_;  // Oldest first.
  Connection* running_ = nullptr;     // Meaningful only while its commands run.
  // Other turns have come inside this one, so the connections that it began with may be gone.
  bool overtaken_ = false;
  bool evicting_ = false;
  absl::Duration check_limits_at_;
  absl::Duration memory_checked_at_;

  Expirer expirer_;
  absl::Duration expire_at_;
  std::atomic<int64_t> expire_at_unix_ms_ = kNever;

  Mutex arrivals_mutex_;
  std::vector<Arrival> arrivals_ ABSL_GUARDED_BY(arrivals_mutex_);

  std::thread::id thread_;
  Mutex notices_mutex_;
  std::vector<int> notices_ ABSL_GUARDED_BY(notices_mutex_);
  std::atomic<bool> has_notices_ = false;
};

}  // namespace lapse
