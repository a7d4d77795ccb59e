#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "common/descriptor.h"

namespace lapse::cluster {

// The network between one replica and its primary, for a test to cut or to choke. Thread-safe.
class Relay {
 public:
  explicit Relay(int primary_grpc_port);

  // `flags`, and those that make a node follow the primary through this relay.
  std::vector<std::string> ReplicaFlags(std::vector<std::string> flags = {}) const;

  // Closes the connection, and each new one.
  void Cut() { cut_ = true; }
  // Passes about `bytes` more from the primary, and holds back the rest.
  void Allow(int64_t bytes) { allowance_bytes_ = bytes; }
  bool choked() const { return allowance_bytes_ <= 0; }
  // Undoes both.
  void Mend();

 private:
  void Run(const std::stop_token& stop);

  const int primary_grpc_port_;
  Descriptor listener_;
  int port_ = 0;
  std::atomic<bool> cut_ = false;
  std::atomic<int64_t> allowance_bytes_ = INT64_MAX;
  std::jthread thread_;
};

}  // namespace lapse::cluster
