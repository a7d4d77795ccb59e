#include "node/pubsub/subscriber.h"

#include <utility>

#include "node/pubsub/pattern.h"
#include "replication/journal/journal.h"

namespace lapse {
namespace {

constexpr size_t kChannelCost = 256;
// More than its memory, since every message is matched against it.
constexpr size_t kPatternCost = size_t{8} << 10;
// What lies between two stars is searched for in the whole of a channel's name.
constexpr size_t kSearchingPatternCost = size_t{128} << 10;
// A fast reader takes less than this in the millisecond for which background work rests.
constexpr size_t kBehindAtBytes = size_t{256} << 10;

size_t BytesOf(const Subscriber::Delivery& delivery) {
  return delivery.message->bytes() +
         (delivery.pattern == nullptr ? 0 : delivery.pattern->text().size());
}

size_t BehindAt(const OutputLimit& limit) {
  size_t bytes = kBehindAtBytes;
  for (const size_t limit_bytes : {limit.hard_bytes, limit.soft_bytes}) {
    if (limit_bytes != 0) bytes = std::min(bytes, limit_bytes / 4);
  }
  return bytes;
}

}  // namespace

Subscriber::~Subscriber() {
  RemoveAll();
  client_.waiting_bytes = 0;
}

size_t Subscriber::CostOf(Topic topic, std::string_view name) {
  if (topic == Topic::kChannel) return name.size() + kChannelCost;
  return name.size() + (std::ranges::count(name, '*') > 1 ? kSearchingPatternCost : kPatternCost);
}

std::vector<std::string> Subscriber::Names(Topic topic) {
  const NameSet& names = NamesOf(topic);
  return {names.begin(), names.end()};
}

void Subscriber::Add(std::string_view name, std::shared_ptr<const Pattern> pattern) {
  const Topic topic = pattern == nullptr ? Topic::kChannel : Topic::kPattern;
  if (Has(topic, name)) return;
  NamesOf(topic).insert(broker_.Add(*this, name, std::move(pattern)));
  cost_ += CostOf(topic, name);
  bytes_ += name.size() + kChannelCost;
  ShowCounts();
}

void Subscriber::Remove(Topic topic, std::string_view name) {
  if (NamesOf(topic).erase(name) == 0) return;
  cost_ -= CostOf(topic, name);
  bytes_ -= name.size() + kChannelCost;
  broker_.Remove(*this, topic, name);
  ShowCounts();
}

void Subscriber::RemoveAll() {
  for (const Topic topic : {Topic::kChannel, Topic::kPattern}) {
    for (const std::string_view name : std::exchange(NamesOf(topic), {})) {
      broker_.Remove(*this, topic, name);
    }
  }
  cost_ = bytes_ = 0;
  ShowCounts();
}

void Subscriber::ShowCounts() {
  client_.channels = channels_.size();
  client_.patterns = patterns_.size();
}

void Subscriber::Post(Delivery delivery, const OutputLimit& limit, const Clock& clock) {
  const MutexLock lock(mutex_);
  if (overflowed_) return;
  const size_t bytes = client_.waiting_bytes + BytesOf(delivery);
  if (deliveries_.empty()) limit_timer_.Reset();
  if (limit_timer_.Exceeded(bytes, limit, clock)) {
    overflowed_ = true;
    UpdatePace(0);
    return client_.Notify();
  }
  if (delivery.removal) {
    removal_bytes_ += BytesOf(delivery);
    behind_at_bytes_ = BehindAt(limit);
    UpdatePace(0);
  }
  deliveries_.push_back(std::move(delivery));
  // Its thread counts them among the clients' memory.
  const bool grew =
      bytes / ClientMemory::kSmallBytes != client_.waiting_bytes / ClientMemory::kSmallBytes;
  client_.waiting_bytes = bytes;
  if (deliveries_.size() == 1 || grew) client_.Notify();
}

void Subscriber::UpdatePace(size_t read_bytes) {
  pace_.Update(!overflowed_ && removal_bytes_ > behind_at_bytes_, read_bytes);
}

void Subscriber::WriteMessages(size_t most_bytes, Reply& reply, ReplyBarrier& barrier) {
  std::vector<Delivery> taken;
  {
    const MutexLock lock(mutex_);
    size_t bytes = 0;
    for (; bytes < most_bytes && !deliveries_.empty(); deliveries_.pop_front()) {
      const Delivery& delivery = taken.emplace_back(std::move(deliveries_.front()));
      bytes += BytesOf(delivery);
      if (delivery.removal) removal_bytes_ -= BytesOf(delivery);
    }
    UpdatePace(bytes);
    client_.waiting_bytes = client_.waiting_bytes - bytes;
  }
  MessageSequencer sequencer(journal_);
  for (const auto& [message, pattern, removal] : taken) {
    uint64_t sequence = sequencer.SequenceOf(*message);
    // A full sync may have taken the log back since.
    sequence = std::min(sequence, journal_.log().last_sequence());
    uint64_t& awaited = message->follows_write ? barrier.written_sequence : barrier.seen_sequence;
    awaited = std::max(awaited, sequence);
    reply.Push(pattern == nullptr ? 3 : 4);
    reply.Bulk(pattern == nullptr ? "message" : "pmessage");
    if (pattern != nullptr) reply.Bulk(pattern->text());
    reply.Bulk(message->channel);
    reply.Bulk(message->payload);
  }
}

}  // namespace lapse
