#include "lapse/batch.h"

#include "client/cpp/rpc/messages.h"

namespace lapse::sdk {

Batch::Batch() = default;
Batch::Batch(BatchOptions options) : options_(options) {}
Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

Slot<std::optional<std::string>> Batch::Get(std::string_view key) {
  *Add().mutable_get() = internal::KeyRequest<v1::GetRequest>(key);
  return {size() - 1};
}

Slot<bool> Batch::Set(std::string_view key, std::string_view value, const SetOptions& options) {
  *Add().mutable_set() = internal::SetRequest(key, value, options);
  return {size() - 1};
}

Slot<bool> Batch::Delete(std::string_view key, const DeleteOptions& options) {
  *Add().mutable_delete_() = internal::DeleteRequest(key, options);
  return {size() - 1};
}

Slot<bool> Batch::Expire(std::string_view key, Expiry expiry, const ExpireOptions& options) {
  *Add().mutable_expire() = internal::ExpireRequest(key, expiry, options);
  return {size() - 1};
}

Slot<bool> Batch::Persist(std::string_view key) {
  *Add().mutable_persist() = internal::KeyRequest<v1::PersistRequest>(key);
  return {size() - 1};
}

Slot<std::optional<absl::Duration>> Batch::Ttl(std::string_view key) {
  *Add().mutable_ttl() = internal::KeyRequest<v1::TtlRequest>(key);
  return {size() - 1};
}

Slot<int64_t> Batch::Increment(std::string_view key, int64_t delta) {
  *Add().mutable_increment() = internal::IncrementRequest(key, delta);
  return {size() - 1};
}

Slot<ScanPage> Batch::Scan(uint64_t cursor, const ScanOptions& options) {
  *Add().mutable_scan() = internal::ScanRequest(cursor, options);
  return {size() - 1};
}

Slot<Value> Batch::Command(const std::vector<std::string>& arguments) {
  *Add().mutable_command() = internal::CommandRequest(arguments);
  return {size() - 1};
}

size_t Batch::size() const {
  return request_ == nullptr ? 0 : static_cast<size_t>(request_->operations_size());
}

v1::Operation& Batch::Add() {
  if (request_ == nullptr) request_ = std::make_unique<v1::BatchRequest>();
  return *request_->add_operations();
}

absl::Status BatchResults::FirstError() const {
  for (const Result& result : results_) {
    if (const auto* error = std::get_if<absl::Status>(&result)) return *error;
  }
  return absl::OkStatus();
}

}  // namespace lapse::sdk
