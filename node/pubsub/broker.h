#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "common/backpressure.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "node/config/options.h"
#include "replication/stream/message.h"

namespace lapse {

class MessageRelay;
class Pattern;
class Store;
class Subscriber;

enum class Topic : uint8_t { kChannel, kPattern };

// Knows who listens to what, and posts each message to them, all in one order. Thread-safe, and
// callable while stripes are held.
class Broker {
 public:
  // For one whose messages never go to replicas.
  Broker(Backpressure& backpressure, const Clock& clock)
      : backpressure_(backpressure), clock_(clock) {}
  // It takes the primary's messages from `relay`.
  Broker(MessageRelay& relay, Backpressure& backpressure, const Clock& clock);

  // For subscribers that are behind with the events of expired and evicted keys.
  Backpressure& backpressure() { return backpressure_; }
  bool has_subscribers() const { return has_subscribers_.load(std::memory_order_relaxed); }

  // Has the store's events published from now on, as notify-keyspace-events says in `setting`.
  void PublishEventsOf(Store& store, uint16_t setting);
  // Posts it here, and to the replicas too if `forward`. Returns how many subscribers here get it.
  size_t Publish(const SharedMessage& message, bool forward);
  // How many would get a message on `channel` now.
  size_t CountReceivers(std::string_view channel) const;

  void set_limit(const OutputLimit& limit);

  // For a Subscriber. `pattern` is null for a channel. The name that it returns
  // lasts until Remove().
  std::string_view Add(Subscriber& subscriber, std::string_view name,
                       std::shared_ptr<const Pattern> pattern);
  void Remove(Subscriber& subscriber, Topic topic, std::string_view name);

  // How many channels, or patterns, have a subscriber.
  size_t Count(Topic topic) const;
  size_t SubscribersOf(std::string_view channel) const;
  std::vector<std::string> Channels() const;

 private:
  struct Audience {
    std::shared_ptr<const Pattern> pattern;
    absl::flat_hash_set<Subscriber*> subscribers;
  };
  using Audiences = absl::node_hash_map<std::string, Audience>;

  // Posts to this node's subscribers alone. They hear it once the log has all that the caller has
  // written, even if its transaction is still open.
  void Deliver(std::string_view channel, std::string_view payload, bool removal);
  // It makes `message` from the other two only if someone listens.
  size_t Post(std::string_view channel, std::string_view payload, SharedMessage message,
              bool removal) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MessageRelay* const relay_ = nullptr;
  Backpressure& backpressure_;
  const Clock& clock_;
  std::atomic<bool> has_subscribers_ = false;

  alignas(64) mutable Mutex mutex_;
  Audiences channels_ ABSL_GUARDED_BY(mutex_);
  Audiences patterns_ ABSL_GUARDED_BY(mutex_);
  OutputLimit limit_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
