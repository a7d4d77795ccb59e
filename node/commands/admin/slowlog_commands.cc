#include <array>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/admin/families.h"
#include "node/core/core.h"
#include "node/exec/call.h"

namespace lapse {
namespace {

constexpr int64_t kDefaultCount = 10;
constexpr size_t kFieldsPerEntry = 6;

bool CheckSize(const Call& call, const std::vector<SlowLog::Entry>& entries) {
  size_t items = 0;
  size_t bytes = 0;
  for (const SlowLog::Entry& entry : entries) {
    items += 1 + kFieldsPerEntry + entry.arguments.size();
    bytes += entry.client_address.size() + entry.client_name.size();
    for (const std::string& argument : entry.arguments) bytes += argument.size();
  }
  return call.CheckArraySize(items, bytes);
}

void SlowlogGet(const Call& call) {
  const std::optional<int64_t> count =
      call.arguments.size() == 2
          ? kDefaultCount
          : call.IntegerAt(2, -1, "ERR count should be greater than or equal to -1");
  if (!count) return;
  const std::vector<SlowLog::Entry> entries =
      call.core.slow_log().Latest(*count < 0 ? SIZE_MAX : *count);
  if (!CheckSize(call, entries)) return;
  Reply& reply = call.reply;
  reply.Array(entries.size());
  for (const SlowLog::Entry& entry : entries) {
    reply.Array(kFieldsPerEntry);
    reply.Integer(entry.id);
    reply.Integer(entry.unix_seconds);
    reply.Integer(absl::ToInt64Microseconds(entry.duration));
    reply.Array(entry.arguments.size());
    for (const std::string& argument : entry.arguments) reply.Bulk(argument);
    reply.Bulk(entry.client_address);
    reply.Bulk(entry.client_name);
  }
}

void Length(const Call& call) { call.reply.Count(call.core.slow_log().size()); }

void SlowlogReset(const Call& call) {
  call.core.slow_log().Clear();
  call.reply.Ok();
}

constexpr auto kSlowlogSubcommands = std::to_array<Subcommand>({
    {"get", 2, 3, SlowlogGet, "[count]: returns the latest entries, 10 by default, or all for -1."},
    {"len", 2, 2, Length, "returns the number of entries."},
    {"reset", 2, 2, SlowlogReset, "removes the entries."},
});

void LatestSpikes(const Call& call) { call.reply.Array(0); }

// Redis's exporter asks at each scrape, and an error would show in the node's own counts.
constexpr auto kLatencySubcommands = std::to_array<Subcommand>({
    {"latest", 2, 2, LatestSpikes, "returns no events: see SLOWLOG."},
});

constexpr auto kSlowlogCommands = std::to_array<Command>({
    {"slowlog", -2, Command::Access::kAlways, Command::Keys::kNone, BySubcommand,
     "GET [count]|LEN|RESET|HELP",
     "Reads or clears the list of commands that reached slowlog-log-slower-than.", Command::kAdmin,
     Command::Group::kServer, kSlowlogSubcommands},
    {"latency", -2, Command::Access::kAlways, Command::Keys::kNone, BySubcommand, "LATEST|HELP",
     "Returns no events, as Redis does while its latency monitor is off. Lapse has none.",
     Command::kAdmin, Command::Group::kServer, kLatencySubcommands},
});

}  // namespace

std::span<const Command> SlowlogCommands() { return kSlowlogCommands; }

}  // namespace lapse
