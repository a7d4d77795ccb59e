#include "client/cli/bench/run.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "client/lab/os/interrupt.h"
#include "common/check.h"

namespace lapse::cli::bench {
namespace {

constexpr absl::Duration kTimeoutCheckInterval = absl::Milliseconds(50);

}  // namespace

Run::Run(const Load& load, const Data& data, absl::Duration timeout, const Clock& clock)
    : load_(load),
      timeout_(timeout),
      clock_(clock),
      source_(load),
      batches_(load.connections),
      idle_(load.connections),
      total_(load.requests.value_or(std::numeric_limits<int64_t>::max())),
      tally_(data) {
  std::iota(idle_.begin(), idle_.end(), 0);
  if (load.rate.has_value() && !load.requests.has_value()) StopAt(load.duration);
}

absl::Status Run::Drive(Transport& transport) {
  const absl::Duration end = load_.requests ? absl::InfiniteDuration() : load_.duration;
  absl::Duration next_check;
  start_ = clock_.Monotonic();
  while (true) {
    const absl::Duration now = Now();
    if (now >= end || !lab::CheckInterrupted().ok()) StopAt(now);
    if (sent_ == total_ && idle_.size() == batches_.size()) return absl::OkStatus();
    while (NextDue() <= now) {
      LAPSE_RETURN_IF_ERROR(SendBatch(transport));
    }
    if (now >= next_check) {
      LAPSE_RETURN_IF_ERROR(CheckTimeouts(now));
      next_check = now + kTimeoutCheckInterval;
    }
    const absl::Duration patience = std::min(NextDue(), next_check) - Now();
    LAPSE_RETURN_IF_ERROR(transport.Poll(std::max(patience, absl::ZeroDuration()), *this));
  }
}

int64_t Run::NextDepth() const { return std::min(load_.depth, total_ - sent_); }

absl::Duration Run::NextDue() const {
  if (sent_ == total_ || idle_.empty()) return absl::InfiniteDuration();
  return load_.rate ? absl::Seconds(sent_ + NextDepth()) / *load_.rate : absl::ZeroDuration();
}

absl::Status Run::SendBatch(Transport& transport) {
  const size_t connection = idle_.front();
  Batch& batch = batches_[connection];
  batch.requests.resize(NextDepth());
  for (Request& request : batch.requests) request = source_.Next();
  batch.began = load_.rate ? NextDue() : Now();
  sent_ += std::ssize(batch.requests);
  idle_.pop_front();
  return transport.Send(connection, batch.requests);
}

void Run::OnIdle(size_t connection) {
  Batch& batch = batches_[connection];
  elapsed_ = Now();
  latencies_.Add(elapsed_ - *batch.began, std::ssize(batch.requests));
  batch.began.reset();
  idle_.push_back(connection);
}

void Run::StopAt(absl::Duration time) {
  total_ = std::clamp(time * load_.rate.value_or(0) / absl::Seconds(1), sent_, total_);
}

absl::Status Run::CheckTimeouts(absl::Duration now) const {
  const auto is_late = [&](const Batch& batch) {
    return now - batch.began.value_or(now) > timeout_;
  };
  if (std::ranges::none_of(batches_, is_late)) return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("a request had no answer within ", absl::FormatDuration(timeout_),
                   load_.rate ? " of when it was due; the rate may be too high" : ""));
}

}  // namespace lapse::cli::bench
