#pragma once

#include <atomic>
#include <cstddef>

#include "common/clock.h"
#include "node/auth/password.h"
#include "node/core/connected_client.h"
#include "node/pubsub/broker.h"

namespace lapse {

// What the connections on `sentinel-port` have in place of the data's. Thread-safe.
struct SentinelPort {
  // Its clients may have given no password, so these bound what each can make the node hold.
  static constexpr size_t kMaxReplyBytes = size_t{256} << 10;
  static constexpr size_t kMaxSubscriptionBytes = size_t{1} << 20;

  explicit SentinelPort(const Clock& clock) : broker(clock) {}

  Broker broker;
  ClientList clients;
  Password password;
  std::atomic<size_t> connected_clients = 0;
};

}  // namespace lapse
