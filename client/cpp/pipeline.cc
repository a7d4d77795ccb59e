#include "lapse/pipeline.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/messages.h"
#include "common/check.h"

namespace lapse::sdk {

Pipeline::Pipeline(std::unique_ptr<internal::Stream> stream, const ClientOptions& options)
    : stream_(std::move(stream)), options_(options) {}

Pipeline::Pipeline(Pipeline&& other) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&& other) noexcept = default;
Pipeline::~Pipeline() = default;

absl::Status Pipeline::Send(Batch batch) {
  v1::PipelineRequest request;
  *request.mutable_operations() = internal::BatchCodec::Encode(std::move(batch), options_.database);
  internal::SetBound(options_.bound, request);
  return stream_->Write(request, options_.timeout);
}

absl::StatusOr<BatchResults> Pipeline::Receive() {
  LAPSE_ASSIGN_OR_RETURN(v1::PipelineResponse response, stream_->Read(options_.timeout));
  return internal::BatchCodec::Decode(std::move(*response.mutable_results()), response.header());
}

}  // namespace lapse::sdk
