#include "node/pubsub/notifications.h"

#include <span>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/config/notification_letters.h"
#include "node/pubsub/broker.h"
#include "storage/keyspace/store.h"

namespace lapse {
namespace {

void PublishEvent(uint16_t setting, const KeyEvent& event, Broker& broker) {
  if ((setting & kOnKeyChannels) != 0) {
    broker.Deliver(absl::StrCat("__keyspace@", event.database, "__:", event.key), event.name);
  }
  if ((setting & kOnEventChannels) != 0) {
    broker.Deliver(absl::StrCat("__keyevent@", event.database, "__:", ToAbsl(event.name)),
                   event.key);
  }
}

}  // namespace

void ApplyNotifications(uint16_t setting, Store& store, Broker& broker) {
  const bool has_channels = (setting & (kOnKeyChannels | kOnEventChannels)) != 0;
  store.SetEventListener(has_channels ? setting & (kStreamEvents - 1) : 0,
                         [setting, &broker](std::span<const KeyEvent> events) {
                           if (!broker.has_subscribers()) return;
                           for (const KeyEvent& event : events) {
                             PublishEvent(setting, event, broker);
                           }
                         });
}

}  // namespace lapse
