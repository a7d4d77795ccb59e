#include "node/grpc/stream_thread.h"

#include <grpc/grpc.h>

#include <algorithm>
#include <utility>

#include "node/core/threads.h"

namespace lapse {
namespace {

// Then the methods have their turn.
constexpr int kEventsPerStep = 1024;

class NonPollingQueue final : public grpc::CompletionQueue {
 public:
  NonPollingQueue()
      : CompletionQueue(grpc_completion_queue_attributes{GRPC_CQ_CURRENT_VERSION, GRPC_CQ_NEXT,
                                                         GRPC_CQ_NON_POLLING, nullptr}) {}
};

gpr_timespec AtOnce() { return gpr_inf_past(GPR_CLOCK_MONOTONIC); }

gpr_timespec After(absl::Duration wait) {
  if (wait <= absl::ZeroDuration()) return AtOnce();
  const int64_t wait_us = absl::ToInt64Microseconds(std::min(wait, absl::Hours(1)));
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(wait_us, GPR_TIMESPAN));
}

}  // namespace

StreamCall::StreamCall(StreamThread& thread) : thread_(thread) {
  context_.AsyncNotifyWhenDone(&done_tag_);
}

grpc::CompletionQueue* StreamCall::queue() { return thread_.queue_.get(); }

void StreamCall::Write(std::string response) {
  if (closed_) return;
  writing_ = true;
  auto* bytes = new std::string(std::move(response));
  const grpc::Slice slice(
      bytes->data(), bytes->size(), [](void* sent) { delete static_cast<std::string*>(sent); },
      bytes);
  writer_.Write(grpc::ByteBuffer(&slice, 1), &written_tag_);
}

void StreamCall::Finish(const grpc::Status& status) {
  if (std::exchange(closed_, true)) return;
  writing_ = true;
  writer_.Finish(status, &written_tag_);
}

bool StreamCall::Handle(Event event, bool ok) {
  switch (event) {
    case Event::kBegin:
      begun_ = true;
      OnBegin();
      break;
    case Event::kWritten:
      writing_ = false;
      if (!ok && !std::exchange(closed_, true)) Cancel();
      if (!closed_) OnWritten();
      break;
    case Event::kDone:
      closed_ = done_ = true;
      break;
  }
  if (!begun_ || !done_ || writing_) return true;
  OnEnd();
  return false;
}

StreamThread::StreamThread() : queue_(std::make_unique<NonPollingQueue>()) {}

StreamThread::~StreamThread() {
  Join();
  queue_->Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_->Next(&tag, &ok);) {
  }
}

void StreamThread::Start(std::vector<StreamMethod*> methods) {
  thread_ = StartThread("watch", [this, methods = std::move(methods)](const std::stop_token& stop) {
    Run(stop, methods);
  });
}

void StreamThread::Join() { thread_ = {}; }

void StreamThread::Adopt(std::unique_ptr<StreamCall> arrived) {
  ++calls_;
  StreamCall* call = arrived.release();
  call->begin_alarm_.Set(queue_.get(), AtOnce(), &call->begin_tag_);
}

void StreamThread::Wake() {
  if (!alarm_set_.exchange(true)) alarm_.Set(queue_.get(), AtOnce(), this);
}

void StreamThread::Run(const std::stop_token& stop, const std::vector<StreamMethod*>& methods) {
  const std::stop_callback wake_to_stop(stop, [this] { Wake(); });
  while (!stop.stop_requested() || calls_ > 0) {
    absl::Duration wait = absl::InfiniteDuration();
    for (StreamMethod* method : methods) wait = std::min(wait, method->Step());
    for (int i = 0; i < kEventsPerStep && HandleNext(wait); ++i) wait = absl::ZeroDuration();
  }
}

bool StreamThread::HandleNext(absl::Duration wait) {
  void* tag = nullptr;
  bool ok = false;
  if (queue_->AsyncNext(&tag, &ok, After(wait)) != grpc::CompletionQueue::GOT_EVENT) return false;
  if (tag == this) {
    alarm_set_ = false;
    return true;
  }
  const auto [call, event] = *static_cast<StreamCall::Tag*>(tag);
  if (!call->Handle(event, ok)) {
    delete call;
    --calls_;
  }
  return true;
}

}  // namespace lapse
