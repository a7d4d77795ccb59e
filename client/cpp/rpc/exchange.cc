#include "client/cpp/rpc/exchange.h"

#include <grpcpp/alarm.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <utility>

namespace lapse::sdk::internal {
namespace {

grpc::ByteBuffer BufferOf(std::string_view message) {
  const grpc::Slice slice(message.data(), message.size());
  return {&slice, 1};
}

}  // namespace

struct EventQueue::State {
  grpc::CompletionQueue completions;
  grpc::Alarm alarm;  // It is its own tag.
  bool alarm_set = false;
  size_t exchanges = 0;  // Abandoned ones too.
};

struct Exchange::State {
  // Its address tells the queue's events apart.
  struct Tag {
    State* state;
  };

  void* Await(Tag& tag) {
    ++awaited;
    return &tag;
  }

  void Advance(const Tag* tag, bool ok) {
    if (!ok) failed = true;
    if (tag == &finished) {
      if (listener == nullptr) return;
      listener->OnEnd(outcome.ok()
                          ? absl::UnavailableError(connection->address() + " closed the stream")
                          : connection->Explain(outcome));
      return;
    }
    if (tag != &read) writing = false;
    if (tag == &written) return;  // If it failed, so will the read that is under way.
    if (!ok) return call->Finish(&outcome, Await(finished));
    if (tag == &started && only_request) {
      writing = true;
      call->WriteLast(BufferOf(*only_request), {}, Await(written));
    }
    grpc::Slice message;
    const bool arrived = tag == &read && incoming.DumpToSingleSlice(&message).ok();
    call->Read(&incoming, Await(read));
    if (arrived && listener != nullptr) {
      listener->OnMessage({reinterpret_cast<const char*>(message.begin()), message.size()});
    }
  }

  void FreeIfDone() {
    if (awaited > 0 || listener != nullptr) return;
    --queue.exchanges;
    delete this;
  }

  EventQueue::State& queue;
  std::shared_ptr<Connection> connection;
  Listener* listener;  // Null once abandoned.
  std::optional<std::string> only_request;

  Tag started{this};
  Tag written{this};
  Tag read{this};
  Tag finished{this};
  int awaited = 0;
  bool writing = true;  // gRPC allows one write at a time, and counts the start as one.
  bool failed = false;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
  grpc::ByteBuffer incoming;
  grpc::Status outcome;
};

EventQueue::EventQueue() : state_(std::make_unique<State>()) {}

EventQueue::~EventQueue() {
  Event event;
  while ((state_->exchanges > 0 || state_->alarm_set) &&
         state_->completions.Next(&event.tag, &event.ok)) {
    Dispatch(event);
  }
  state_->completions.Shutdown();
  while (state_->completions.Next(&event.tag, &event.ok)) {
  }
}

std::optional<EventQueue::Event> EventQueue::Wait(Instant until) {
  const gpr_timespec deadline =
      until == kNever ? gpr_inf_future(GPR_CLOCK_MONOTONIC)
                      : gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                     gpr_time_from_nanos((until - Now()).count(), GPR_TIMESPAN));
  Event event;
  const auto next = state_->completions.AsyncNext(&event.tag, &event.ok, deadline);
  return next == grpc::CompletionQueue::GOT_EVENT ? std::optional(event) : std::nullopt;
}

void EventQueue::Dispatch(Event event) {
  if (event.tag == &state_->alarm) {
    state_->alarm_set = false;
    return;
  }
  const auto* tag = static_cast<const Exchange::State::Tag*>(event.tag);
  Exchange::State* exchange = tag->state;
  exchange->Advance(tag, event.ok);
  // Only now, since the listener may have destroyed the Exchange.
  --exchange->awaited;
  exchange->FreeIfDone();
}

void EventQueue::Wake() {
  if (std::exchange(state_->alarm_set, true)) return;
  state_->alarm.Set(&state_->completions, gpr_inf_past(GPR_CLOCK_MONOTONIC), &state_->alarm);
}

Exchange::Exchange(EventQueue& queue, std::shared_ptr<Connection> connection, const char* method,
                   Listener& listener, std::optional<std::string> only_request)
    : state_(new State{*queue.state_, std::move(connection), &listener, std::move(only_request)}) {
  State& state = *state_;
  ++state.queue.exchanges;
  state.connection->Authorize(state.context);
  state.call = grpc::GenericStub(state.connection->channel())
                   .PrepareCall(&state.context, method, &state.queue.completions);
  state.call->StartCall(state.Await(state.started));
}

Exchange::~Exchange() {
  state_->listener = nullptr;
  state_->context.TryCancel();
  state_->FreeIfDone();
}

bool Exchange::writable() const { return !state_->writing && !state_->failed; }

void Exchange::Write(std::string_view message) {
  state_->writing = true;
  state_->call->Write(BufferOf(message), state_->Await(state_->written));
}

}  // namespace lapse::sdk::internal
