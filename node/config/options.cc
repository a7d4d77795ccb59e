#include "node/config/options.h"

#include <algorithm>
#include <filesystem>

#include "common/address.h"

namespace lapse {
namespace {

// The program, its threads and the log's buffers.
constexpr int64_t kFixedMemoryBytes = int64_t{48} << 20;

}  // namespace

std::string PrimaryAddress::ToString() const {
  return host.empty() ? "" : JoinHostPort(host, grpc_port);
}

std::string EtcdEndpoint::url() const {
  return (tls ? "https://" : "http://") + JoinHostPort(host, port);
}

std::string Options::cluster_address() const {
  return JoinHostPort(cluster_host(), public_grpc_port());
}

int64_t Options::client_memory_bytes() const {
  constexpr int64_t kLeastGivenBytes = int64_t{128} << 10;  // As in Redis.
  constexpr int64_t kLeastDerivedBytes = int64_t{16} << 20;
  const int64_t data_bytes = max_memory_bytes() > 0 ? max_memory_bytes() : machine_memory_bytes;
  if (!given_client_memory) {
    return std::min(std::max(data_bytes / 6, kLeastDerivedBytes), machine_memory_bytes / 10);
  }
  const auto [amount, percent] = *given_client_memory;
  return amount == 0 ? 0 : std::max(percent ? data_bytes / 100 * amount : amount, kLeastGivenBytes);
}

int64_t Options::grpc_message_bytes() const {
  // A request is copied several times on its way to the log.
  return given_grpc_message_bytes.value_or(
      std::clamp<int64_t>(machine_memory_bytes / 32, 2 << 20, 64 << 20));
}

std::string Options::cluster_host() const {
  if (!announced_host.empty()) return announced_host;
  if (!peer_host.empty()) return peer_host;
  // Loopback will do only if the node is on nothing else.
  const auto found = std::ranges::find_if_not(bind, IsLoopback);
  const std::string& bound = found == bind.end() ? bind.front() : *found;
  const std::string host = bound.substr(bound.starts_with('-') ? 1 : 0);
  return NamesOneHost(host) ? host : "";
}

// The rest is for the allocator, clients' buffers, scripts and replication.
int64_t Options::max_memory_bytes() const {
  return given_max_memory_bytes.value_or(
      std::max((machine_memory_bytes - kFixedMemoryBytes) / 5 * 3, machine_memory_bytes / 8));
}

int64_t Options::transaction_bytes() const {
  return given_transaction_bytes.value_or(std::min(machine_memory_bytes / 16, int64_t{1} << 30));
}

int64_t Options::script_memory_bytes() const {
  return given_script_memory_bytes.value_or(
      std::clamp(machine_memory_bytes / 32, int64_t{1} << 20, int64_t{256} << 20));
}

int64_t Options::relayed_message_bytes() const {
  return given_relayed_message_bytes.value_or(
      std::clamp(machine_memory_bytes / 32, int64_t{1} << 20, int64_t{32} << 20));
}

int64_t Options::script_cache_bytes() const {
  return given_script_cache_bytes.value_or(
      std::clamp(machine_memory_bytes / 160, int64_t{1} << 20, int64_t{64} << 20));
}

int64_t Options::log_memory_bytes() const {
  constexpr int64_t kLeastBytes = int64_t{4} << 20;
  const int64_t data_bytes = max_memory_bytes() > 0 ? max_memory_bytes() : machine_memory_bytes;
  return std::max(std::min(data_bytes / 16, machine_memory_bytes / 32), kLeastBytes);
}

int64_t Options::capacity_bytes() const {
  constexpr int64_t kMib = int64_t{1} << 20;
  const int64_t usual =
      std::max(machine_memory_bytes / 16 * 15 - 32 * kMib, machine_memory_bytes / 4);
  // A node that was told to hold more must be able to load that again, with its last writes.
  const int64_t most = machine_memory_bytes - 16 * kMib;
  const int64_t limit = std::min(max_memory_bytes(), most);
  return std::max(usual, limit + std::min(limit / 16, most - limit));
}

std::string PathFrom(const std::string& dir, const std::string& path) {
  return dir == "." ? path : (std::filesystem::path(dir) / path).native();
}

bool BindsOnlyLoopback(const Options& options) {
  return std::ranges::all_of(options.bind, IsLoopback);
}

bool BreaksProtectedMode(const Options& options) {
  return options.protected_mode && options.password.value().empty() && !BindsOnlyLoopback(options);
}

}  // namespace lapse
