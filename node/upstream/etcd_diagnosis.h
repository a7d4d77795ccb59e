#pragma once

#include <grpcpp/support/status.h>

#include <optional>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "common/clock.h"
#include "node/config/options.h"
#include "node/net/tls_files.h"

namespace lapse {

// etcd tells its errors apart only by their words.
bool EtcdSays(const grpc::Status& status, const char* words);
// The token has expired, etcd's users have changed, or it has only now begun to ask for one.
bool EtcdWantsLogin(const grpc::Status& status);
// It refuses the user, or what the user asked for.
bool EtcdDenies(const grpc::Status& status);

// Says why calls to one endpoint of etcd fail, and gives the remedy. For one thread.
class EtcdDiagnosis {
 public:
  // `tls` is null for a plain endpoint.
  EtcdDiagnosis(EtcdEndpoint endpoint, const TlsFiles* tls, const Clock& clock)
      : endpoint_(std::move(endpoint)), tls_(tls), clock_(clock) {}

  // What comes after the endpoint in a sentence. It may try a handshake, as DiagnoseTls() does.
  // `prefix` and `timeout` are those of the call.
  std::string Explain(const grpc::Status& status, const std::string& prefix,
                      absl::Duration timeout);

 private:
  const EtcdEndpoint endpoint_;
  const TlsFiles* const tls_;
  const Clock& clock_;
  std::optional<std::string> tls_fault_;
  absl::Duration check_tls_at_ = -absl::InfiniteDuration();
};

}  // namespace lapse
