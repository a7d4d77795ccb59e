#include "client/cpp/call.h"

#include <google/protobuf/io/coded_stream.h>

#include <variant>

#include "absl/strings/ascii.h"
#include "client/cpp/rpc/errors.h"

namespace lapse::sdk::internal {
namespace {

using Output = google::protobuf::io::CodedOutputStream;

// No command's name is longer.
constexpr size_t kMaxNameBytes = 64;

size_t FieldBytes(size_t message_bytes) {
  return 1 + Output::VarintSize64(message_bytes) + message_bytes;
}

// Requires: `field` is below 16.
uint8_t* BeginField(int field, size_t message_bytes, uint8_t* out) {
  constexpr int kLengthDelimited = 2;
  *out++ = static_cast<uint8_t>(field << 3 | kLengthDelimited);
  return Output::WriteVarint64ToArray(message_bytes, out);
}

}  // namespace

Call::Call(const Context& context)
    : timeout(context.options.timeout),
      deadline(begun + Bounded(timeout)),
      session(context.session),
      bound(context.options.bound) {
  if (context.only_node != nullptr) return;
  const ReadChoice& read = context.options.read;
  primary_only = std::holds_alternative<FromPrimary>(read) || bound.source == ReadSource::kPrimary;
  if (bound == ReadBound()) {
    follows_session = std::holds_alternative<ReadYourWrites>(read);
    if (const auto* staleness = std::get_if<MaxStaleness>(&read)) {
      bound.max_staleness = staleness->limit;
    }
  }
  // The primary answers sooner than a replica catches up.
  if (!bound.max_wait) bound.max_wait = absl::ZeroDuration();
  alone = bound.max_wait > absl::ZeroDuration();
}

// Building the two enclosing messages would cost more than all the rest of a call.
void Call::SetOperation(v1::Operation::RequestCase kind,
                        const google::protobuf::MessageLite& request) {
  operations = 1;
  writes = IsTypedWrite(kind) ? 1 : 0;
  const size_t request_bytes = request.ByteSizeLong();
  bytes = FieldBytes(FieldBytes(request_bytes));
  if (!CheckEncodable(bytes).ok()) return;
  encoded.resize(bytes);
  auto* out = reinterpret_cast<uint8_t*>(encoded.data());
  out = BeginField(v1::PipelineRequest::kOperationsFieldNumber, FieldBytes(request_bytes), out);
  request.SerializeWithCachedSizesToArray(BeginField(kind, request_bytes, out));
}

void Call::SetOperations(BatchCodec::Operations batch) {
  v1::PipelineRequest request;
  *request.mutable_operations() = std::move(batch);
  operations = request.operations().size();
  for (const v1::Operation& operation : request.operations()) {
    if (!operation.has_atomic()) NoteOperation(operation);
    for (const v1::Operation& part : operation.atomic().operations()) NoteOperation(part);
  }
  bytes = request.ByteSizeLong();
  if (CheckEncodable(bytes).ok()) encoded = request.SerializeAsString();
}

void Call::NoteOperation(const v1::Operation& operation) {
  if (IsTypedWrite(operation.request_case())) ++writes;
  if (operation.has_command()) NoteCommand(operation.command());
}

void Call::NoteCommand(const v1::CommandRequest& request) {
  if (request.arguments().empty()) return;
  commands.push_back(absl::AsciiStrToLower(request.arguments(0).substr(0, kMaxNameBytes)));
}

}  // namespace lapse::sdk::internal
