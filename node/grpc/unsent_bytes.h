#pragma once

#include <grpcpp/server_context.h>

#include <atomic>
#include <cstddef>
#include <string>
#include <unordered_map>

#include "common/mutex.h"

namespace lapse {

// The bytes of responses that each gRPC connection has yet to take. Thread-safe.
class UnsentBytes {
 public:
  // One call's part, for the thread that serves the call.
  class Share {
   public:
    Share(UnsentBytes& all, const grpc::ServerContext& call) : all_(all), call_(call) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { Set(0); }

    void Set(size_t bytes) {
      if (bytes <= kSmallBytes) bytes = 0;
      if (bytes == bytes_) return;
      const MutexLock lock(all_.mutex_);
      size_t& of_peer = all_.by_peer_[Peer()];
      of_peer += bytes - bytes_;
      if (of_peer == 0) all_.by_peer_.erase(Peer());
      all_.total_ += bytes - bytes_;
      bytes_ = bytes;
    }

    bool ConnectionExceeds(size_t limit_bytes) {
      if (all_.total_ <= limit_bytes) return false;
      const MutexLock lock(all_.mutex_);
      const auto found = all_.by_peer_.find(Peer());
      return found != all_.by_peer_.end() && found->second > limit_bytes;
    }

   private:
    const std::string& Peer() {
      if (peer_.empty()) peer_ = call_.peer();
      return peer_;
    }

    UnsentBytes& all_;
    const grpc::ServerContext& call_;
    std::string peer_;
    size_t bytes_ = 0;
  };

 private:
  // These go uncounted, and so take no lock. The limit on a connection's calls bounds them.
  static constexpr size_t kSmallBytes = size_t{4} << 10;

  std::atomic<size_t> total_ = 0;
  Mutex mutex_;
  std::unordered_map<std::string, size_t> by_peer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
