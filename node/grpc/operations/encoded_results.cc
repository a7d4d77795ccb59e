#include "node/grpc/operations/encoded_results.h"

#include <google/protobuf/io/coded_stream.h>

#include <cstdint>

namespace lapse {

void EncodedResults::Add(const v1::Result& result) {
  using google::protobuf::io::CodedOutputStream;
  constexpr int kField = v1::BatchResponse::kResultsFieldNumber;
  static_assert(kField == v1::PipelineResponse::kResultsFieldNumber);
  constexpr uint8_t kLengthDelimited = 2;

  const size_t bytes = result.ByteSizeLong();
  const size_t field_bytes = 1 + CodedOutputStream::VarintSize64(bytes) + bytes;
  auto* out = reinterpret_cast<uint8_t*>(results_.Room(field_bytes));
  *out = kField << 3 | kLengthDelimited;
  result.SerializeWithCachedSizesToArray(CodedOutputStream::WriteVarint64ToArray(bytes, out + 1));
  results_.Commit(field_bytes);
  ++count_;
}

}  // namespace lapse
