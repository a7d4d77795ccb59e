#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/status.h>

#include <cstddef>

namespace lapse {

// A message of empty fields takes this many times its size once it is parsed.
inline constexpr size_t kMostParsedTimes = 64;

// About the memory that `bytes` take as a message of this type, found without parsing them. They
// are left as they are.
size_t ParseCost(grpc::ByteBuffer& bytes, const google::protobuf::Descriptor& type);

// Parses a request that should have few fields, and refuses one that would swell.
grpc::Status ParseFewFields(grpc::ByteBuffer& bytes, google::protobuf::Message& request);

}  // namespace lapse
