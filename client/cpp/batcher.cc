#include "client/cpp/batcher.h"

#include <google/protobuf/arena.h>

#include <algorithm>
#include <string>
#include <utility>

#include "common/check.h"

namespace lapse::sdk::internal {
namespace {

constexpr size_t kBatchCalls = 256;
constexpr size_t kBatchBytes = size_t{512} << 10;
// Beyond the first limit only full batches go, so that calls gather while the node is busy.
constexpr size_t kBatchesOfAnySize = 2;
constexpr size_t kMaxBatches = 8;

// For a read whose bound is not its batch's.
void AppendWithOwnBound(const Call& call, std::string& message) {
  v1::PipelineRequest request;
  LAPSE_CHECK(request.ParseFromString(call.encoded));
  for (v1::Operation& operation : *request.mutable_operations()) {
    if (operation.has_get()) ToProto(call.bound, *operation.mutable_get()->mutable_bound());
    if (operation.has_ttl()) ToProto(call.bound, *operation.mutable_ttl()->mutable_bound());
    if (operation.has_scan()) ToProto(call.bound, *operation.mutable_scan()->mutable_bound());
    if (operation.has_command()) ToProto(call.bound, *operation.mutable_command()->mutable_bound());
    if (operation.has_atomic()) ToProto(call.bound, *operation.mutable_atomic()->mutable_bound());
  }
  request.AppendToString(&message);
}

}  // namespace

Batcher::Batcher(Owner& owner, EventQueue& queue, std::shared_ptr<Member> member)
    : owner_(owner),
      member_(std::move(member)),
      exchange_(queue, member_->connection, kPipelineMethod, *this) {}

void Batcher::Add(CallPtr call) {
  unsent_bytes_ += call->bytes;
  unsent_.push_back(std::move(call));
}

void Batcher::Flush() {
  if (!exchange_.writable()) return;
  if (!ready_) {
    if (!batches_.empty()) return;
    batches_.emplace_back();
    return exchange_.Write({});
  }
  const bool full = unsent_.size() >= kBatchCalls || unsent_bytes_ >= kBatchBytes;
  if (unsent_.empty() || batches_.size() >= (full ? kMaxBatches : kBatchesOfAnySize)) return;

  const ReadBound bound = unsent_.front()->bound;
  v1::PipelineRequest start;
  SetBound(bound, start);
  std::string message = start.SerializeAsString();
  const size_t max_bytes = std::min(kBatchBytes, member_->max_message_bytes);
  message.reserve(std::min(unsent_bytes_, max_bytes) + kBoundBytes);
  std::vector<Sent>& batch = batches_.emplace_back();
  batch.reserve(std::min(unsent_.size(), kBatchCalls));
  for (size_t operations = 0; !unsent_.empty(); unsent_.pop_front()) {
    CallPtr& call = unsent_.front();
    operations += call->operations;
    const size_t most_bytes = message.size() + call->bytes + call->operations * kBoundBytes;
    if (!batch.empty() && (operations > kBatchCalls || most_bytes > max_bytes)) break;
    if (call->bound == bound) {
      message += call->encoded;
    } else {
      AppendWithOwnBound(*call, message);
    }
    unsent_bytes_ -= call->bytes;
    const size_t count = call->operations;
    batch.push_back({std::move(call), count});
  }
  awaited_ += batch.size();
  exchange_.Write(message);
}

void Batcher::OnMessage(std::string_view message) {
  google::protobuf::ArenaOptions blocks;
  blocks.start_block_size = blocks.max_block_size = size_t{32} << 10;
  google::protobuf::Arena arena(blocks);
  auto& response = *google::protobuf::Arena::CreateMessage<v1::PipelineResponse>(&arena);
  const bool parsed = response.ParseFromArray(message.data(), static_cast<int>(message.size()));
  Results results = AllOf(*response.mutable_results());
  size_t expected = 0;
  if (!batches_.empty()) {
    for (const Sent& sent : batches_.front()) expected += sent.operations;
  }
  if (!parsed || batches_.empty() || results.size() != expected) {
    return OnEnd(absl::InternalError(member_->connection->address() + " sent a malformed answer"));
  }
  ready_ = true;
  std::vector<Sent> batch = std::move(batches_.front());
  batches_.pop_front();
  Answer answer{.position = FromProto(response.header().position()),
                .from_primary = response.header().role() == v1::ROLE_PRIMARY,
                .connection = member_->connection};
  owner_.OnHeader(*member_, answer.from_primary, answer.position);
  for (Sent& sent : batch) {
    answer.results = results.first(sent.operations);
    results = results.subspan(sent.operations);
    if (sent.call == nullptr) continue;
    --awaited_;
    owner_.OnAnswer(*member_, std::move(sent.call), answer);
  }
}

Instant Batcher::Expire(Instant now) {
  Instant earliest = kNever;
  const auto is_due = [&](const Call& call) {
    if (call.deadline > now) earliest = std::min(earliest, call.deadline);
    return call.deadline <= now;
  };
  for (std::vector<Sent>& batch : batches_) {
    for (Sent& sent : batch) {
      if (sent.call == nullptr || !is_due(*sent.call)) continue;
      --awaited_;
      owner_.OnExpiry(*member_, std::move(sent.call), /*sent=*/true);
    }
  }
  for (CallPtr& call : TakeUnsent()) {
    if (is_due(*call)) {
      owner_.OnExpiry(*member_, std::move(call), /*sent=*/false);
    } else {
      Add(std::move(call));
    }
  }
  return earliest;
}

std::deque<Batcher::CallPtr> Batcher::TakeUnsent() {
  unsent_bytes_ = 0;
  return std::exchange(unsent_, {});
}

std::vector<Batcher::CallPtr> Batcher::TakeSent() {
  std::vector<CallPtr> calls;
  for (std::vector<Sent>& batch : batches_) {
    for (Sent& sent : batch) {
      if (sent.call != nullptr) calls.push_back(std::move(sent.call));
    }
  }
  awaited_ = 0;
  return calls;
}

}  // namespace lapse::sdk::internal
