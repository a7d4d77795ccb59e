#pragma once

#include <cstdint>

#include "node/options/values.h"

// Keyspace notifications. Their setting has the bits of EventClass, and one for each other letter
// of notify-keyspace-events.
namespace lapse {

class Broker;
class Store;

OptionValue NotificationsValue();

// Has the store's events published as `setting` says, from now on.
void ApplyNotifications(uint16_t setting, Store& store, Broker& broker);

}  // namespace lapse
