#include "client/cpp/rpc/stream.h"

#include <utility>

#include "client/cpp/rpc/errors.h"

namespace lapse::sdk::internal {

Stream::Stream(const absl::StatusOr<std::shared_ptr<Connection>>& connection)
    : error_(connection.status()) {
  if (connection.ok()) {
    address_ = (*connection)->address();
    exchange_.emplace(queue_, *connection, kPipelineMethod, static_cast<Listener&>(*this));
  }
  pump_ = std::thread(&Stream::Pump, this);
}

Stream::~Stream() {
  {
    const MutexLock lock(mu_);
    closing_ = true;
    queue_.Wake();
  }
  pump_.join();
}

template <typename Condition>
void Stream::Await(std::unique_lock<std::mutex>& lock, absl::Duration timeout, Condition ready) {
  if (changed_.wait_for(lock, Bounded(timeout), ready)) return;
  OnEnd(TimedOut(address_, timeout));
  changed_.notify_all();
}

absl::Status Stream::Write(std::string_view request, bool may_write, absl::Duration timeout) {
  MutexLock lock(mu_);
  Await(lock, timeout,
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) { return !exchange_ || exchange_->writable(); });
  if (!exchange_) return error_;
  exchange_->Write(request);
  ++sent_;
  if (may_write) sent_up_to_last_write_ = sent_;
  return absl::OkStatus();
}

absl::StatusOr<std::string> Stream::Read(absl::Duration timeout) {
  MutexLock lock(mu_);
  Await(lock, timeout,
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) { return !exchange_ || !responses_.empty(); });
  if (responses_.empty()) {
    return received_ < sent_up_to_last_write_ ? WithUnknownOutcome(error_) : error_;
  }
  ++received_;
  std::string response = std::move(responses_.front());
  responses_.pop_front();
  return response;
}

void Stream::Pump() {
  while (const std::optional<EventQueue::Event> event = queue_.Wait(kNever)) {
    const MutexLock lock(mu_);
    queue_.Dispatch(*event);
    if (closing_) return;
    changed_.notify_all();
  }
}

void Stream::OnEnd(const absl::Status& status) {
  error_ = status;
  exchange_.reset();
}

}  // namespace lapse::sdk::internal
