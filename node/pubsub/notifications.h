#pragma once

#include <cstdint>

namespace lapse {

class Broker;
class Store;

// Has the store's events published from now on, as notify-keyspace-events says in `setting`.
void ApplyNotifications(uint16_t setting, Store& store, Broker& broker);

}  // namespace lapse
