#include "lapse/client.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/messages.h"
#include "common/check.h"

namespace lapse::sdk {

Client::Client(std::shared_ptr<internal::Connection> connection, const ClientOptions& options)
    : connection_(std::move(connection)), options_(options) {}

absl::StatusOr<Client> Client::ConnectToNode(std::string_view url, const ClientOptions& options) {
  LAPSE_ASSIGN_OR_RETURN(auto connection, internal::Connection::Create(url));
  return Client(std::move(connection), options);
}

Client Client::WithTimeout(absl::Duration timeout) const {
  Client copy = *this;
  copy.options_.timeout = timeout;
  return copy;
}

Client Client::WithDatabase(uint32_t database) const {
  Client copy = *this;
  copy.options_.database = database;
  return copy;
}

Client Client::WithBound(const ReadBound& bound) const {
  Client copy = *this;
  copy.options_.bound = bound;
  return copy;
}

template <typename Response, typename Request>
auto Client::Call(Request request, Position* position) const {
  request.set_database(options_.database);
  if constexpr (requires { request.bound(); }) internal::SetBound(options_.bound, request);
  absl::StatusOr<Response> response = connection_->Call<Response>(request, options_.timeout);
  using Result = absl::StatusOr<decltype(internal::TakeResult(*response))>;
  if (!response.ok()) return Result(std::move(response).status());
  if (position != nullptr) *position = internal::FromProto(response->header().position());
  return Result(internal::TakeResult(*response));
}

absl::StatusOr<std::optional<std::string>> Client::Get(std::string_view key) const {
  return Call<v1::GetResponse>(internal::KeyRequest<v1::GetRequest>(key));
}

absl::StatusOr<bool> Client::Set(std::string_view key, std::string_view value,
                                 const SetOptions& options, Position* position) const {
  return Call<v1::SetResponse>(internal::SetRequest(key, value, options), position);
}

absl::StatusOr<bool> Client::Delete(std::string_view key, const DeleteOptions& options,
                                    Position* position) const {
  return Call<v1::DeleteResponse>(internal::DeleteRequest(key, options), position);
}

absl::StatusOr<bool> Client::Expire(std::string_view key, Expiry expiry,
                                    const ExpireOptions& options, Position* position) const {
  return Call<v1::ExpireResponse>(internal::ExpireRequest(key, expiry, options), position);
}

absl::StatusOr<bool> Client::Persist(std::string_view key, Position* position) const {
  return Call<v1::PersistResponse>(internal::KeyRequest<v1::PersistRequest>(key), position);
}

absl::StatusOr<std::optional<absl::Duration>> Client::Ttl(std::string_view key) const {
  return Call<v1::TtlResponse>(internal::KeyRequest<v1::TtlRequest>(key));
}

absl::StatusOr<int64_t> Client::Increment(std::string_view key, int64_t delta,
                                          Position* position) const {
  return Call<v1::IncrementResponse>(internal::IncrementRequest(key, delta), position);
}

absl::StatusOr<ScanPage> Client::Scan(uint64_t cursor, const ScanOptions& options) const {
  return Call<v1::ScanResponse>(internal::ScanRequest(cursor, options));
}

absl::StatusOr<Value> Client::Command(const std::vector<std::string>& arguments,
                                      Position* position) const {
  return Call<v1::CommandResponse>(internal::CommandRequest(arguments), position);
}

absl::StatusOr<BatchResults> Client::Run(Batch batch) const {
  v1::BatchRequest request;
  *request.mutable_operations() = internal::BatchCodec::Encode(std::move(batch), options_.database);
  internal::SetBound(options_.bound, request);
  LAPSE_ASSIGN_OR_RETURN(v1::BatchResponse response,
                         connection_->Call<v1::BatchResponse>(request, options_.timeout));
  return internal::BatchCodec::Decode(std::move(*response.mutable_results()), response.header());
}

Pipeline Client::OpenPipeline() const { return {connection_->OpenStream(), options_}; }

}  // namespace lapse::sdk
