#include "replication/stream/message_relay.h"

#include <spdlog/spdlog.h>

#include <string_view>
#include <vector>

namespace lapse {
namespace {

// What a reader takes out of its queue, and so beyond the limit's reach.
constexpr size_t kTakenBytes = size_t{1} << 20;

}  // namespace

SharedMessage MessageRelay::Queue::Pop() {
  SharedMessage message = std::move(messages.front());
  messages.pop_front();
  bytes -= message->bytes();
  dropping = dropping && !messages.empty();
  return message;
}

MessageRelay::Reader::Reader(MessageRelay& relay, Wakeup& wakeup) : relay_(relay), wakeup_(wakeup) {
  const MutexLock lock(relay_.mutex_);
  relay_.queues_[&wakeup_].pace = std::make_unique<Backpressure::Reader>(relay_.backpressure_);
  relay_.has_readers_ = true;
}

MessageRelay::Reader::~Reader() {
  const MutexLock lock(relay_.mutex_);
  relay_.queues_.erase(&wakeup_);
  relay_.has_readers_ = !relay_.queues_.empty();
}

bool MessageRelay::Reader::Prepare() {
  if (!taken_.empty()) return true;
  const MutexLock lock(relay_.mutex_);
  Queue& queue = relay_.queues_.at(&wakeup_);
  size_t bytes = 0;
  while (bytes < kTakenBytes && !queue.messages.empty()) {
    bytes += taken_.emplace_back(queue.Pop())->bytes();
  }
  relay_.UpdatePace(queue, bytes);
  return !taken_.empty();
}

void MessageRelay::Reader::Fill(uint64_t sent_sequence, size_t most_bytes,
                                v1::FollowResponse& response) {
  for (size_t bytes = 0; bytes < most_bytes && !taken_.empty();) {
    const Message& message = *taken_.front();
    const uint64_t sequence = message.sequence;
    if (sequence > sent_sequence) return;  // Also while its transaction is open.
    const auto part = std::string_view(message.payload).substr(sent_bytes_, most_bytes - bytes);
    v1::Publication& publication = *response.add_publications();
    publication.mutable_payload()->assign(part);
    sent_bytes_ += part.size();
    if (sent_bytes_ < message.payload.size()) return publication.set_unfinished(true);
    publication.set_channel(message.channel);
    publication.set_sequence(sequence);
    bytes += Message::kOverheadBytes + message.channel.size() + part.size();
    sent_bytes_ = 0;
    taken_.pop_front();
  }
}

void MessageRelay::Forward(const SharedMessage& message) {
  const MutexLock lock(mutex_);
  for (auto& [wakeup, queue] : queues_) {
    Push(queue, message);
    UpdatePace(queue, 0);
    wakeup->Notify();
  }
}

void MessageRelay::Defer(SharedMessage message) {
  const MutexLock lock(mutex_);
  Push(deferred_, std::move(message));
}

bool MessageRelay::DeferredAreMany() {
  const MutexLock lock(mutex_);
  return deferred_.bytes > limit_bytes_ / 2;
}

void MessageRelay::Deliver(uint64_t applied_sequence) {
  std::vector<SharedMessage> due;
  MutexLock lock(mutex_);
  while (!deferred_.messages.empty() && deferred_.messages.front()->sequence <= applied_sequence) {
    due.push_back(deferred_.Pop());
  }
  lock.unlock();
  for (const SharedMessage& message : due) {
    listener_(message);
    Forward(message);
  }
}

void MessageRelay::DropDeferred() {
  const MutexLock lock(mutex_);
  dropped_ += deferred_.messages.size();
  deferred_ = {};
}

void MessageRelay::Push(Queue& queue, SharedMessage message) {
  const size_t limit = limit_bytes_;
  const size_t bytes = message->bytes();
  if (queue.bytes + bytes > limit && !std::exchange(queue.dropping, true)) {
    spdlog::warn(
        "Dropping published messages that wait for {}: they exceed repl-pubsub-buffer-size",
        &queue == &deferred_ ? "this replica to apply its log" : "a replica");
  }
  if (bytes > limit) {
    ++dropped_;
    return;
  }
  queue.bytes += bytes;
  queue.messages.push_back(std::move(message));
  for (; queue.bytes > limit; ++dropped_) queue.Pop();
}

// A link that is too slow for the messages alone is not waited for.
void MessageRelay::UpdatePace(Queue& queue, size_t taken_bytes) const {
  queue.pace->Update(queue.bytes > limit_bytes_ / 4 && !queue.dropping, taken_bytes);
}

}  // namespace lapse
