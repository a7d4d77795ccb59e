#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "node/core/connected_client.h"
#include "node/exec/call.h"

namespace lapse {

// Whom CLIENT LIST or CLIENT KILL means: those that meet all of its conditions.
struct ClientFilter {
  enum class Type : uint8_t { kNormal, kSubscriber, kReplication };

  absl::flat_hash_set<uint64_t> ids;  // Empty for any.
  std::optional<Type> type;
  std::optional<std::string_view> address;
  std::optional<std::string_view> local_address;
  std::optional<std::string_view> name;
  std::optional<std::string_view> library;
  std::optional<std::string_view> library_version;
  std::optional<int64_t> database;
  int64_t least_age_s = 0;
  int64_t least_idle_s = 0;
  const ConnectedClient* skipped = nullptr;

  // Reads the conditions after the subcommand, whose words it borrows. False if it fails the call.
  bool Read(const Call& call);
  bool Matches(const ConnectedClient& client, absl::Duration now) const;
};

}  // namespace lapse
