#include "node/grpc/connections.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "node/core/threads.h"
#include "node/net/listener.h"

namespace lapse {
namespace {

// A few megabytes can arrive in this time.
constexpr absl::Duration kCheckInterval = absl::Milliseconds(10);
// So that checking takes a small part of a core, however many there are.
constexpr absl::Duration kIntervalPerConnection = absl::Microseconds(50);
// More than a call's headers can take.
constexpr size_t kCallBytes = size_t{16} << 10;
// Pings, receipts and the calls of other services are short, and nobody reports them.
constexpr int64_t kUnreportedSegmentBytes = 256;
// Finding a call's connection takes time, so one small call reports for this many.
constexpr uint32_t kSampledCalls = 16;
// Once a connection has sent this many times its responses, what it sends is not one call's.
constexpr int64_t kMostSentTimes = 16;

// It tells a socket from a later one with the same number. 0 if the number is not in use.
ino_t InodeOf(int socket) {
  struct stat status{};
  return fstat(socket, &status) == 0 ? status.st_ino : 0;
}

// gRPC and the C library write the zone of an IPv6 address differently.
std::string WithoutZone(std::string address) {
  const size_t zone = address.find('%');
  if (zone != std::string::npos) address.erase(zone, address.find(']') - zone);
  return address;
}

// In no rhythm, which clients that take turns could fall into.
bool IsSampled() {
  constexpr uint32_t kGoldenRatio = 0x9E3779B9;
  thread_local uint32_t state = 0;
  state += kGoldenRatio;
  return state <= UINT32_MAX / kSampledCalls;
}

}  // namespace

std::string AddressOf(const grpc::ServerContext& call) {
  // Such as ipv4:10.0.0.1:5000 or ipv6:%5B::1%5D:5000.
  const std::string peer = call.peer();
  return absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}});
}

struct GrpcConnections::Connection {
  Connection(ClientMemory& memory, int number, std::string remote)
      : socket(number),
        inode(InodeOf(number)),
        address(WithoutZone(std::move(remote))),
        account(memory, [this] { return Close(); }) {}

  bool exists() const { return inode != 0 && InodeOf(socket) == inode; }

  // gRPC cannot cancel a call while its connection is stuck in a write. Returns the address, unless
  // it was closed already.
  std::string Close() {
    if (closed.exchange(true)) return {};
    // Unlike the number itself, a copy cannot come to mean another socket after the check.
    const Descriptor copy(fcntl(socket, F_DUPFD_CLOEXEC, 0));
    const int number = copy ? copy.get() : socket;
    if (inode == 0 || InodeOf(number) != inode) return {};
    // Or it would stay open to send what the client does not read.
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    setsockopt(number, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    shutdown(number, SHUT_RDWR);
    return address;
  }

  // Reads the kernel's counts. False if gRPC has closed the socket.
  bool Measure() {
    // First, so that the kernel's count includes these bytes.
    const auto reported = static_cast<int64_t>(reported_bytes.exchange(0));
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
    const auto received = static_cast<int64_t>(info.tcpi_bytes_received);
    if (received != received_bytes && !exists()) return false;
    const uint32_t segments =
        info.tcpi_data_segs_in - std::exchange(segments_in, info.tcpi_data_segs_in);
    const int64_t added = received - std::exchange(received_bytes, received);
    arriving_bytes += added - reported - segments * kUnreportedSegmentBytes;
    arriving_bytes = closed ? 0 : std::max<int64_t>(arriving_bytes, 0);
    sent_bytes = static_cast<int64_t>(info.tcpi_bytes_acked);
    return true;
  }

  const int socket;
  const ino_t inode;
  const std::string address;
  std::atomic<bool> closed = false;
  std::atomic<size_t> reported_bytes = 0;  // Handed to calls since the last check, or more.
  std::atomic<size_t> response_bytes = 0;
  std::atomic<int64_t> sent_bytes = 0;

  // The rest are for the checking thread.
  int64_t received_bytes = 0;
  uint32_t segments_in = 0;
  int64_t arriving_bytes = 0;  // Of requests that no call has yet, or less.
  ClientMemory::Account account;
};

GrpcConnections::Share::Share(GrpcConnections& all, const grpc::ServerContext& call)
    : all_(all), call_(call), account_(all.core_.client_memory(), [this] {
        Connection* connection = known_;
        return connection == nullptr ? std::string() : connection->Close();
      }) {}

GrpcConnections::Share::~Share() {
  Hold(0, 0, /*keeps_claim=*/false);
  if (connection_ == nullptr) return;
  const MutexLock lock(all_.mutex_);
  all_.shares_.erase(this);
}

GrpcConnections::Connection& GrpcConnections::Share::FindConnection() {
  if (connection_ != nullptr) return *connection_;
  const std::string address = WithoutZone(AddressOf(call_));
  const MutexLock lock(all_.mutex_);
  const auto found = all_.by_address_.find(address);
  connection_ = found != all_.by_address_.end()
                    ? found->second
                    : std::make_shared<Connection>(all_.core_.client_memory(), -1, address);
  known_ = connection_.get();
  all_.shares_.insert(this);
  if (account_.evicted()) connection_->Close();
  return *connection_;
}

void GrpcConnections::Share::Received(size_t bytes) {
  // The fraction is for the frames of HTTP/2 and TLS.
  const size_t most_bytes = bytes + bytes / 128 + kCallBytes;
  if (connection_ != nullptr || bytes >= ClientMemory::kStepBytes) {
    FindConnection().reported_bytes += most_bytes;
  } else if (IsSampled()) {
    FindConnection().reported_bytes += kSampledCalls * most_bytes;
  }
}

void GrpcConnections::Share::Hold(size_t request_bytes, size_t response_bytes, bool keeps_claim) {
  // The limit on a connection's calls bounds these.
  if (response_bytes <= ClientMemory::kStepBytes) response_bytes = 0;
  if (const size_t change = response_bytes - std::exchange(response_bytes_, response_bytes)) {
    FindConnection().response_bytes += change;
    all_.response_bytes_ += change;
  }
  if (request_bytes >= ClientMemory::kStepBytes || !account_.empty()) FindConnection();
  sending_from_.store(-1, std::memory_order_relaxed);
  account_.Hold(request_bytes + response_bytes, keeps_claim);
}

void GrpcConnections::Share::Send(size_t response_bytes) {
  Hold(0, response_bytes, /*keeps_claim=*/false);
  if (response_bytes_ > 0) sending_from_ = connection_->sent_bytes.load();
}

bool GrpcConnections::Share::ConnectionExceeds(size_t response_bytes) {
  return all_.response_bytes_ > response_bytes && FindConnection().response_bytes > response_bytes;
}

bool GrpcConnections::Share::connection_closed() const {
  return connection_ != nullptr && connection_->closed;
}

void GrpcConnections::Share::NoteProgress(const Connection& connection,
                                          absl::Duration since_last_check) {
  using enum ClientMemory::Awaiting;
  const int64_t from = sending_from_;
  if (from < 0) {
    return account_.NoteProgress(0, account_.waiting() ? kNobody : kNode, since_last_check);
  }
  const int64_t most = from + kMostSentTimes * static_cast<int64_t>(connection.response_bytes);
  account_.NoteProgress(std::min(connection.sent_bytes.load(), most), kClient, since_last_check);
}

GrpcConnections::GrpcConnections(Core& core)
    : core_(core),
      message_bytes_(core.options().grpc_message_bytes()),
      arrival_limit_bytes_(
          std::max<size_t>(core.options().machine_memory_bytes / 10, 2 * message_bytes_)),
      thread_(StartSteps("meter", wakeup_, [this] { return Check(); })) {}

void GrpcConnections::Add(const Descriptor& socket) {
  const auto connection =
      std::make_shared<Connection>(core_.client_memory(), socket.get(), EndsOf(socket).remote);
  const MutexLock lock(mutex_);
  if (by_socket_.empty()) wakeup_.Notify();
  if (const auto old = by_socket_.extract(socket.get())) Forget(*old.mapped());
  by_socket_[socket.get()] = by_address_[connection->address] = connection;
}

void GrpcConnections::Forget(const Connection& connection) {
  const auto erase = [&](auto& map, const auto& key) {
    const auto found = map.find(key);
    if (found != map.end() && found->second.get() == &connection) map.erase(found);
  };
  erase(by_address_, connection.address);
  erase(by_socket_, connection.socket);
}

size_t GrpcConnections::Count(size_t limit) {
  const MutexLock lock(mutex_);
  if (by_socket_.size() < limit) return by_socket_.size();
  for (auto next = by_socket_.begin(); next != by_socket_.end();) {
    const std::shared_ptr<Connection> connection = (next++)->second;
    if (!connection->exists()) Forget(*connection);
  }
  return by_socket_.size();
}

void GrpcConnections::CloseAll() {
  const MutexLock lock(mutex_);
  for (const auto& [socket, connection] : by_socket_) connection->Close();
}

absl::Duration GrpcConnections::Check() {
  ClientMemory& memory = core_.client_memory();
  const absl::Duration now = core_.clock().Monotonic();
  const absl::Duration elapsed = now - std::exchange(checked_at_, now);
  std::vector<std::shared_ptr<Connection>> connections;
  {
    const MutexLock lock(mutex_);
    for (const auto& [socket, connection] : by_socket_) connections.push_back(connection);
  }
  size_t arriving = 0;
  std::vector<Connection*> holders;
  for (const std::shared_ptr<Connection>& connection : connections) {
    if (!connection->Measure()) {
      connection->arriving_bytes = 0;
      const MutexLock lock(mutex_);
      Forget(*connection);
    }
    connection->account.Hold(connection->arriving_bytes);
    if (connection->account.empty()) continue;
    arriving += connection->arriving_bytes;
    holders.push_back(connection.get());
    if (!memory.pressed()) continue;
    connection->account.NoteProgress(connection->received_bytes + connection->sent_bytes,
                                     ClientMemory::Awaiting::kClient, elapsed);
  }
  size_t limit = arrival_limit_bytes_;
  if (memory.strict()) limit = std::min(limit, std::max(memory.budget_bytes(), 2 * message_bytes_));
  std::ranges::sort(holders, std::greater(), &Connection::arriving_bytes);
  for (Connection* connection : holders) {
    if (arriving <= limit) break;
    arriving -= connection->arriving_bytes;
    connection->account.Evict("the gRPC requests that are arriving take too much memory");
  }
  if (memory.pressed()) {
    MutexLock lock(mutex_);
    for (Share* share : shares_) share->NoteProgress(*share->known_, elapsed);
    lock.unlock();
    memory.Evict();
  }
  if (connections.empty()) return absl::InfiniteDuration();
  return kCheckInterval + kIntervalPerConnection * connections.size();
}

}  // namespace lapse
