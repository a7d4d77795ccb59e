#pragma once

#include <grpcpp/server_context.h>
#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "absl/time/time.h"
#include "common/descriptor.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "node/core/client_memory.h"
#include "node/core/core.h"

namespace lapse {

// The HOST:PORT of a call's client.
std::string AddressOf(const grpc::ServerContext& call);

// The sockets that gRPC was given, and the memory that each makes the node hold. Thread-safe.
//
// gRPC buffers a whole message before it checks the size, and its own quota cancels calls at
// random. So a thread compares what the kernel has received on each socket with what calls were
// given, and closes the connection that has the most outstanding when the sum is too large.
class GrpcConnections {
  struct Connection;

 public:
  // One call's part, for the thread that serves the call.
  class Share {
   public:
    Share(GrpcConnections& all, const grpc::ServerContext& call);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    ClientMemory::Account& account() { return account_; }
    // Says that gRPC has handed over a message.
    void Received(size_t bytes);
    // Says what the call holds while the node works on it.
    void Hold(size_t request_bytes, size_t response_bytes, bool keeps_claim);
    // Says that it holds only a response, which the client has yet to take.
    void Send(size_t response_bytes);

    bool ConnectionExceeds(size_t response_bytes);
    bool connection_closed() const;

   private:
    friend class GrpcConnections;

    Connection& FindConnection();
    // For the checking thread.
    void NoteProgress(const Connection& connection, absl::Duration since_last_check);

    GrpcConnections& all_;
    const grpc::ServerContext& call_;
    size_t response_bytes_ = 0;
    std::shared_ptr<Connection> connection_;    // Null until it is needed.
    std::atomic<Connection*> known_ = nullptr;  // The same, for other threads.
    // What the connection had sent when the response was ready, or else -1.
    std::atomic<int64_t> sending_from_ = -1;
    ClientMemory::Account account_;
  };

  explicit GrpcConnections(Core& core);

  // The most that requests may take together before their calls have them.
  size_t arrival_limit_bytes() const { return arrival_limit_bytes_; }

  void Add(const Descriptor& socket);
  // If there seem to be `limit` or more, it first forgets those that gRPC has closed.
  size_t Count(size_t limit);
  void CloseAll();

 private:
  // Returns the time until the next.
  absl::Duration Check();
  void Forget(const Connection& connection) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Core& core_;
  const size_t message_bytes_;
  const size_t arrival_limit_bytes_;
  std::atomic<size_t> response_bytes_ = 0;
  absl::Duration checked_at_;  // For the checking thread.

  Mutex mutex_;
  // gRPC does not say when it closes one.
  std::map<int, std::shared_ptr<Connection>> by_socket_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<std::string, std::shared_ptr<Connection>> by_address_ ABSL_GUARDED_BY(mutex_);
  // Those that know their connection.
  std::unordered_set<Share*> shares_ ABSL_GUARDED_BY(mutex_);

  Wakeup wakeup_;
  std::jthread thread_;
};

}  // namespace lapse
