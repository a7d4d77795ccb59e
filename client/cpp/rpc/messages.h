// Translates between the SDK's types and CacheService's messages, for single calls and batches
// alike. A request's database is left for the caller to set.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/batch.h"
#include "lapse/types.h"
#include "lapse/v1/cache.pb.h"

namespace lapse::sdk::internal {

absl::Duration FromProto(const google::protobuf::Duration& duration);
Position FromProto(const v1::Position& position);

// For an enum that is numbered as the protocol's, up to `last`. A newer node may send more.
template <typename Enum>
Enum EnumOf(int number, Enum last) {
  return number >= 0 && number <= static_cast<int>(last) ? static_cast<Enum>(number)
                                                         : Enum::kUnknown;
}

// A time past what the message can hold stays out of range, and so the node refuses it.
void ToProto(absl::Duration duration, google::protobuf::Duration& out);
void ToProto(const Position& position, v1::Position& out);
void ToProto(const ReadBound& bound, v1::ReadBound& out);

// Leaves out a bound that says nothing.
template <typename Request>
void SetBound(const ReadBound& bound, Request& request) {
  if (bound != ReadBound()) ToProto(bound, *request.mutable_bound());
}

// For the requests that hold only a key, and as the start of the others.
template <typename Request>
Request KeyRequest(std::string_view key) {
  Request request;
  request.set_key(key.data(), key.size());
  return request;
}

v1::SetRequest SetRequest(std::string_view key, std::string_view value, const SetOptions& options);
v1::DeleteRequest DeleteRequest(std::string_view key, const DeleteOptions& options);
v1::ExpireRequest ExpireRequest(std::string_view key, Expiry expiry, const ExpireOptions& options);
v1::IncrementRequest IncrementRequest(std::string_view key, int64_t delta);
v1::ScanRequest ScanRequest(uint64_t cursor, const ScanOptions& options);
v1::CommandRequest CommandRequest(const std::vector<std::string>& arguments);

// These move the bytes out of `response`.
std::optional<std::string> TakeResult(v1::GetResponse& response);
ScanPage TakeResult(v1::ScanResponse& response);
Value TakeResult(v1::CommandResponse& response);

std::optional<absl::Duration> TakeResult(const v1::TtlResponse& response);
inline bool TakeResult(const v1::SetResponse& response) { return response.applied(); }
inline bool TakeResult(const v1::DeleteResponse& response) { return response.deleted(); }
inline bool TakeResult(const v1::ExpireResponse& response) { return response.applied(); }
inline bool TakeResult(const v1::PersistResponse& response) { return response.applied(); }
inline int64_t TakeResult(const v1::IncrementResponse& response) { return response.value(); }

// Where a request stands in an Operation, and its response in a Result.
template <typename Request>
struct OperationKind;

#define LAPSE_OPERATION(Name, field)                                              \
  template <>                                                                     \
  struct OperationKind<v1::Name##Request> {                                       \
    using Response = v1::Name##Response;                                          \
    using Outcome = decltype(TakeResult(std::declval<Response&>()));              \
    static constexpr v1::Operation::RequestCase kCase = v1::Operation::k##Name;   \
    static Response& In(v1::Result& result) { return *result.mutable_##field(); } \
  }

LAPSE_OPERATION(Get, get);
LAPSE_OPERATION(Set, set);
LAPSE_OPERATION(Delete, delete_);
LAPSE_OPERATION(Expire, expire);
LAPSE_OPERATION(Persist, persist);
LAPSE_OPERATION(Ttl, ttl);
LAPSE_OPERATION(Increment, increment);
LAPSE_OPERATION(Scan, scan);
LAPSE_OPERATION(Command, command);
#undef LAPSE_OPERATION

// Of a generic command, only the node can tell.
constexpr bool IsTypedWrite(v1::Operation::RequestCase kind) {
  using enum v1::Operation::RequestCase;
  return kind != kGet && kind != kTtl && kind != kScan && kind != kCommand;
}

// The error of a result that is not of the kind that its operation has.
absl::Status ErrorOf(const v1::Result& result);

using Results = std::span<v1::Result* const>;

inline Results AllOf(google::protobuf::RepeatedPtrField<v1::Result>& results) {
  return {results.empty() ? nullptr : &*results.pointer_begin(),
          static_cast<size_t>(results.size())};
}

class BatchCodec {
 public:
  using Operations = google::protobuf::RepeatedPtrField<v1::Operation>;

  static Operations Encode(Batch batch, uint32_t database);
  // Moves the bytes out of `results`. With `atomic`, a refusal is the outcome of the whole.
  static absl::StatusOr<BatchResults> Decode(Results results, const Position& position,
                                             bool atomic = false);

 private:
  static BatchResults::Result DecodeOne(v1::Result& result);
};

}  // namespace lapse::sdk::internal
