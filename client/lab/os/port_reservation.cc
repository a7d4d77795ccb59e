#include "client/lab/os/port_reservation.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/random/random.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace lapse::lab {
namespace {

constexpr int kLowestPort = 12'000;
constexpr int kHighestPort = 29'000;
constexpr int kAttempts = 200;

// Invalid if the address is taken.
template <typename Address>
Descriptor Bind(int family, const Address& address) {
  Descriptor bound(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!bound ||
      bind(bound.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return {};
  }
  return bound;
}

// A name in the abstract socket namespace is a lock with the same reach as a port. It needs no
// file, and ends with its process.
Descriptor Lock(int port) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name = absl::StrCat("lapse-port-", port);
  name.copy(&address.sun_path[1], name.size());
  return Bind(AF_UNIX, address);
}

bool IsFree(int port) {
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<uint16_t>(port)),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return static_cast<bool>(Bind(AF_INET, address));
}

}  // namespace

absl::StatusOr<PortReservation> PortReservation::Create(int count) {
  absl::BitGen random;
  int cause = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    PortReservation reservation(absl::Uniform(random, kLowestPort, kHighestPort));
    if (reservation.TryClaim(count)) return reservation;
    cause = errno;
  }
  return absl::ErrnoToStatus(cause, "cannot find free ports on 127.0.0.1");
}

bool PortReservation::TryClaim(int count) {
  for (const int first : {port(), grpc_port(), http_port()}) {
    for (int candidate = first; candidate < first + count; ++candidate) {
      Descriptor lock = Lock(candidate);
      if (!lock || !IsFree(candidate)) return false;
      locks_.push_back(std::move(lock));
    }
  }
  return true;
}

}  // namespace lapse::lab
