#include "lapse/client.h"

#include <algorithm>
#include <utility>

#include "client/cpp/router.h"
#include "client/cpp/rpc/errors.h"
#include "client/cpp/rpc/stream.h"
#include "common/check.h"
#include "lapse/url.h"

namespace lapse::sdk {
namespace {

absl::StatusOr<internal::Context> MakeContext(std::string_view url, const ClientOptions& options,
                                              bool only_first) {
  LAPSE_ASSIGN_OR_RETURN(const Url parsed, ParseUrl(url));
  internal::Context context{.session = std::make_shared<internal::SessionToken>(),
                            .options = parsed.Over(options)};
  LAPSE_ASSIGN_OR_RETURN(const auto access,
                         internal::LoadAccess(std::exchange(context.options.credentials, {})));
  context.router = internal::Router::Create(access, parsed.addresses, only_first);
  if (only_first) {
    context.only_node = std::make_shared<internal::Connection>(parsed.addresses.front(), access);
  }
  return context;
}

template <typename Response, typename Request>
absl::StatusOr<Response> CallOnlyNode(const internal::Context& context, Request& request,
                                      bool may_write) {
  if constexpr (requires { request.bound(); }) internal::SetBound(context.options.bound, request);
  auto response = context.only_node->Call<Response>(request, context.options.timeout);
  if (!may_write) return response;
  if (!response.ok()) return internal::OfUnaryWrite(response.status());
  context.session->Wrote(internal::FromProto(response->header().position()));
  return response;
}

bool MayWrite(v1::Operation::RequestCase kind) {
  return internal::IsTypedWrite(kind) || kind == v1::Operation::kCommand;
}

}  // namespace

absl::StatusOr<Client> Client::Connect(std::string_view url, const ClientOptions& options) {
  LAPSE_ASSIGN_OR_RETURN(auto context, MakeContext(url, options, /*only_first=*/false));
  return Client(std::move(context));
}

absl::StatusOr<Client> Client::ConnectToNode(std::string_view url, const ClientOptions& options) {
  LAPSE_ASSIGN_OR_RETURN(auto context, MakeContext(url, options, /*only_first=*/true));
  return Client(std::move(context));
}

Client Client::WithTimeout(absl::Duration timeout) const {
  Client copy = *this;
  copy.context_.options.timeout = timeout;
  return copy;
}

Client Client::WithDatabase(uint32_t database) const {
  Client copy = *this;
  copy.context_.options.database = database;
  return copy;
}

Client Client::WithBound(const ReadBound& bound) const {
  Client copy = *this;
  copy.context_.options.bound = bound;
  return copy;
}

Client Client::WithRead(const ReadChoice& read) const {
  Client copy = *this;
  copy.context_.options.read = read;
  return copy;
}

std::string Client::Token() const {
  const Position position = context_.session->latest();
  return position == Position() ? "" : FormatToken(position);
}

Client Client::NewSession() const {
  Client copy = *this;
  copy.context_.session = std::make_shared<internal::SessionToken>();
  return copy;
}

absl::StatusOr<Client> Client::WithToken(std::string_view token) const {
  Client copy = NewSession();
  if (token.empty()) return copy;
  LAPSE_ASSIGN_OR_RETURN(const Position position, ParseToken(token));
  copy.context_.session->Wrote(position);
  if (context_.only_node != nullptr) copy.context_.options.bound.after = position;
  return copy;
}

template <typename Request>
auto Client::Call(Request request, Position* position) const {
  using Kind = internal::OperationKind<Request>;
  using Result = absl::StatusOr<typename Kind::Outcome>;
  if (context_.only_node == nullptr) {
    return context_.router->Run<typename Kind::Outcome>([&](auto done) {
      return std::make_unique<internal::SingleCall<Request>>(context_, std::move(request),
                                                             std::move(done), position);
    });
  }
  request.set_database(context_.options.database);
  auto response = CallOnlyNode<typename Kind::Response>(context_, request, MayWrite(Kind::kCase));
  if (!response.ok()) return Result(std::move(response).status());
  if (position != nullptr) *position = internal::FromProto(response->header().position());
  return Result(internal::TakeResult(*response));
}

absl::StatusOr<std::optional<std::string>> Client::Get(std::string_view key) const {
  return Call(internal::KeyRequest<v1::GetRequest>(key));
}

absl::StatusOr<bool> Client::Set(std::string_view key, std::string_view value,
                                 const SetOptions& options, Position* position) const {
  return Call(internal::SetRequest(key, value, options), position);
}

absl::StatusOr<bool> Client::Delete(std::string_view key, const DeleteOptions& options,
                                    Position* position) const {
  return Call(internal::DeleteRequest(key, options), position);
}

absl::StatusOr<bool> Client::Expire(std::string_view key, Expiry expiry,
                                    const ExpireOptions& options, Position* position) const {
  return Call(internal::ExpireRequest(key, expiry, options), position);
}

absl::StatusOr<bool> Client::Persist(std::string_view key, Position* position) const {
  return Call(internal::KeyRequest<v1::PersistRequest>(key), position);
}

absl::StatusOr<std::optional<absl::Duration>> Client::Ttl(std::string_view key) const {
  return Call(internal::KeyRequest<v1::TtlRequest>(key));
}

absl::StatusOr<int64_t> Client::Increment(std::string_view key, int64_t delta,
                                          Position* position) const {
  return Call(internal::IncrementRequest(key, delta), position);
}

absl::StatusOr<ScanPage> Client::Scan(uint64_t cursor, const ScanOptions& options) const {
  return Call(internal::ScanRequest(cursor, options));
}

absl::StatusOr<Value> Client::Command(const std::vector<std::string>& arguments,
                                      Position* position) const {
  return Call(internal::CommandRequest(arguments), position);
}

absl::StatusOr<BatchResults> Client::Run(Batch batch) const {
  if (context_.only_node == nullptr) {
    return context_.router->Run<BatchResults>([&](auto done) {
      return std::make_unique<internal::BatchCall>(context_, std::move(batch), std::move(done));
    });
  }
  const bool atomic = batch.atomic();
  v1::BatchRequest request;
  *request.mutable_operations() =
      internal::BatchCodec::Encode(std::move(batch), context_.options.database);
  const bool may_write =
      std::ranges::any_of(request.operations(), MayWrite, &v1::Operation::request_case);
  LAPSE_ASSIGN_OR_RETURN(auto response,
                         CallOnlyNode<v1::BatchResponse>(context_, request, may_write));
  return internal::BatchCodec::Decode(internal::AllOf(*response.mutable_results()),
                                      internal::FromProto(response.header().position()), atomic);
}

absl::StatusOr<Watcher> Client::Watch(std::string_view prefix, const WatchOptions& options) const {
  return Watcher::Open(context_, prefix, options);
}

Pipeline Client::OpenPipeline() const {
  ClientOptions options = context_.options;
  // The stream stays with its node, which may stop being the primary.
  if (context_.only_node == nullptr) options.bound.source = ReadSource::kPrimary;
  return {std::make_unique<internal::Stream>(internal::FindPrimary(context_)), context_.session,
          std::move(options)};
}

}  // namespace lapse::sdk
