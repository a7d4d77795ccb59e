#include "client/cpp/rpc/messages.h"

#include <ctime>
#include <iterator>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "client/cpp/rpc/errors.h"

namespace lapse::sdk::internal {
namespace {

using internal::ToProto;

static_assert(static_cast<int>(ExpireCondition::kIfEarlier) == v1::EXPIRE_CONDITION_IF_EARLIER);

void ToProto(absl::Time time, google::protobuf::Timestamp& out) {
  const timespec parts = absl::ToTimespec(time);
  out.set_seconds(parts.tv_sec);
  out.set_nanos(static_cast<int32_t>(parts.tv_nsec));
}

template <typename Variant, typename Request>
void SetTtlOrDeadline(const Variant& expiry, Request& request) {
  if (const auto* ttl = std::get_if<absl::Duration>(&expiry)) ToProto(*ttl, *request.mutable_ttl());
  if (const auto* deadline = std::get_if<absl::Time>(&expiry)) {
    ToProto(*deadline, *request.mutable_deadline());
  }
}

Value TakeValue(v1::Value& value);

// Protobuf's parser bounds the depth of the recursion.
Value TakeList(Value::Kind kind, v1::ValueList& list) {
  Value result{.kind = kind};
  result.elements.reserve(static_cast<size_t>(list.values_size()));
  for (v1::Value& element : *list.mutable_values()) result.elements.push_back(TakeValue(element));
  return result;
}

Value TakeValue(v1::Value& value) {
  switch (value.kind_case()) {
    case v1::Value::kStatus:
      return {.kind = Value::Kind::kStatus, .bytes = std::move(*value.mutable_status())};
    case v1::Value::kBulk:
      return {.kind = Value::Kind::kBulk, .bytes = std::move(*value.mutable_bulk())};
    case v1::Value::kInteger:
      return {.kind = Value::Kind::kInteger, .integer = value.integer()};
    case v1::Value::kArray:
      return TakeList(Value::Kind::kArray, *value.mutable_array());
    case v1::Value::kMap:
      return TakeList(Value::Kind::kMap, *value.mutable_map());
    case v1::Value::kError:
      return {.kind = Value::Kind::kError, .bytes = std::move(*value.mutable_error())};
    case v1::Value::KIND_NOT_SET:
      break;
  }
  return {};
}

void SetDatabase(v1::Operation& operation, uint32_t database) {
  if (operation.has_get()) operation.mutable_get()->set_database(database);
  if (operation.has_set()) operation.mutable_set()->set_database(database);
  if (operation.has_delete_()) operation.mutable_delete_()->set_database(database);
  if (operation.has_expire()) operation.mutable_expire()->set_database(database);
  if (operation.has_persist()) operation.mutable_persist()->set_database(database);
  if (operation.has_ttl()) operation.mutable_ttl()->set_database(database);
  if (operation.has_increment()) operation.mutable_increment()->set_database(database);
  if (operation.has_scan()) operation.mutable_scan()->set_database(database);
  if (operation.has_command()) operation.mutable_command()->set_database(database);
}

}  // namespace

absl::Status ErrorOf(const v1::Result& result) {
  if (!result.has_error()) return absl::InternalError("the node sent a result of an unknown kind");
  const v1::Error& error = result.error();
  // An error must not read as success, whatever the node sent.
  if (error.code() == 0) return absl::UnknownError(error.message());
  return WithReason({static_cast<absl::StatusCode>(error.code()), error.message()}, error);
}

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

Position FromProto(const v1::Position& position) {
  return {.epoch_number = position.epoch_number(),
          .epoch_id = position.epoch_id(),
          .sequence = position.sequence()};
}

void ToProto(absl::Duration duration, google::protobuf::Duration& out) {
  const int64_t seconds = absl::ToInt64Seconds(duration);
  out.set_seconds(seconds);
  if (absl::AbsDuration(duration) == absl::InfiniteDuration()) return;
  out.set_nanos(static_cast<int32_t>(absl::ToInt64Nanoseconds(duration - absl::Seconds(seconds))));
}

void ToProto(const Position& position, v1::Position& out) {
  out.set_epoch_number(position.epoch_number);
  out.set_epoch_id(position.epoch_id);
  out.set_sequence(position.sequence);
}

void ToProto(const ReadBound& bound, v1::ReadBound& out) {
  ToProto(bound.after, *out.mutable_after());
  if (bound.max_staleness) ToProto(*bound.max_staleness, *out.mutable_max_staleness());
  if (bound.max_wait) ToProto(*bound.max_wait, *out.mutable_max_wait());
  if (bound.source == ReadSource::kPrimary) out.set_source(v1::READ_SOURCE_PRIMARY);
  if (bound.source == ReadSource::kAny) out.set_source(v1::READ_SOURCE_ANY);
}

v1::SetRequest SetRequest(std::string_view key, std::string_view value, const SetOptions& options) {
  auto request = KeyRequest<v1::SetRequest>(key);
  request.set_value(value.data(), value.size());
  SetTtlOrDeadline(options.expiry, request);
  if (std::holds_alternative<KeepTtl>(options.expiry)) request.set_keep_ttl(true);
  if (std::holds_alternative<IfAbsent>(options.condition)) request.set_if_absent(true);
  if (std::holds_alternative<IfPresent>(options.condition)) request.set_if_present(true);
  if (const auto* equal = std::get_if<IfEqual>(&options.condition)) {
    request.set_if_equal(equal->value);
  }
  return request;
}

v1::DeleteRequest DeleteRequest(std::string_view key, const DeleteOptions& options) {
  auto request = KeyRequest<v1::DeleteRequest>(key);
  if (const auto* equal = std::get_if<IfEqual>(&options.condition)) {
    request.set_if_equal(equal->value);
  }
  return request;
}

v1::ExpireRequest ExpireRequest(std::string_view key, Expiry expiry, const ExpireOptions& options) {
  auto request = KeyRequest<v1::ExpireRequest>(key);
  SetTtlOrDeadline(expiry, request);
  request.set_condition(static_cast<v1::ExpireCondition>(options.condition));
  return request;
}

v1::IncrementRequest IncrementRequest(std::string_view key, int64_t delta) {
  auto request = KeyRequest<v1::IncrementRequest>(key);
  request.set_delta(delta);
  return request;
}

v1::ScanRequest ScanRequest(uint64_t cursor, const ScanOptions& options) {
  v1::ScanRequest request;
  request.set_cursor(cursor);
  if (options.pattern.has_value()) request.set_pattern(*options.pattern);
  request.set_count(options.count);
  return request;
}

v1::CommandRequest CommandRequest(const std::vector<std::string>& arguments) {
  v1::CommandRequest request;
  request.mutable_arguments()->Assign(arguments.begin(), arguments.end());
  return request;
}

std::optional<std::string> TakeResult(v1::GetResponse& response) {
  if (!response.has_value()) return std::nullopt;
  return std::move(*response.mutable_value());
}

ScanPage TakeResult(v1::ScanResponse& response) {
  ScanPage page{.cursor = response.cursor()};
  page.keys.assign(std::make_move_iterator(response.mutable_keys()->begin()),
                   std::make_move_iterator(response.mutable_keys()->end()));
  return page;
}

Value TakeResult(v1::CommandResponse& response) { return TakeValue(*response.mutable_value()); }

std::optional<absl::Duration> TakeResult(const v1::TtlResponse& response) {
  if (!response.found()) return std::nullopt;
  return response.has_ttl() ? FromProto(response.ttl()) : absl::InfiniteDuration();
}

BatchCodec::Operations BatchCodec::Encode(Batch batch, uint32_t database) {
  if (batch.empty()) return {};
  Operations& operations = *batch.request_->mutable_operations();
  for (v1::Operation& operation : operations) SetDatabase(operation, database);
  if (!batch.atomic()) return std::move(operations);
  Operations whole;
  *whole.Add()->mutable_atomic()->mutable_operations() = std::move(operations);
  return whole;
}

absl::StatusOr<BatchResults> BatchCodec::Decode(Results results, const Position& position,
                                                bool atomic) {
  if (atomic && !results.empty() && !results[0]->has_atomic()) return ErrorOf(*results[0]);
  if (results.size() == 1 && results[0]->has_atomic()) {
    results = AllOf(*results[0]->mutable_atomic()->mutable_results());
  }
  BatchResults decoded;
  decoded.position_ = position;
  decoded.results_.reserve(results.size());
  for (v1::Result* result : results) decoded.results_.push_back(DecodeOne(*result));
  return decoded;
}

BatchResults::Result BatchCodec::DecodeOne(v1::Result& result) {
  switch (result.response_case()) {
    case v1::Result::kGet:
      return TakeResult(*result.mutable_get());
    case v1::Result::kSet:
      return TakeResult(result.set());
    case v1::Result::kDelete:
      return TakeResult(result.delete_());
    case v1::Result::kExpire:
      return TakeResult(result.expire());
    case v1::Result::kPersist:
      return TakeResult(result.persist());
    case v1::Result::kTtl:
      return TakeResult(result.ttl());
    case v1::Result::kIncrement:
      return TakeResult(result.increment());
    case v1::Result::kScan:
      return TakeResult(*result.mutable_scan());
    case v1::Result::kCommand:
      return TakeResult(*result.mutable_command());
    case v1::Result::kAtomic:
    case v1::Result::kError:
    case v1::Result::RESPONSE_NOT_SET:
      break;
  }
  return ErrorOf(result);
}

}  // namespace lapse::sdk::internal
