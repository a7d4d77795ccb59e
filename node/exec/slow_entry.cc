#include "node/exec/slow_entry.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/config/secrets.h"
#include "node/core/core.h"

namespace lapse {
namespace {

constexpr size_t kMaxArguments = 32;
constexpr size_t kMaxArgumentBytes = 128;

// In a command that was mistyped, a password may stand anywhere.
bool MayBeSecret(const Call& call, size_t index) {
  const std::string_view name = call.command.name;
  if (index == 0) return false;
  if (name == "auth") return true;
  if (name == "hello") return index > 1 || call.failed;
  if (name == "replicaof" || name == "slaveof") return call.failed;
  if (name != "config" || index == 1) return false;
  return call.failed || (call.Is(1, "set") && IsSecretOption(call.arguments[index - 1]));
}

std::string ShownArgument(const Call& call, size_t index) {
  if (MayBeSecret(call, index)) return "(redacted)";
  const std::string_view argument = call.arguments[index];
  if (argument.size() <= kMaxArgumentBytes) return std::string(argument);
  return absl::StrCat(ToAbsl(argument.substr(0, kMaxArgumentBytes)), "... (",
                      argument.size() - kMaxArgumentBytes, " more bytes)");
}

std::vector<std::string> ShownArguments(const Call& call) {
  const size_t count = call.arguments.size();
  const size_t shown = count <= kMaxArguments ? count : kMaxArguments - 1;
  std::vector<std::string> arguments;
  arguments.reserve(std::min(count, kMaxArguments));
  for (size_t i = 0; i < shown; ++i) arguments.push_back(ShownArgument(call, i));
  if (shown < count) arguments.push_back(absl::StrCat("... (", count - shown, " more arguments)"));
  return arguments;
}

}  // namespace

SlowLog::Entry SlowEntryOf(const Call& call, absl::Duration duration) {
  SlowLog::Entry entry{.unix_seconds = call.core.clock().UnixMillis() / 1000,
                       .duration = duration,
                       .arguments = ShownArguments(call)};
  if (const ConnectedClient* client = call.session.client) {
    entry.client_address = client->socket.address;
    entry.client_name = client->names().name;
  } else if (call.session.ask_address) {
    entry.client_address = call.session.ask_address();
  }
  return entry;
}

}  // namespace lapse
