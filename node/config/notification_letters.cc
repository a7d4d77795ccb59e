#include "node/config/notification_letters.h"

#include <algorithm>
#include <array>
#include <string>

#include "storage/keyspace/store.h"

namespace lapse {
namespace {

constexpr uint16_t BitOf(EventClass of_class) { return static_cast<uint16_t>(of_class); }

struct Delivery {
  char letter;
  uint16_t bits;
};

// In the order in which Redis shows them.
constexpr auto kLetters = std::to_array<Delivery>({
    {'A', (BitOf(EventClass::kNew) - 1) | BitOf(EventClass::kStream) | kModuleEvents},
    {'g', BitOf(EventClass::kGeneric)},
    {'$', BitOf(EventClass::kString)},
    {'l', BitOf(EventClass::kList)},
    {'s', BitOf(EventClass::kSet)},
    {'h', BitOf(EventClass::kHash)},
    {'z', BitOf(EventClass::kSortedSet)},
    {'x', BitOf(EventClass::kExpired)},
    {'e', BitOf(EventClass::kEvicted)},
    {'t', BitOf(EventClass::kStream)},
    {'d', kModuleEvents},
    {'n', BitOf(EventClass::kNew)},
    {'K', kOnKeyChannels},
    {'E', kOnEventChannels},
    {'m', BitOf(EventClass::kMiss)},
});

absl::Status ParseEventLetters(std::string_view text, Options& options) {
  uint16_t setting = 0;
  for (const char letter : text) {
    const auto* known = std::ranges::find(kLetters, letter, &Delivery::letter);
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

}  // namespace

OptionValue NotificationsValue() {
  return {ParseEventLetters, FormatEventLetters, "letters of KEAg$lshzxenm"};
}

}  // namespace lapse
