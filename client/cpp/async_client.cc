#include "lapse/async_client.h"

#include "client/cpp/router.h"

namespace lapse::sdk {
namespace {

using internal::AsFuture;

template <typename Request>
void Start(const internal::Context& context, Request request,
           Callback<internal::OutcomeOf<Request>> done) {
  context.router->Submit(std::make_unique<internal::SingleCall<Request>>(
      context, std::move(request), std::move(done)));
}

}  // namespace

void AsyncClient::Get(std::string_view key, Callback<OptionalBytes> done) const {
  Start(context_, internal::KeyRequest<v1::GetRequest>(key), std::move(done));
}

Future<AsyncClient::OptionalBytes> AsyncClient::Get(std::string_view key) const {
  return AsFuture<OptionalBytes>([&](auto done) { Get(key, std::move(done)); });
}

void AsyncClient::Set(std::string_view key, std::string_view value, const SetOptions& options,
                      Callback<bool> done) const {
  Start(context_, internal::SetRequest(key, value, options), std::move(done));
}

Future<bool> AsyncClient::Set(std::string_view key, std::string_view value,
                              const SetOptions& options) const {
  return AsFuture<bool>([&](auto done) { Set(key, value, options, std::move(done)); });
}

void AsyncClient::Delete(std::string_view key, const DeleteOptions& options,
                         Callback<bool> done) const {
  Start(context_, internal::DeleteRequest(key, options), std::move(done));
}

Future<bool> AsyncClient::Delete(std::string_view key, const DeleteOptions& options) const {
  return AsFuture<bool>([&](auto done) { Delete(key, options, std::move(done)); });
}

void AsyncClient::Expire(std::string_view key, Expiry expiry, const ExpireOptions& options,
                         Callback<bool> done) const {
  Start(context_, internal::ExpireRequest(key, expiry, options), std::move(done));
}

Future<bool> AsyncClient::Expire(std::string_view key, Expiry expiry,
                                 const ExpireOptions& options) const {
  return AsFuture<bool>([&](auto done) { Expire(key, expiry, options, std::move(done)); });
}

void AsyncClient::Persist(std::string_view key, Callback<bool> done) const {
  Start(context_, internal::KeyRequest<v1::PersistRequest>(key), std::move(done));
}

Future<bool> AsyncClient::Persist(std::string_view key) const {
  return AsFuture<bool>([&](auto done) { Persist(key, std::move(done)); });
}

void AsyncClient::Ttl(std::string_view key, Callback<OptionalTtl> done) const {
  Start(context_, internal::KeyRequest<v1::TtlRequest>(key), std::move(done));
}

Future<AsyncClient::OptionalTtl> AsyncClient::Ttl(std::string_view key) const {
  return AsFuture<OptionalTtl>([&](auto done) { Ttl(key, std::move(done)); });
}

void AsyncClient::Increment(std::string_view key, int64_t delta, Callback<int64_t> done) const {
  Start(context_, internal::IncrementRequest(key, delta), std::move(done));
}

Future<int64_t> AsyncClient::Increment(std::string_view key, int64_t delta) const {
  return AsFuture<int64_t>([&](auto done) { Increment(key, delta, std::move(done)); });
}

void AsyncClient::Scan(uint64_t cursor, const ScanOptions& options, Callback<ScanPage> done) const {
  Start(context_, internal::ScanRequest(cursor, options), std::move(done));
}

Future<ScanPage> AsyncClient::Scan(uint64_t cursor, const ScanOptions& options) const {
  return AsFuture<ScanPage>([&](auto done) { Scan(cursor, options, std::move(done)); });
}

void AsyncClient::Command(const std::vector<std::string>& arguments, Callback<Value> done) const {
  Start(context_, internal::CommandRequest(arguments), std::move(done));
}

Future<Value> AsyncClient::Command(const std::vector<std::string>& arguments) const {
  return AsFuture<Value>([&](auto done) { Command(arguments, std::move(done)); });
}

void AsyncClient::Run(Batch batch, Callback<BatchResults> done) const {
  context_.router->Submit(
      std::make_unique<internal::BatchCall>(context_, std::move(batch), std::move(done)));
}

Future<BatchResults> AsyncClient::Run(Batch batch) const {
  return AsFuture<BatchResults>([&](auto done) { Run(std::move(batch), std::move(done)); });
}

}  // namespace lapse::sdk
