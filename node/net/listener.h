#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/descriptor.h"

namespace lapse {

struct Options;

// One port, on each address of the option `bind`, or a Unix socket.
class Listener {
 public:
  // `option` names the port in errors.
  static absl::StatusOr<Listener> Open(const std::vector<std::string>& bind, int64_t port,
                                       const std::string& option);
  // Takes the place of a socket that no one listens on. The file goes with the listener.
  static absl::StatusOr<Listener> OpenUnix(const std::string& path, const Options& options);

  // Hands over each new connection, non-blocking, until stopped. After that, clients are refused.
  void AcceptAll(const std::stop_token& stop, const std::function<void(Descriptor)>& admit) const;

 private:
  struct Unlink {
    void operator()(const std::string* path) const;
  };

  std::vector<Descriptor> sockets_;
  std::unique_ptr<const std::string, Unlink> socket_file_;
};

// As the option `tcp-keepalive`. It does nothing to a Unix socket.
void KeepAlive(const Descriptor& connection, int64_t idle_s);

// The two ends of a connection, as HOST:PORT or PATH:0.
struct Ends {
  std::string remote;
  std::string local;
  bool is_unix = false;
};
Ends EndsOf(const Descriptor& connection);

// The present `ulimit -n`.
size_t DescriptorLimit();

// Whether `connection` took one of the last descriptors, which are kept for the node's files.
// `maxclients` alone cannot see to that, since there are two ports, and it may be raised.
bool TookSpareDescriptor(const Descriptor& connection);

}  // namespace lapse
