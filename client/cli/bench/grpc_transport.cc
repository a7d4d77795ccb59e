// A connection is a Pipeline stream on a socket of its own, and a batch is one message.
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "client/cli/bench/transport.h"
#include "client/cpp/rpc/connection.h"
#include "client/cpp/rpc/errors.h"
#include "client/cpp/rpc/exchange.h"
#include "client/cpp/rpc/instant.h"
#include "client/cpp/rpc/messages.h"
#include "common/check.h"
#include "google/protobuf/arena.h"

namespace lapse::cli::bench {
namespace {

namespace rpc = sdk::internal;

// gRPC's waits overrun by up to this, which would count as latency. So the rest is spent polling.
constexpr absl::Duration kGrpcTimerError = absl::Milliseconds(2);

// A request with one operation. Joined, the bytes of several are a request with all of them.
std::string FormatOperation(const std::string& key, const std::optional<std::string>& value,
                            const Data& data, const sdk::ClientOptions& client) {
  v1::PipelineRequest request;
  v1::Operation& operation = *request.add_operations();
  if (value.has_value()) {
    sdk::SetOptions options;
    if (data.ttl.has_value()) options.expiry = *data.ttl;
    v1::SetRequest& set = *operation.mutable_set() = rpc::SetRequest(key, *value, options);
    set.set_database(client.database);
  } else {
    v1::GetRequest& get = *operation.mutable_get() = rpc::KeyRequest<v1::GetRequest>(key);
    get.set_database(client.database);
    rpc::SetBound(client.bound, get);
  }
  return request.SerializeAsString();
}

Reply ReplyOf(const v1::Result& result) {
  using enum Reply::Kind;
  if (result.has_get()) return {result.get().has_value() ? kValue : kMiss, result.get().value()};
  if (result.set().applied()) return {kStored};
  if (result.has_error()) return {kError, result.error().message()};
  return {kError, "the reply is to another kind of request"};
}

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(std::string address, const sdk::ClientOptions& client, const Data& data)
      : address_(std::move(address)), encoder_(data, [&](const auto& key, const auto& value) {
          return FormatOperation(key, value, data, client);
        }) {}

  // Opens a stream, and has it answer an empty batch.
  absl::Status AddStream(std::shared_ptr<const rpc::Access> access, absl::Duration timeout) {
    Stream& stream = streams_.emplace_back(*this, streams_.size(), std::move(access));
    const rpc::Instant give_up_at = rpc::Now() + rpc::Bounded(timeout);
    const auto await = [&](const auto& ready) {
      while (failure_.ok() && !ready()) {
        const auto event = queue_.Wait(give_up_at);
        if (!event.has_value()) return rpc::TimedOut(address_, timeout);
        queue_.Dispatch(*event);
      }
      return failure_;
    };
    LAPSE_RETURN_IF_ERROR(await([&] { return stream.exchange.writable(); }));
    LAPSE_RETURN_IF_ERROR(Send(stream.number, {}));
    LAPSE_RETURN_IF_ERROR(await([&] { return !stream.batch && stream.exchange.writable(); }));
    answered_.clear();
    return absl::OkStatus();
  }

  absl::Status Send(size_t connection, std::span<const Request> batch) override {
    Stream& stream = streams_[connection];
    stream.batch = batch;
    message_.Clear();
    encoder_.Append(batch, message_);
    // If it is not, it has failed, and will soon say why.
    if (stream.exchange.writable()) stream.exchange.Write(message_.view());
    return absl::OkStatus();
  }

  absl::Status Poll(absl::Duration patience, Listener& listener) override {
    const auto event =
        queue_.Wait(rpc::Now() + absl::ToChronoNanoseconds(patience - kGrpcTimerError));
    if (!event.has_value()) return absl::OkStatus();
    listener_ = &listener;
    queue_.Dispatch(*event);
    // gRPC may report an answer before the end of the write that it answers.
    std::erase_if(answered_, [&](size_t number) {
      const bool idle = streams_[number].exchange.writable();
      if (idle) listener.OnIdle(number);
      return idle;
    });
    return failure_;
  }

 private:
  struct Stream final : rpc::Exchange::Listener {
    Stream(GrpcTransport& transport, size_t place, std::shared_ptr<const rpc::Access> access)
        : owner(transport),
          number(place),
          exchange(owner.queue_,
                   std::make_shared<rpc::Connection>(owner.address_, std::move(access)),
                   rpc::kPipelineMethod, *this) {}

    void OnMessage(std::string_view message) override { owner.Take(*this, message); }
    void OnEnd(const absl::Status& status) override { owner.failure_.Update(status); }

    GrpcTransport& owner;
    const size_t number;
    rpc::Exchange exchange;
    std::optional<std::span<const Request>> batch;  // Unset once it is answered.
  };

  void Take(Stream& stream, std::string_view message) {
    arena_.Reset();
    auto& response = *google::protobuf::Arena::CreateMessage<v1::PipelineResponse>(&arena_);
    const auto batch = std::exchange(stream.batch, std::nullopt);
    if (!batch.has_value() || !response.ParseFromArray(message.data(), std::ssize(message)) ||
        response.results_size() != std::ssize(*batch)) {
      return failure_.Update(absl::InternalError(address_ + " sent an answer that fits no batch"));
    }
    for (int i = 0; i < response.results_size(); ++i) {
      listener_->OnReply((*batch)[i], ReplyOf(response.results(i)));
    }
    answered_.push_back(stream.number);
  }

  const std::string address_;
  const Encoder encoder_;
  ByteBuffer message_;
  google::protobuf::Arena arena_;
  Listener* listener_ = nullptr;
  absl::Status failure_;
  rpc::EventQueue queue_;
  std::deque<Stream> streams_;
  std::vector<size_t> answered_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> ConnectOverGrpc(const std::string& address,
                                                           const sdk::ClientOptions& client,
                                                           const Options& options) {
  LAPSE_ASSIGN_OR_RETURN(const auto access, rpc::LoadAccess(client.credentials));
  auto transport = std::make_unique<GrpcTransport>(address, client, options.data);
  for (size_t i = 0; i < options.load.connections; ++i) {
    LAPSE_RETURN_IF_ERROR(transport->AddStream(access, client.timeout));
  }
  return transport;
}

}  // namespace lapse::cli::bench
