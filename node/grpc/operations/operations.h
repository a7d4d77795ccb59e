#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "lapse/v1/cache.pb.h"
#include "node/exec/gate.h"
#include "node/grpc/operations/encoded_results.h"
#include "storage/keyspace/lookahead.h"

namespace lapse {

// Turns CacheService's requests into commands, and their replies into responses. For one thread.
class Operations {
 public:
  Operations(Core& core, const CommandTable& commands);

  // If it leaves `session` parked, call it again later with the same three. Otherwise
  // the response has its header, and may be sent once
  // WriteAdmission::CanSendReply(session.barrier).
  template <typename Request, typename Response>
  absl::Status Handle(const Request& request, Response& response, Session& session) {
    if (!session.parking) {
      // A call that lacks the password does not get this far.
      session = {.logged_in = true,
                 .stateless = true,
                 .reply_room = max_message_bytes_ - kEnvelopeBytes,
                 .ask_address = std::move(session.ask_address),
                 .memory = session.memory};
    }
    session_ = &session;
    // The last call may have ended with std::bad_alloc.
    key_ = nullptr;
    plan_ = nullptr;
    outer_ = nullptr;
    batch_bound_ = nullptr;
    waited_in_vain_ = false;
    absl::Status status = Run(request, response);
    gate_.EndBatch();
    if (!status.ok()) return status;
    *response.mutable_header() = gate_.core().Header();
    return CheckSize(response.ByteSizeLong());
  }

  Gate& gate() { return gate_; }

 private:
  using OperationList = google::protobuf::RepeatedPtrField<v1::Operation>;

  // Room for a header, and for what surrounds a value.
  static constexpr size_t kEnvelopeBytes = 64;

  absl::Status Run(const v1::GetRequest& request, v1::GetResponse& response);
  absl::Status Run(const v1::SetRequest& request, v1::SetResponse& response);
  absl::Status Run(const v1::DeleteRequest& request, v1::DeleteResponse& response);
  absl::Status Run(const v1::ExpireRequest& request, v1::ExpireResponse& response);
  absl::Status Run(const v1::PersistRequest& request, v1::PersistResponse& response);
  absl::Status Run(const v1::TtlRequest& request, v1::TtlResponse& response);
  absl::Status Run(const v1::IncrementRequest& request, v1::IncrementResponse& response);
  absl::Status Run(const v1::ScanRequest& request, v1::ScanResponse& response);
  absl::Status Run(const v1::CommandRequest& request, v1::CommandResponse& response);
  absl::Status Run(const v1::BatchRequest& request, EncodedResults& response);
  absl::Status Run(const v1::PipelineRequest& request, EncodedResults& response);

  absl::Status Run(const v1::AtomicRequest& request, v1::AtomicResponse& response);

  template <typename Request>
  absl::Status Bind(const Request& request) {
    if (plan_ != nullptr || outer_ != nullptr) {
      return request.has_bound() ? absl::InvalidArgumentError("it has a bound of its own")
                                 : absl::OkStatus();
    }
    return SetBound(request.has_bound() ? &request.bound() : batch_bound_);
  }
  absl::Status SetBound(const v1::ReadBound* bound);
  absl::Status RunAll(const OperationList& operations, EncodedResults& results);
  absl::Status RunOne(const v1::Operation& operation, v1::Result& result);
  void SetError(const absl::Status& status, v1::Result& result);
  absl::Status CheckRoomForResults(const OperationList& operations) const;
  // Checks the operations as far as that can be done without running them.
  absl::Status MakePlan(const OperationList& operations, Plan& plan);
  absl::Status AddToPlan();
  // Puts the keys of some operations from `first` on in the lookahead.
  void LookAhead(const OperationList& operations, int first);
  // Runs arguments_. While there is a plan_ it only adds them to that, and returns CANCELLED.
  absl::Status Execute(uint32_t database, v1::Value& value);
  absl::Status CheckSize(size_t response_bytes) const;

  Gate gate_;
  Lookahead lookahead_;
  const HashedKey* key_ = nullptr;  // Of the running operation, if it came through the lookahead.
  Session* session_ = nullptr;
  const v1::ReadBound* batch_bound_ = nullptr;
  bool waited_in_vain_ = false;
  // An atomic operation goes through its parts twice: with the first set, and with the second.
  Plan* plan_ = nullptr;
  const Call* outer_ = nullptr;
  const size_t max_message_bytes_;
  std::vector<std::string_view> arguments_;
  v1::Value value_;
};

}  // namespace lapse
