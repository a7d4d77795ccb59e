#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "common/backpressure.h"
#include "common/mutex.h"
#include "node/core/connected_client.h"
#include "node/core/output_limit_timer.h"
#include "node/core/session.h"
#include "node/exec/reply.h"
#include "node/pubsub/broker.h"

namespace lapse {

// One client's subscriptions, and the messages that wait for it. All
// but Post() is for the thread of its connection.
class Subscriber {
 public:
  struct Delivery {
    SharedMessage message;
    std::shared_ptr<const Pattern> pattern;  // The one that matched, if any.
    bool removal = false;  // Whether it tells of a key that expired or was evicted.
  };

  Subscriber(Broker& broker, Journal& journal, ConnectedClient& client)
      : broker_(broker), journal_(journal), client_(client) {}
  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;
  ~Subscriber();

  // What one counts towards `client-subscription-limit`.
  static size_t CostOf(Topic topic, std::string_view name);
  size_t cost() const { return cost_; }
  // About the memory that they take.
  size_t bytes() const { return bytes_; }
  size_t count() const { return channels_.size() + patterns_.size(); }
  bool Has(Topic topic, std::string_view name) { return NamesOf(topic).contains(name); }
  std::vector<std::string> Names(Topic topic);
  // Whether it listens for nothing but Sentinel's events, which every node publishes itself.
  bool WantsOnlyEvents() const {
    return std::ranges::all_of(channels_, IsEvent) && std::ranges::all_of(patterns_, IsEvent);
  }
  static bool IsEvent(std::string_view name) {
    return name.starts_with('+') || name.starts_with('-');
  }

  // `pattern` is null for a channel.
  void Add(std::string_view name, std::shared_ptr<const Pattern> pattern);
  void Remove(Topic topic, std::string_view name);
  void RemoveAll();

  // Queues it, and notifies the client. Past `limit` it takes no more, ever.
  void Post(Delivery delivery, const OutputLimit& limit, const Clock& clock);
  bool overflowed() const { return overflowed_; }
  // Writes about `most_bytes` of the messages, and adds the records that they follow to `barrier`.
  // Requires: no stripe is held.
  void WriteMessages(size_t most_bytes, Reply& reply, ReplyBarrier& barrier);

 private:
  using NameSet = absl::flat_hash_set<std::string_view>;

  NameSet& NamesOf(Topic topic) { return topic == Topic::kChannel ? channels_ : patterns_; }
  void ShowCounts();
  void UpdatePace(size_t read_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Broker& broker_;
  Journal& journal_;
  ConnectedClient& client_;
  // The broker keeps their bytes.
  NameSet channels_;
  NameSet patterns_;
  size_t cost_ = 0;
  size_t bytes_ = 0;
  std::atomic<bool> overflowed_ = false;

  Mutex mutex_;  // Also held to change the client's `waiting_bytes`.
  std::deque<Delivery> deliveries_ ABSL_GUARDED_BY(mutex_);
  OutputLimitTimer limit_timer_ ABSL_GUARDED_BY(mutex_);
  // Of the removals that wait, and how much of that counts as being behind.
  size_t removal_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t behind_at_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  Backpressure::Reader pace_ ABSL_GUARDED_BY(mutex_){broker_.backpressure()};
};

}  // namespace lapse
