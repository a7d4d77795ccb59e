#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lapse/batch.h"
#include "lapse/types.h"

namespace lapse::sdk {

namespace internal {
class SessionToken;
class Stream;
}  // namespace internal

// A stream of batches, answered one for one and in order. It keeps to one node, and retries
// nothing. If Connect found that node as the primary, reads fail too once it is no longer that.
//
// Thread-safe, so one thread can send while another receives. Answers are collected in the
// background and held until they are received, so one thread can also send many batches first.
//
// A timeout or a lost connection ends the stream: the answers that had arrived can still be
// received, and every other call returns that error. Batches that are unanswered when the stream
// ends or is destroyed may or may not have run.
class Pipeline {
 public:
  Pipeline(Pipeline&& other) noexcept;
  Pipeline& operator=(Pipeline&& other) noexcept;
  ~Pipeline();

  // Waits only until the batch before this one is on its way.
  absl::Status Send(Batch batch);

  // Waits for the answer to the oldest batch whose answer has not been received. The timeout
  // also runs while there is no such batch.
  absl::StatusOr<BatchResults> Receive();

 private:
  friend class Client;

  Pipeline(std::unique_ptr<internal::Stream> stream,
           std::shared_ptr<internal::SessionToken> session, ClientOptions options);

  std::unique_ptr<internal::Stream> stream_;
  std::shared_ptr<internal::SessionToken> session_;
  ClientOptions options_;
};

}  // namespace lapse::sdk
