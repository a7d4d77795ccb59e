#include "node/grpc/parse_cost.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <cstdint>

namespace lapse {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Each field counts, as one that is unknown is kept too. It stops where the parser would fail.
bool CountFields(CodedInputStream& input, const google::protobuf::Descriptor& type,
                 size_t& fields) {
  while (const uint32_t tag = input.ReadTag()) {
    const WireFormatLite::WireType kind = WireFormatLite::GetTagWireType(tag);
    const FieldDescriptor* field = type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    const bool delimited = kind == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    ++fields;
    if (kind == WireFormatLite::WIRETYPE_START_GROUP ||
        kind == WireFormatLite::WIRETYPE_END_GROUP) {
      continue;
    }
    if (!delimited || field == nullptr || field->message_type() == nullptr) {
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      continue;
    }
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size) || !input.IncrementRecursionDepth()) return false;
    const CodedInputStream::Limit outer = input.PushLimit(size);
    if (!CountFields(input, *field->message_type(), fields)) return false;
    input.DecrementRecursionDepthAndPopLimit(outer);
  }
  return true;
}

}  // namespace

size_t ParseCost(grpc::ByteBuffer& bytes, const google::protobuf::Descriptor& type) {
  constexpr size_t kFieldBytes = 64;
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  size_t fields = 0;
  CountFields(input, type, fields);
  return bytes.Length() + fields * kFieldBytes;
}

grpc::Status ParseFewFields(grpc::ByteBuffer& bytes, google::protobuf::Message& request) {
  constexpr size_t kMostAddedBytes = size_t{64} << 10;
  if (!bytes.Valid()) return {grpc::INVALID_ARGUMENT, "the call has no request"};
  if (ParseCost(bytes, *request.GetDescriptor()) > bytes.Length() + kMostAddedBytes) {
    return {grpc::RESOURCE_EXHAUSTED, "the request has too many fields"};
  }
  return grpc::SerializationTraits<google::protobuf::Message>::Deserialize(&bytes, &request);
}

}  // namespace lapse
