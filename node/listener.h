#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/descriptor.h"

namespace lapse {

// One port, on each address of the option `bind`.
class Listener {
 public:
  // `option` names the port in errors.
  static absl::StatusOr<Listener> Open(const std::vector<std::string>& bind, int64_t port,
                                       const std::string& option);

  // Hands over each new connection, non-blocking, until stopped. After that, clients are refused.
  void AcceptAll(const std::stop_token& stop, const std::function<void(Descriptor)>& admit) const;

 private:
  std::vector<Descriptor> sockets_;
};

// HOST:PORT, or nothing if the client has gone.
std::string PeerAddress(const Descriptor& connection);

// The present `ulimit -n`.
size_t DescriptorLimit();

// Whether `connection` took one of the last descriptors, which are kept for the node's files.
// `maxclients` alone cannot see to that, since there are two ports, and it may be raised.
bool TookSpareDescriptor(const Descriptor& connection);

}  // namespace lapse
