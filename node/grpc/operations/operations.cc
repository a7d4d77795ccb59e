#include "node/grpc/operations/operations.h"

#include <google/protobuf/arena.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "node/core/proto_times.h"
#include "node/exec/error_status.h"
#include "node/exec/plan.h"
#include "node/exec/unknown.h"
#include "node/grpc/operations/value_reply.h"

namespace lapse {
namespace {

constexpr int kBatchOperations = Lookahead::kCapacity;
constexpr uint32_t kDefaultScanCount = 100;
// What a result takes besides its values, at most.
constexpr size_t kResultBytes = 32;
// How much of an error's message those bytes have room for.
constexpr size_t kShortMessageBytes = 16;
// Encoding a result of this size takes far longer than a common command.
constexpr size_t kLargeResultBytes = 64 << 10;
// A client that has gone is not noticed, so its call must end by itself.
constexpr absl::Duration kLongestWait = absl::Minutes(1);

struct KeyHint {
  uint32_t database;
  std::string_view key;
};

template <typename Request>
KeyHint HintOf(const Request& request) {
  return {request.database(), request.key()};
}

std::optional<KeyHint> KeyOf(const v1::Operation& operation) {
  if (operation.has_get()) return HintOf(operation.get());
  if (operation.has_set()) return HintOf(operation.set());
  if (operation.has_delete_()) return HintOf(operation.delete_());
  if (operation.has_increment()) return HintOf(operation.increment());
  return std::nullopt;
}

// Clear() would drop the inner message too, which the next operation is likely to need again.
void Recycle(v1::Result& result) {
  if (result.has_get()) {
    result.mutable_get()->Clear();
  } else if (result.has_set()) {
    result.mutable_set()->Clear();
  } else {
    result.Clear();
  }
}

}  // namespace

Operations::Operations(Core& core, const CommandTable& commands)
    : gate_(core, commands),
      lookahead_(core.store()),
      max_message_bytes_(core.options().grpc_message_bytes()) {}

absl::Status Operations::Execute(uint32_t database, v1::Value& value) {
  Core& core = gate_.core();
  if (database >= core.store().databases()) return StatusOfError(kNoSuchDatabase);
  for (const std::string_view argument : arguments_) {
    if (argument.size() <= core.live_options().max_bulk_bytes) continue;
    return StatusOfError(
        {v1::ERROR_REASON_OVER_LIMIT,
         absl::StrCat("an argument of ", argument.size(), " bytes exceeds proto-max-bulk-len")});
  }
  if (plan_ != nullptr) return AddToPlan();
  session_->database = database;
  ValueReply reply(value);
  if (outer_ != nullptr) {
    gate_.RunInside(*outer_, *session_, gate_.commands().Find(arguments_[0]), arguments_, reply);
  } else {
    gate_.Run(*session_, arguments_, reply, key_);
    if (session_->parking) return absl::AbortedError("parked");
  }
  if (std::exchange(session_->awaiting_exit, false)) reply.Ok();
  session_->reply_room -= std::min(session_->reply_room, reply.bytes());
  return reply.status();
}

absl::Status Operations::SetBound(const v1::ReadBound* bound) {
  ReadBound& set = session_->bound;
  set = {};
  if (bound != nullptr) {
    set.after = Token::Of(bound->after());
    if (bound->source() == v1::READ_SOURCE_PRIMARY) set.source = ReadBound::Source::kPrimary;
    if (bound->source() == v1::READ_SOURCE_ANY) set.source = ReadBound::Source::kAny;
    if (bound->has_max_staleness()) {
      LAPSE_ASSIGN_OR_RETURN(set.max_staleness,
                             DurationOf(bound->max_staleness(), "max_staleness"));
    }
    if (bound->has_max_wait()) {
      LAPSE_ASSIGN_OR_RETURN(const auto max_wait, DurationOf(bound->max_wait(), "max_wait"));
      set.max_wait = std::min(max_wait, kLongestWait);
    }
  }
  // Or a batch would wait once for each of its reads.
  if (waited_in_vain_) set.max_wait = absl::ZeroDuration();
  return absl::OkStatus();
}

absl::Status Operations::CheckSize(size_t response_bytes) const {
  if (response_bytes <= max_message_bytes_) return absl::OkStatus();
  return StatusOfError(
      {v1::ERROR_REASON_OVER_LIMIT,
       absl::StrCat("a response of ", response_bytes, " bytes exceeds grpc-max-message-size")});
}

absl::Status Operations::Run(const v1::GetRequest& request, v1::GetResponse& response) {
  LAPSE_RETURN_IF_ERROR(Bind(request));
  arguments_ = {"get", request.key()};
  LAPSE_RETURN_IF_ERROR(Execute(request.database(), value_));
  if (value_.has_bulk()) response.mutable_value()->swap(*value_.mutable_bulk());
  return absl::OkStatus();
}

absl::Status Operations::Run(const v1::SetRequest& request, v1::SetResponse& response) {
  arguments_ = {"set", request.key(), request.value()};
  std::string time;
  if (request.has_ttl() || request.has_deadline()) {
    LAPSE_ASSIGN_OR_RETURN(const int64_t ms, MillisecondsOf(request));
    // SET refuses a time before 1970, which is as much in the past as any other.
    time = absl::StrCat(request.has_ttl() ? ms : std::max<int64_t>(ms, 1));
    arguments_.insert(arguments_.end(), {request.has_ttl() ? "px" : "pxat", time});
  }
  if (request.keep_ttl()) arguments_.emplace_back("keepttl");
  if (request.if_absent()) arguments_.emplace_back("nx");
  if (request.if_present()) arguments_.emplace_back("xx");
  if (request.has_if_equal()) arguments_.insert(arguments_.end(), {"ifeq", request.if_equal()});
  LAPSE_RETURN_IF_ERROR(Execute(request.database(), value_));
  response.set_applied(value_.has_status());
  return absl::OkStatus();
}

absl::Status Operations::Run(const v1::DeleteRequest& request, v1::DeleteResponse& response) {
  arguments_ = {request.has_if_equal() ? "delifeq" : "del", request.key()};
  if (request.has_if_equal()) arguments_.emplace_back(request.if_equal());
  LAPSE_RETURN_IF_ERROR(Execute(request.database(), value_));
  response.set_deleted(value_.integer() == 1);
  return absl::OkStatus();
}

absl::Status Operations::Run(const v1::ExpireRequest& request, v1::ExpireResponse& response) {
  constexpr std::array kConditions{"", "nx", "xx", "gt", "lt"};
  if (request.expiry_case() == v1::ExpireRequest::EXPIRY_NOT_SET) {
    return absl::InvalidArgumentError("Expire needs a ttl or a deadline");
  }
  if (!v1::ExpireCondition_IsValid(request.condition())) {
    return absl::InvalidArgumentError(absl::StrCat("unknown condition ", request.condition()));
  }
  LAPSE_ASSIGN_OR_RETURN(const int64_t ms, MillisecondsOf(request));
  const std::string time = absl::StrCat(ms);
  arguments_ = {request.has_ttl() ? "pexpire" : "pexpireat", request.key(), time};
  if (request.condition() != v1::EXPIRE_CONDITION_UNSPECIFIED) {
    arguments_.emplace_back(kConditions.at(request.condition()));
  }
  LAPSE_RETURN_IF_ERROR(Execute(request.database(), value_));
  response.set_applied(value_.integer() == 1);
  return absl::OkStatus();
}

absl::Status Operations::Run(const v1::PersistRequest& request, v1::PersistResponse& response) {
  arguments_ = {"persist", request.key()};
  LAPSE_RETURN_IF_ERROR(Execute(request.database(), value_));
  response.set_applied(value_.integer() == 1);
  return absl::OkStatus();
}

absl::Status Operations::Run(const v1::TtlRequest& request, v1::TtlResponse& response) {
  constexpr int64_t kNoKey = -2;
  LAPSE_RETURN_IF_ERROR(Bind(request));
  arguments_ = {"pttl", request.key()};
  LAPSE_RETURN_IF_ERROR(Execute(request.database(), value_));
  response.set_found(value_.integer() != kNoKey);
  if (value_.integer() >= 0) {
    *response.mutable_ttl() = ToProto(absl::Milliseconds(value_.integer()));
  }
  return absl::OkStatus();
}

absl::Status Operations::Run(const v1::IncrementRequest& request, v1::IncrementResponse& response) {
  const std::string delta = absl::StrCat(request.has_delta() ? request.delta() : 1);
  arguments_ = {"incrby", request.key(), delta};
  LAPSE_RETURN_IF_ERROR(Execute(request.database(), value_));
  response.set_value(value_.integer());
  return absl::OkStatus();
}

absl::Status Operations::Run(const v1::ScanRequest& request, v1::ScanResponse& response) {
  const std::string cursor = absl::StrCat(request.cursor());
  const std::string count =
      absl::StrCat(request.count() == 0 ? kDefaultScanCount : request.count());
  LAPSE_RETURN_IF_ERROR(Bind(request));
  arguments_ = {"scan", cursor, "count", count};
  if (request.has_pattern()) arguments_.insert(arguments_.end(), {"match", request.pattern()});
  v1::Value page;
  LAPSE_RETURN_IF_ERROR(Execute(request.database(), page));
  uint64_t next = 0;
  LAPSE_CHECK(absl::SimpleAtoi(page.array().values(0).bulk(), &next));
  response.set_cursor(next);
  for (const v1::Value& key : page.array().values(1).array().values()) {
    response.add_keys(key.bulk());
  }
  return absl::OkStatus();
}

absl::Status Operations::Run(const v1::CommandRequest& request, v1::CommandResponse& response) {
  if (request.arguments().empty()) return absl::InvalidArgumentError("the command has no name");
  if (EqualsIgnoreCase(request.arguments(0), "select")) {
    return absl::InvalidArgumentError("a call keeps no state: set `database` instead of SELECT");
  }
  LAPSE_RETURN_IF_ERROR(Bind(request));
  arguments_.assign(request.arguments().begin(), request.arguments().end());
  return Execute(request.database(), *response.mutable_value());
}

absl::Status Operations::Run(const v1::BatchRequest& request, EncodedResults& response) {
  if (request.has_bound()) batch_bound_ = &request.bound();
  return RunAll(request.operations(), response);
}

absl::Status Operations::Run(const v1::PipelineRequest& request, EncodedResults& response) {
  if (request.has_bound()) batch_bound_ = &request.bound();
  return RunAll(request.operations(), response);
}

absl::Status Operations::RunAll(const OperationList& operations, EncodedResults& results) {
  if (!session_->parking) {
    LAPSE_RETURN_IF_ERROR(CheckRoomForResults(operations));
    session_->reply_room -= operations.size() * kResultBytes;
  }
  const int first = results.count();
  results.Reserve((operations.size() - first) * kResultBytes);
  google::protobuf::Arena arena;
  v1::Result& result = *google::protobuf::Arena::CreateMessage<v1::Result>(&arena);
  // A GET swaps strings with the result, so `value_` could keep a large buffer after the batch.
  const absl::Cleanup free_value = [this] { value_.Clear(); };
  for (int i = first; i < operations.size(); ++i) {
    if ((i - first) % kBatchOperations == 0) {
      LookAhead(operations, i);
      gate_.BeginBatch(std::min(operations.size() - i, kBatchOperations));
    }
    // An atomic operation may have emptied it.
    if (lookahead_.keys_left() > 0 && KeyOf(operations[i])) key_ = &lookahead_.Take();
    const absl::Status status = RunOne(operations[i], result);
    key_ = nullptr;
    if (!status.ok()) {
      if (session_->parking) return status;
      waited_in_vain_ = waited_in_vain_ || absl::IsOutOfRange(status);
      SetError(status, result);
    }
    results.Add(result);
    // Or else the next command would be timed as having done that.
    if (static_cast<size_t>(result.GetCachedSize()) >= kLargeResultBytes) gate_.EndBatch();
    Recycle(result);
  }
  return absl::OkStatus();
}

absl::Status Operations::CheckRoomForResults(const OperationList& operations) const {
  if (operations.size() * kResultBytes <= session_->reply_room) return absl::OkStatus();
  return StatusOfError(
      {v1::ERROR_REASON_OVER_LIMIT, absl::StrCat("the results of ", operations.size(),
                                                 " operations may exceed grpc-max-message-size")});
}

void Operations::SetError(const absl::Status& status, v1::Result& result) {
  v1::Error& error = *result.mutable_error();
  LAPSE_CHECK(error.ParseFromString(DetailsOf(status)));
  error.set_code(status.raw_code());
  // An error is cut short rather than fail the batch, whose writes have been made.
  size_t& room = session_->reply_room;
  error.set_message(std::string(MessageOf(status).substr(0, room + kShortMessageBytes)));
  if (error.ByteSizeLong() > room) {
    error.clear_staleness();
    error.clear_position();
  }
  room -= std::min(room, error.ByteSizeLong());
}

absl::Status Operations::RunOne(const v1::Operation& operation, v1::Result& result) {
  switch (operation.request_case()) {
    case v1::Operation::kGet:
      return Run(operation.get(), *result.mutable_get());
    case v1::Operation::kSet:
      return Run(operation.set(), *result.mutable_set());
    case v1::Operation::kDelete:
      return Run(operation.delete_(), *result.mutable_delete_());
    case v1::Operation::kExpire:
      return Run(operation.expire(), *result.mutable_expire());
    case v1::Operation::kPersist:
      return Run(operation.persist(), *result.mutable_persist());
    case v1::Operation::kTtl:
      return Run(operation.ttl(), *result.mutable_ttl());
    case v1::Operation::kIncrement:
      return Run(operation.increment(), *result.mutable_increment());
    case v1::Operation::kScan:
      return Run(operation.scan(), *result.mutable_scan());
    case v1::Operation::kCommand:
      return Run(operation.command(), *result.mutable_command());
    case v1::Operation::kAtomic:
      return Run(operation.atomic(), *result.mutable_atomic());
    case v1::Operation::REQUEST_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError("the operation is empty");
}

absl::Status Operations::Run(const v1::AtomicRequest& request, v1::AtomicResponse& response) {
  if (plan_ != nullptr) return absl::InvalidArgumentError("it is atomic itself");
  // Its parts cannot be run again one by one, should their replies not fit.
  if (session_->reply_room < max_message_bytes_ / 2) {
    return StatusOfError(
        {v1::ERROR_REASON_TOO_BIG,
         "TOOBIG the operations before this one have taken half of grpc-max-message-size"});
  }
  const OperationList& operations = request.operations();
  // This takes time even if it fails, so what follows must read the clock anew.
  lookahead_.Clear();
  Plan plan;
  LAPSE_RETURN_IF_ERROR(CheckRoomForResults(operations));
  LAPSE_RETURN_IF_ERROR(Bind(request));
  LAPSE_RETURN_IF_ERROR(MakePlan(operations, plan));
  LookAhead(operations, 0);
  lookahead_.Clear();  // It only prefetches.
  v1::Value refusal_value;
  ValueReply refusal(refusal_value);
  const size_t reply_room = session_->reply_room;
  const bool ran = gate_.RunAtomicBatch(*session_, plan, refusal, [&](const Call& outer) {
    outer_ = &outer;
    session_->reply_room -= operations.size() * kResultBytes;
    for (const v1::Operation& operation : operations) {
      if (gate_.atomic_run().aborted()) break;
      v1::Result& result = *response.add_results();
      if (const absl::Status status = RunOne(operation, result); !status.ok()) {
        SetError(status, result);
      }
    }
  });
  outer_ = nullptr;
  if (!ran) {
    response.clear_results();
    session_->reply_room = reply_room;
  }
  return session_->parking ? absl::AbortedError("parked") : refusal.status();
}

absl::Status Operations::MakePlan(const OperationList& operations, Plan& plan) {
  v1::Result unused;
  for (int i = 0; i < operations.size(); ++i) {
    plan_ = &plan;
    const absl::Status status = RunOne(operations[i], unused);
    plan_ = nullptr;
    if (absl::IsCancelled(status)) continue;
    absl::Status whole(status.code(), absl::StrCat(status.message(), " (operation ", i + 1, " of ",
                                                   operations.size(), ", so none has run)"));
    status.ForEachPayload([&](auto name, const auto& payload) { whole.SetPayload(name, payload); });
    return whole;
  }
  return absl::OkStatus();
}

absl::Status Operations::AddToPlan() {
  const Command* command = gate_.commands().Find(arguments_[0]);
  if (command == nullptr) return StatusOfError(UnknownCommand(arguments_));
  const absl::string_view name = ToAbsl(command->name);
  if (!FitsArity(*command, arguments_.size())) {
    return StatusOfError(absl::StrCat("ERR wrong number of arguments for '", name, "' command"));
  }
  if (command->Has(Command::kNoMulti | Command::kNotQueued | Command::kRunsLast)) {
    return StatusOfError(absl::StrCat("ERR Command '", name, "' not allowed in an atomic batch"));
  }
  plan_->Add(*command, arguments_);
  return absl::CancelledError();
}

void Operations::LookAhead(const OperationList& operations, int first) {
  lookahead_.Clear();
  for (int i = first; i < std::min(operations.size(), first + kBatchOperations); ++i) {
    if (const std::optional<KeyHint> hint = KeyOf(operations[i])) {
      lookahead_.Add(hint->database, hint->key, !operations[i].has_get());
    }
  }
  lookahead_.LoadEntries();
}

}  // namespace lapse
