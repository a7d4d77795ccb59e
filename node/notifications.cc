#include "node/notifications.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "node/pubsub/broker.h"
#include "storage/store.h"

namespace lapse {
namespace {

// Lapse has no such events, but a setting made for Redis may ask for them.
constexpr uint16_t kStreams = 1 << 12;
constexpr uint16_t kModules = 1 << 13;
constexpr uint16_t kOnKeyChannels = 1 << 14;
constexpr uint16_t kOnEventChannels = 1 << 15;

constexpr uint16_t BitOf(EventClass of_class) { return static_cast<uint16_t>(of_class); }

struct Letter {
  char letter;
  uint16_t bits;
};

// In the order in which Redis shows them.
constexpr auto kLetters = std::to_array<Letter>({
    {'A', (BitOf(EventClass::kNew) - 1) | kStreams | kModules},
    {'g', BitOf(EventClass::kGeneric)},
    {'$', BitOf(EventClass::kString)},
    {'l', BitOf(EventClass::kList)},
    {'s', BitOf(EventClass::kSet)},
    {'h', BitOf(EventClass::kHash)},
    {'z', BitOf(EventClass::kSortedSet)},
    {'x', BitOf(EventClass::kExpired)},
    {'e', BitOf(EventClass::kEvicted)},
    {'t', kStreams},
    {'d', kModules},
    {'n', BitOf(EventClass::kNew)},
    {'K', kOnKeyChannels},
    {'E', kOnEventChannels},
    {'m', BitOf(EventClass::kMiss)},
});

absl::Status ParseEventLetters(std::string_view text, Options& options) {
  uint16_t setting = 0;
  for (const char letter : text) {
    const auto* known = std::ranges::find(kLetters, letter, &Letter::letter);
    if (known == kLetters.end()) {
      return absl::InvalidArgumentError("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.");
    }
    setting |= known->bits;
  }
  options.notifications = setting;
  return absl::OkStatus();
}

std::string FormatEventLetters(const Options& options) {
  std::string text;
  uint16_t rest = options.notifications;
  for (const auto [letter, bits] : kLetters) {
    if ((rest & bits) != bits) continue;
    text += letter;
    rest &= ~bits;
  }
  return text;
}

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

OptionValue NotificationsValue() {
  return {ParseEventLetters, FormatEventLetters, "letters of KEAg$lshzxenm"};
}

void ApplyNotifications(uint16_t setting, Store& store, Broker& broker) {
  const bool has_channels = (setting & (kOnKeyChannels | kOnEventChannels)) != 0;
  store.SetEventListener(has_channels ? setting & (kStreams - 1) : 0,
                         [setting, &broker](std::span<const KeyEvent> events) {
                           if (!broker.has_subscribers()) return;
                           for (const KeyEvent& event : events)
                             PublishEvent(setting, event, broker);
                         });
}

}  // namespace lapse
