#include "lapse/pipeline.h"

#include <algorithm>
#include <string>
#include <utility>

#include "client/cpp/rpc/errors.h"
#include "client/cpp/rpc/messages.h"
#include "client/cpp/rpc/stream.h"
#include "client/cpp/session_token.h"
#include "common/check.h"

namespace lapse::sdk {

Pipeline::Pipeline(std::unique_ptr<internal::Stream> stream,
                   std::shared_ptr<internal::SessionToken> session, ClientOptions options)
    : stream_(std::move(stream)), session_(std::move(session)), options_(std::move(options)) {}

Pipeline::Pipeline(Pipeline&& other) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&& other) noexcept = default;
Pipeline::~Pipeline() = default;

absl::Status Pipeline::Send(Batch batch) {
  v1::PipelineRequest request;
  *request.mutable_operations() = internal::BatchCodec::Encode(std::move(batch), options_.database);
  internal::SetBound(options_.bound, request);
  LAPSE_RETURN_IF_ERROR(internal::CheckEncodable(request.ByteSizeLong()));
  const bool only_reads = std::ranges::all_of(request.operations(), [](const v1::Operation& each) {
    return each.has_get() || each.has_ttl() || each.has_scan();
  });
  return stream_->Write(request.SerializeAsString(), !only_reads, options_.timeout);
}

absl::StatusOr<BatchResults> Pipeline::Receive() {
  LAPSE_ASSIGN_OR_RETURN(const std::string bytes, stream_->Read(options_.timeout));
  v1::PipelineResponse response;
  if (!response.ParseFromString(bytes)) return absl::InternalError("the answer is malformed");
  const Position position = internal::FromProto(response.header().position());
  session_->Wrote(position);
  return internal::BatchCodec::Decode(internal::AllOf(*response.mutable_results()), position);
}

}  // namespace lapse::sdk
