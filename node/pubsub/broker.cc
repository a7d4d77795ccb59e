#include "node/pubsub/broker.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/config/notification_letters.h"
#include "node/pubsub/pattern.h"
#include "node/pubsub/subscriber.h"
#include "replication/stream/message_relay.h"
#include "storage/keyspace/store.h"

namespace lapse {

Broker::Broker(MessageRelay& relay, Backpressure& backpressure, const Clock& clock)
    : relay_(&relay), backpressure_(backpressure), clock_(clock) {
  relay.set_listener([this](const SharedMessage& message) { Publish(message, false); });
}

void Broker::PublishEventsOf(Store& store, uint16_t setting) {
  const bool on_keys = (setting & kOnKeyChannels) != 0;
  const bool on_events = (setting & kOnEventChannels) != 0;
  const auto publish = [this, on_keys, on_events](std::span<const KeyEvent> events) {
    if (!has_subscribers()) return;
    for (const KeyEvent& event : events) {
      const bool removal = event.name == "expired" || event.name == "evicted";
      if (on_keys) {
        Deliver(absl::StrCat("__keyspace@", event.database, "__:", event.key), event.name, removal);
      }
      if (!on_events) continue;
      Deliver(absl::StrCat("__keyevent@", event.database, "__:", ToAbsl(event.name)), event.key,
              removal);
    }
  };
  store.SetEventListener(on_keys || on_events ? setting & ~(kOnKeyChannels | kOnEventChannels) : 0,
                         publish);
}

void Broker::Deliver(std::string_view channel, std::string_view payload, bool removal) {
  const MutexLock lock(mutex_);
  Post(channel, payload, nullptr, removal);
}

size_t Broker::Publish(const SharedMessage& message, bool forward) {
  const MutexLock lock(mutex_);
  if (forward) relay_->Forward(message);
  return Post(message->channel, message->payload, message, false);
}

size_t Broker::Post(std::string_view channel, std::string_view payload, SharedMessage message,
                    bool removal) {
  size_t receivers = 0;
  const auto post = [&](const Audience& audience) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (message == nullptr) {
      message = std::make_shared<Message>(std::string(channel), std::string(payload), true);
    }
    for (Subscriber* subscriber : audience.subscribers) {
      subscriber->Post({message, audience.pattern, removal}, limit_, clock_);
    }
    receivers += audience.subscribers.size();
  };
  if (const auto found = channels_.find(ToAbsl(channel)); found != channels_.end()) {
    post(found->second);
  }
  for (const auto& [text, audience] : patterns_) {
    if (audience.pattern->Matches(channel)) post(audience);
  }
  return receivers;
}

size_t Broker::CountReceivers(std::string_view channel) const {
  size_t receivers = SubscribersOf(channel);
  const MutexLock lock(mutex_);
  for (const auto& [text, audience] : patterns_) {
    if (audience.pattern->Matches(channel)) receivers += audience.subscribers.size();
  }
  return receivers;
}

void Broker::set_limit(const OutputLimit& limit) {
  const MutexLock lock(mutex_);
  limit_ = limit;
}

std::string_view Broker::Add(Subscriber& subscriber, std::string_view name,
                             std::shared_ptr<const Pattern> pattern) {
  const MutexLock lock(mutex_);
  auto& [kept_name, audience] =
      *(pattern == nullptr ? channels_ : patterns_).try_emplace(ToAbsl(name)).first;
  if (audience.pattern == nullptr) audience.pattern = std::move(pattern);
  audience.subscribers.insert(&subscriber);
  has_subscribers_ = true;
  return kept_name;
}

void Broker::Remove(Subscriber& subscriber, Topic topic, std::string_view name) {
  const MutexLock lock(mutex_);
  Audiences& audiences = topic == Topic::kChannel ? channels_ : patterns_;
  const auto found = audiences.find(ToAbsl(name));
  found->second.subscribers.erase(&subscriber);
  if (!found->second.subscribers.empty()) return;
  audiences.erase(found);
  // A table never shrinks by itself, and each message walks that of the patterns.
  if (audiences.size() < audiences.capacity() / 16) audiences.rehash(0);
  has_subscribers_ = !channels_.empty() || !patterns_.empty();
}

size_t Broker::Count(Topic topic) const {
  const MutexLock lock(mutex_);
  return (topic == Topic::kChannel ? channels_ : patterns_).size();
}

size_t Broker::SubscribersOf(std::string_view channel) const {
  const MutexLock lock(mutex_);
  const auto found = channels_.find(ToAbsl(channel));
  return found == channels_.end() ? 0 : found->second.subscribers.size();
}

std::vector<std::string> Broker::Channels() const {
  const MutexLock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(channels_.size());
  for (const auto& [name, audience] : channels_) names.push_back(name);
  return names;
}

}  // namespace lapse
