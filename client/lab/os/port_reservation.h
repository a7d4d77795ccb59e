#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "common/descriptor.h"

namespace lapse::lab {

// Free loopback ports for one node, spaced as lapsed spaces them by default.
//
// While this lives, no other reservation in any process gets them, even if nothing listens on
// them. They lie below the range from which Linux picks the ports of outgoing connections.
class PortReservation {
 public:
  // `count` nodes get consecutive ports, of which the accessors give the first.
  static absl::StatusOr<PortReservation> Create(int count = 1);

  int port() const { return port_; }
  int grpc_port() const { return port_ + kSpacing; }
  int http_port() const { return port_ + (2 * kSpacing); }

 private:
  static constexpr int kSpacing = 1000;

  explicit PortReservation(int port) : port_(port) {}

  bool TryClaim(int count);

  int port_;
  std::vector<Descriptor> locks_;
};

}  // namespace lapse::lab
