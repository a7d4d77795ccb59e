#include "node/commands/connection/client_filter.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/core/core.h"

namespace lapse {
namespace {

using ClientType = ClientFilter::Type;

constexpr auto kClientTypes = std::to_array<std::pair<const char*, ClientType>>({
    {"normal", ClientType::kNormal},
    {"pubsub", ClientType::kSubscriber},
    // Replication has no RESP connection, so these match none.
    {"master", ClientType::kReplication},
    {"primary", ClientType::kReplication},
    {"replica", ClientType::kReplication},
    {"slave", ClientType::kReplication},
});

using Text = std::optional<std::string_view>;

constexpr auto kTexts = std::to_array<std::pair<const char*, Text ClientFilter::*>>({
    {"addr", &ClientFilter::address},
    {"laddr", &ClientFilter::local_address},
    {"name", &ClientFilter::name},
    {"lib-name", &ClientFilter::library},
    {"lib-ver", &ClientFilter::library_version},
});

// Each of these reads the value at `index`, and is false if it has failed the call.

bool ReadType(const Call& call, size_t index, ClientFilter& filter) {
  for (const auto& [word, type] : kClientTypes) {
    if (!call.Is(index, word)) continue;
    filter.type = type;
    return true;
  }
  return call.Deny(absl::StrCat("ERR Unknown client type '", call.Excerpt(index), "'"));
}

bool ReadSeconds(const Call& call, size_t index, const char* what, int64_t& seconds) {
  const std::optional<int64_t> number = call.IntegerAt(
      index, INT64_MIN, absl::StrCat("ERR ", what, " is not an integer or out of range"));
  if (!number) return false;
  seconds = *number;
  return seconds > 0 || call.Deny(absl::StrCat("ERR ", what, " should be greater than 0"));
}

bool ReadDatabase(const Call& call, size_t index, ClientFilter& filter) {
  filter.database = call.IntegerAt(index, INT64_MIN, "ERR DB is not an integer or out of range");
  if (!filter.database) return false;
  const int64_t last = int64_t{call.core.store().databases()} - 1;
  return (*filter.database >= 0 && *filter.database <= last) ||
         call.Deny(absl::StrCat("ERR DB number should be between 0 and ", last));
}

bool ReadValue(const Call& call, size_t index, ClientFilter& filter) {
  const auto follows = [&](std::string_view word) { return call.Is(index - 1, word); };
  for (const auto& [word, text] : kTexts) {
    if (!follows(word)) continue;
    filter.*text = call.arguments[index];
    return true;
  }
  if (follows("type")) return ReadType(call, index, filter);
  if (follows("db")) return ReadDatabase(call, index, filter);
  if (follows("maxage")) return ReadSeconds(call, index, "maxage", filter.least_age_s);
  if (follows("idle")) return ReadSeconds(call, index, "idle", filter.least_idle_s);
  if (follows("user")) {
    return call.arguments[index] == kDefaultUser ||
           call.Deny(absl::StrCat("ERR No such user '", call.Excerpt(index), "'"));
  }
  if (!follows("skipme") || !(call.Is(index, "yes") || call.Is(index, "no"))) {
    return call.Deny(kSyntaxError);
  }
  filter.skipped = call.Is(index, "yes") ? call.session.client : nullptr;
  return true;
}

// Takes all the numbers from `index` on.
bool ReadIds(const Call& call, size_t& index, ClientFilter& filter) {
  const size_t first = index;
  for (; index < call.arguments.size(); ++index) {
    const std::optional<int64_t> id = ParseInteger(call.arguments[index]);
    if (!id) break;
    if (*id < 1) return call.Deny("ERR client-id should be greater than 0");
    filter.ids.insert(*id);
  }
  return index > first || call.Deny(kSyntaxError);
}

bool Allows(const Text& wanted, std::string_view text) { return !wanted || *wanted == text; }

}  // namespace

bool ClientFilter::Read(const Call& call) {
  for (size_t next = 2; next < call.arguments.size();) {
    const bool of_ids = call.Is(next++, "id");
    if (next == call.arguments.size()) return call.Deny(kSyntaxError);
    if (!(of_ids ? ReadIds(call, next, *this) : ReadValue(call, next++, *this))) return false;
  }
  return true;
}

bool ClientFilter::Matches(const ConnectedClient& client, absl::Duration now) const {
  if (&client == skipped || !(ids.empty() || ids.contains(client.id))) return false;
  if (type && type != (client.subscribed() ? ClientType::kSubscriber : ClientType::kNormal)) {
    return false;
  }
  if (database && *database != client.database) return false;
  if (client.AgeSeconds(now) < least_age_s || client.IdleSeconds(now) < least_idle_s) return false;
  const ConnectedClient::Names names = client.names();
  return Allows(address, client.socket.address) &&
         Allows(local_address, client.socket.local_address) && Allows(name, names.name) &&
         Allows(library, names.library) && Allows(library_version, names.library_version);
}

}  // namespace lapse
