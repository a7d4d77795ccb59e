#include "node/upstream/etcd_diagnosis.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "node/upstream/peer_diagnosis.h"

namespace lapse {
namespace {

constexpr absl::Duration kEtcdDiagnosisInterval = absl::Seconds(5);

constexpr TlsAdvice kEtcdTlsAdvice{.if_unexpected = "give it as https:// in etcd-endpoints",
                                   .if_missing = "give it as http:// in etcd-endpoints",
                                   .host_option = "etcd-endpoints",
                                   .authorities_option = "etcd-ca-cert-file",
                                   .identity_options = "etcd-cert-file and etcd-key-file",
                                   .peer_authorities = "its --trusted-ca-file"};

}  // namespace

bool EtcdSays(const grpc::Status& status, const char* words) {
  return absl::StrContains(status.error_message(), words);
}

bool EtcdWantsLogin(const grpc::Status& status) {
  return EtcdSays(status, "invalid auth token") || EtcdSays(status, "revision in header is old") ||
         EtcdSays(status, "revision of auth store is old") ||
         EtcdSays(status, "user name is empty");
}

bool EtcdDenies(const grpc::Status& status) {
  return EtcdSays(status, "etcdserver: authentication failed") ||
         EtcdSays(status, "etcdserver: permission denied");
}

std::string EtcdDiagnosis::Explain(const grpc::Status& status, const std::string& prefix,
                                   absl::Duration timeout) {
  const std::string& message = status.error_message();
  const auto says = [&](const char* words) { return EtcdSays(status, words); };
  if (says("user name is empty")) return "wants a user: set etcd-user and etcd-password";
  if (says("authentication failed")) return "refuses etcd-user or etcd-password";
  if (EtcdDenies(status)) {
    return "denies this user: it needs a role with readwrite on the prefix " + prefix;
  }
  if (says("etcdserver:")) return "answers: " + message;
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) {
    return "does not answer within " + absl::FormatDuration(timeout);
  }
  if (status.error_code() != grpc::UNAVAILABLE || says("http1.x")) {
    return "is not the client port of an etcd with the v3 API: " + message;
  }
  if (says("Connection refused")) return "refuses the connection";
  if (clock_.Monotonic() >= check_tls_at_) {
    tls_fault_ = DiagnoseTls(endpoint_.host, endpoint_.port, tls_, kEtcdTlsAdvice, {});
    check_tls_at_ = clock_.Monotonic() + kEtcdDiagnosisInterval;
  }
  if (tls_fault_) return *tls_fault_;
  // An etcd without TLS answers the handshake with nothing that a diagnosis could read.
  if (endpoint_.tls && says("failed to connect") &&
      (says("Socket closed") || says("reset by peer"))) {
    return absl::StrCat("hangs up on TLS: if it has none, ", kEtcdTlsAdvice.if_missing);
  }
  if (says("Failed parsing HTTP/2")) return "is not the client port of an etcd: it has no gRPC";
  return "cannot be reached, or is no etcd client port: " + message;
}

}  // namespace lapse
