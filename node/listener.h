#pragma once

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

// Whether `connection` took one of the last descriptors, which are kept for the node's files.
// `maxclients` alone cannot see to that, since it may be raised while the node runs.
bool TookSpareDescriptor(const Descriptor& connection);

}  // namespace lapse
