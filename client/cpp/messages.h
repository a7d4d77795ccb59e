// Translates between the SDK's types and CacheService's messages, for single calls and batches
// alike. A request's database is left for the caller to set.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "lapse/batch.h"
#include "lapse/types.h"
#include "lapse/v1/cache.pb.h"

namespace lapse::sdk::internal {

absl::Duration FromProto(const google::protobuf::Duration& duration);
Position FromProto(const v1::Position& position);

// A time past what the message can hold stays out of range, and so the node refuses it.
void ToProto(absl::Duration duration, google::protobuf::Duration& out);
void ToProto(const ReadBound& bound, v1::ReadBound& out);

// Leaves out a bound that says nothing.
template <typename Request>
void SetBound(const ReadBound& bound, Request& request) {
  if (bound.after == Position() && !bound.max_staleness && !bound.max_wait) return;
  ToProto(bound, *request.mutable_bound());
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

class BatchCodec {
 public:
  using Operations = google::protobuf::RepeatedPtrField<v1::Operation>;
  using Results = google::protobuf::RepeatedPtrField<v1::Result>;

  static Operations Encode(Batch batch, uint32_t database);
  static BatchResults Decode(Results results, const v1::ResponseHeader& header);

 private:
  static BatchResults::Result DecodeOne(v1::Result& result);
};

}  // namespace lapse::sdk::internal
