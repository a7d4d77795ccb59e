#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "common/byte_buffer.h"
#include "lapse/v1/cache.pb.h"

namespace lapse {

// A BatchResponse or a PipelineResponse, which have the same fields. Each result is encoded as it
// is added, so that one message and its strings can serve a whole run of GETs or SETs.
class EncodedResults {
 public:
  void Reserve(size_t bytes) { results_.Room(bytes); }
  void Add(const v1::Result& result);
  int count() const { return count_; }

  // These three are as a message's: GetCachedSize() holds only after ByteSizeLong().
  v1::ResponseHeader* mutable_header() { return without_results_.mutable_header(); }
  size_t ByteSizeLong() const { return without_results_.ByteSizeLong() + results_.size(); }
  size_t GetCachedSize() const { return without_results_.GetCachedSize() + results_.size(); }

  // The response is EncodeHeader() followed by TakeResults(), after which nothing else is of use.
  std::string EncodeHeader() const { return without_results_.SerializeAsString(); }
  ByteBuffer TakeResults() { return std::move(results_); }

 private:
  v1::BatchResponse without_results_;
  ByteBuffer results_;
  int count_ = 0;
};

}  // namespace lapse
