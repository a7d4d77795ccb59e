#include "node/core/slow_log.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/config/secrets.h"
#include "node/core/connected_client.h"
#include "node/exec/call.h"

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

void SlowLog::Add(const Call& call, absl::Duration duration) {
  Entry entry{.unix_seconds = call.node.clock().UnixMillis() / 1000,
              .duration = duration,
              .arguments = ShownArguments(call)};
  if (const ConnectedClient* client = call.session.client) {
    entry.client_address = client->socket.address;
    entry.client_name = client->names().name;
  } else if (call.session.ask_address) {
    entry.client_address = call.session.ask_address();
  }
  const MutexLock lock(mutex_);
  entry.id = next_id_++;
  entries_.push_front(std::move(entry));
  if (entries_.size() > capacity_) entries_.pop_back();
}

std::vector<SlowLog::Entry> SlowLog::Latest(size_t count) const {
  const MutexLock lock(mutex_);
  const auto taken = static_cast<ptrdiff_t>(std::min(count, entries_.size()));
  return {entries_.begin(), entries_.begin() + taken};
}

size_t SlowLog::size() const {
  const MutexLock lock(mutex_);
  return entries_.size();
}

void SlowLog::Clear() {
  const MutexLock lock(mutex_);
  entries_.clear();
}

void SlowLog::SetCapacity(size_t entries) {
  const MutexLock lock(mutex_);
  capacity_ = entries;
  if (entries_.size() > capacity_) entries_.resize(capacity_);
}

}  // namespace lapse
