// One call of the SDK, from its encoding until its callback.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/rpc/connection.h"
#include "client/cpp/rpc/instant.h"
#include "client/cpp/rpc/messages.h"
#include "client/cpp/session_token.h"
#include "lapse/async_client.h"

namespace lapse::sdk::internal {

struct Answer {
  Results results;
  Position position;
  bool from_primary = false;
  const std::shared_ptr<Connection>& connection;
};

struct Call {
  explicit Call(const Context& context);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  // One of these two keeps the outcome.
  virtual void Take(const Answer& answer) = 0;
  virtual void Fail(absl::Status status) = 0;
  // Hands it to the caller.
  virtual void Deliver() = 0;

  // Each encodes what the call runs.
  void SetOperation(v1::Operation::RequestCase kind, const google::protobuf::MessageLite& request);
  void SetOperations(BatchCodec::Operations batch);
  void NoteOperation(const v1::Operation& operation);
  void NoteCommand(const v1::CommandRequest& request);

  // A PipelineRequest with no bound. Several, end to end, are one too.
  std::string encoded;
  size_t bytes = 0;  // Its size, even if it is too large to encode.
  size_t operations = 0;
  // Its one operation is made of others, which are the ones that `writes` counts.
  bool atomic = false;
  // How many may change something. It lacks the `commands` until they have been looked up.
  size_t writes = 0;
  std::vector<std::string> commands;

  Instant begun = Now();
  absl::Duration timeout;
  Instant deadline;
  std::shared_ptr<SessionToken> session;
  ReadBound bound;
  bool follows_session = false;  // The bound's position is the session's.
  bool primary_only = false;
  // It may wait on the node or fill a whole response, and so shares no stream.
  bool alone = false;

  // Of its attempts so far.
  bool in_doubt = false;
  bool refused_by_replica = false;
  uint8_t attempts = 0;
  Instant not_before;
  absl::Status last_error;
};

template <typename T>
class CallFor : public Call {
 public:
  CallFor(const Context& context, Callback<T> done) : Call(context), done_(std::move(done)) {}

  void Fail(absl::Status status) final { outcome_ = std::move(status); }
  void Deliver() final {
    if (done_) done_(std::move(outcome_));
  }

 protected:
  absl::StatusOr<T> outcome_;

 private:
  Callback<T> done_;
};

template <typename Request>
using OutcomeOf = typename OperationKind<Request>::Outcome;

template <typename Request>
class SingleCall final : public CallFor<OutcomeOf<Request>> {
 public:
  using Kind = OperationKind<Request>;

  SingleCall(const Context& context, Request request, Callback<OutcomeOf<Request>> done,
             Position* position = nullptr)
      : CallFor<OutcomeOf<Request>>(context, std::move(done)), position_(position) {
    request.set_database(context.options.database);
    if constexpr (Kind::kCase == v1::Operation::kCommand) this->NoteCommand(request);
    this->SetOperation(Kind::kCase, request);
  }

  void Take(const Answer& answer) override {
    v1::Result& result = *answer.results.front();
    if (static_cast<int>(result.response_case()) != Kind::kCase) return this->Fail(ErrorOf(result));
    this->outcome_ = TakeResult(Kind::In(result));
    if (position_ != nullptr) *position_ = answer.position;
  }

 private:
  Position* position_;
};

class BatchCall final : public CallFor<BatchResults> {
 public:
  BatchCall(const Context& context, Batch batch, Callback<BatchResults> done)
      : CallFor(context, std::move(done)) {
    atomic = batch.atomic();
    SetOperations(BatchCodec::Encode(std::move(batch), context.options.database));
  }

  void Take(const Answer& answer) override {
    outcome_ = BatchCodec::Decode(answer.results, answer.position, atomic);
  }
};

// Runs nothing, and tells which node answered as the primary.
class PrimaryCall final : public CallFor<std::shared_ptr<Connection>> {
 public:
  PrimaryCall(const Context& context, Callback<std::shared_ptr<Connection>> done)
      : CallFor(context, std::move(done)) {
    primary_only = true;
    follows_session = false;
  }

  void Take(const Answer& answer) override { outcome_ = answer.connection; }
};

}  // namespace lapse::sdk::internal
