#include "node/upstream/peer_diagnosis.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <future>
#include <memory>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/descriptor.h"
#include "common/text.h"

namespace lapse {
namespace {

constexpr std::chrono::milliseconds kPatience{500};
constexpr std::chrono::milliseconds kStopCheckInterval{10};
constexpr size_t kMaxProbeBytes = size_t{16} << 10;
// A web server waits for the blank line, which a RESP server skips.
constexpr std::string_view kQuestion = "INFO server\r\n\r\n";

constexpr TlsAdvice kAdvice{.if_unexpected = "set tls-replication yes",
                            .if_missing = "set grpc-tls yes there, or tls-replication no here",
                            .host_option = "replicaof",
                            .authorities_option = "tls-ca-cert-file",
                            .identity_options = "tls-cert-file and tls-key-file",
                            .peer_authorities = "that node's tls-ca-cert-file"};

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

// Whether more would tell nothing new. Only a RESP string may come in parts that matter.
bool IsComplete(std::string_view answer) {
  return !answer.starts_with('$') || answer.ends_with("\r\n\r\n") ||
         answer.size() >= kMaxProbeBytes;
}

// One question to one host and port.
class Inquiry {
 public:
  explicit Inquiry(std::stop_token stop) : stop_(std::move(stop)) {}

  // Empty if no complete answer comes.
  std::string Ask(const std::string& host, int64_t port) const {
    const Descriptor peer = Connect(host, port);
    const bool asked =
        peer && send(peer.get(), kQuestion.data(), kQuestion.size(), MSG_NOSIGNAL) > 0;
    return asked ? ReadAnswer(peer) : "";
  }

  Descriptor Connect(const std::string& host, int64_t port) const {
    const Addresses addresses = Resolve(host, port);
    for (const addrinfo* address = addresses.get(); address != nullptr && !over();
         address = address->ai_next) {
      Descriptor peer(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
      if (!peer) continue;
      const bool dialled =
          connect(peer.get(), address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS;
      // Sending nothing fails if the connection was refused.
      if (dialled && Await(peer, POLLOUT) && send(peer.get(), "", 0, MSG_NOSIGNAL) == 0) {
        return peer;
      }
    }
    return {};
  }

  bool Await(const Descriptor& peer, short events) const {
    pollfd watched{.fd = peer.get(), .events = events};
    while (!over()) {
      if (poll(&watched, 1, kStopCheckInterval.count()) > 0) return true;
    }
    return false;
  }

 private:
  bool over() const {
    return stop_.stop_requested() || std::chrono::steady_clock::now() >= deadline_;
  }

  // A lookup cannot be interrupted, so it has a thread that can be left behind.
  Addresses Resolve(const std::string& host, int64_t port) const {
    std::packaged_task<Addresses()> lookup([host, port] {
      const addrinfo hints{.ai_socktype = SOCK_STREAM};
      addrinfo* found = nullptr;
      const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
      return Addresses(error == 0 ? found : nullptr, freeaddrinfo);
    });
    std::future<Addresses> result = lookup.get_future();
    std::thread thread(std::move(lookup));
    while (result.wait_for(kStopCheckInterval) != std::future_status::ready) {
      if (!over()) continue;
      thread.detach();
      return {nullptr, freeaddrinfo};
    }
    thread.join();
    return result.get();
  }

  std::string ReadAnswer(const Descriptor& peer) const {
    std::string answer;
    std::array<char, 4096> block{};
    while (Await(peer, POLLIN)) {
      const ssize_t count = recv(peer.get(), block.data(), block.size(), 0);
      if (count <= 0) break;
      if (IsComplete(answer.append(block.data(), count))) return answer;
    }
    return "";
  }

  const std::stop_token stop_;
  const std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + kPatience;
};

// Empty if INFO's text lacks the field.
std::string_view FieldOf(std::string_view info, const char* name) {
  const std::string label = absl::StrCat("\n", name, ":");
  const size_t at = info.find(label);
  if (at == std::string_view::npos) return {};
  info.remove_prefix(at + label.size());
  return info.substr(0, info.find('\r'));
}

// Such a server's first frame is its SETTINGS, which is short and has type 4.
bool IsHttp2(std::string_view answer) {
  return answer.size() > 3 && answer[0] == 0 && answer[1] == 0 && answer[3] == 4;
}

// From Lapse's `tls-port`, or the alert of another TLS server.
bool WantsTls(std::string_view answer) {
  return answer.starts_with("-ERR this port speaks TLS") || answer.starts_with("\x15\x03");
}

std::optional<std::string> ExplainLapse(const PrimaryAddress& primary, std::string_view info) {
  const std::optional<int64_t> grpc_port = ParseInteger(FieldOf(info, "grpc_port"));
  if (!grpc_port || (primary.resp_port && grpc_port == primary.grpc_port)) return std::nullopt;
  const std::string remedy = "use replicaof grpc://" + JoinHostPort(primary.host, *grpc_port);
  if (!primary.resp_port) return "is a Lapse node's RESP port, not its gRPC port: " + remedy;
  return absl::StrCat("is a Lapse node whose grpc-port is not port + ", kGrpcPortOffset, ": ",
                      remedy);
}

// What follows the address in a sentence. Nothing, if a primary that is well could answer so.
std::optional<std::string> Explain(const PrimaryAddress& primary, std::string_view answer) {
  if (answer.empty() || answer.starts_with("-ERR max number of clients")) return std::nullopt;
  if (FieldOf(answer, "server_name") == "lapse") return ExplainLapse(primary, answer);
  if (WantsTls(answer) || answer.starts_with("-NOAUTH")) {
    return absl::StrCat("wants ", WantsTls(answer) ? "TLS" : "a password",
                        ", and gRPC gets no answer. If it is a Redis server, "
                        "Lapse cannot follow it. If it is Lapse, see that its grpc-port is ",
                        primary.grpc_port, " and has room");
  }
  if (!FieldOf(answer, "redis_version").empty() || answer.starts_with("-DENIED")) {
    return "is a Redis server, not Lapse: a Lapse replica can follow only a Lapse node";
  }
  if (IsHttp2(answer)) {
    if (!primary.resp_port) return std::nullopt;
    return "is a gRPC port, not a RESP port: if it is Lapse's, use replicaof grpc://" +
           JoinHostPort(primary.host, *primary.resp_port);
  }
  if (answer.starts_with("HTTP/") || answer.starts_with('<')) {
    return "is an HTTP server, not Lapse";
  }
  return "is not Lapse: it answers " + Quoted(answer.substr(0, answer.find_first_of("\r\n")));
}

}  // namespace

std::optional<std::string> DiagnoseTls(const std::string& host, int64_t port, const TlsFiles* tls,
                                       const TlsAdvice& advice, const std::stop_token& stop) {
  const Inquiry inquiry(stop);
  const Descriptor peer = inquiry.Connect(host, port);
  if (!peer) return std::nullopt;
  return DiagnoseHandshake(peer.get(), host, tls, advice,
                           [&](short events) { return inquiry.Await(peer, events); });
}

std::optional<std::string> DiagnosePeer(const PrimaryAddress& primary, const TlsFiles* tls,
                                        const std::stop_token& stop) {
  if (const auto finding = DiagnoseTls(primary.host, primary.grpc_port, tls, kAdvice, stop)) {
    return JoinHostPort(primary.host, primary.grpc_port) + " " + *finding;
  }
  const int64_t port = primary.resp_port.value_or(primary.grpc_port);
  const std::optional<std::string> finding =
      Explain(primary, Inquiry(stop).Ask(primary.host, port));
  if (!finding) return std::nullopt;
  return JoinHostPort(primary.host, port) + " " + *finding;
}

}  // namespace lapse
