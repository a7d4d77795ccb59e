// `lapse watch`
#include <array>
#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/errors.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "common/check.h"
#include "lapse/client.h"
#include "lapse/watch.h"

namespace lapse::cli {
namespace {

using EventKind = sdk::Event::Kind;

std::string FormatUtc(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

// In the order of EventKind.
constexpr std::array<std::pair<const char*, Color>, 7> kChanges = {{
    {"unknown", Color::kRed},
    {"written", Color::kGreen},
    {"deadline-changed", Color::kCyan},
    {"deleted", Color::kRed},
    {"expired", Color::kYellow},
    {"evicted", Color::kYellow},
    {"flushed", Color::kRed},
}};
static_assert(kChanges.size() == static_cast<size_t>(EventKind::kFlushed) + 1);

std::string EventAsJson(const sdk::Event& event) {
  return FieldsAsJson(
      {{"kind", kChanges[static_cast<size_t>(event.kind)].first},
       {"key", event.kind != EventKind::kFlushed ? Scalar(event.key) : std::nullopt},
       {"key_truncated", event.key_truncated},
       {"position", event.position},
       {"logged_at_unix_ms", absl::ToUnixMillis(event.logged_at)},
       {"deadline_unix_ms",
        event.deadline.has_value() ? Scalar(absl::ToUnixMillis(*event.deadline)) : std::nullopt}});
}

std::string FormatEvent(const sdk::Event& event) {
  const auto [name, color] = kChanges[static_cast<size_t>(event.kind)];
  std::string line = absl::StrCat(
      Paint(Color::kDim, FormatUtc(event.logged_at) + " " + sdk::FormatToken(event.position)), " ",
      Paint(color, name));
  if (event.kind != EventKind::kFlushed) absl::StrAppend(&line, " ", QuotedInFull(event.key));
  if (event.key_truncated) line += "...";
  if (event.deadline.has_value()) absl::StrAppend(&line, " deadline ", FormatUtc(*event.deadline));
  return line + '\n';
}

}  // namespace

absl::Status Watch(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto client,
                         sdk::Client::ConnectToNode(arguments.address, arguments.client));
  LAPSE_ASSIGN_OR_RETURN(auto watcher, client.Watch(arguments.prefix, {.after = arguments.after}));
  if (!arguments.json()) {
    std::cerr << absl::StrCat("Watching ", arguments.address, " after ",
                              sdk::FormatToken(watcher.position()), "\n");
  }
  for (int64_t printed = 0; printed != arguments.most_events && std::cout;) {
    const absl::StatusOr<std::optional<sdk::Event>> event = watcher.Next();
    if (!event.ok()) {
      if (ExitCodeOf(event.status()) == kFailed) return event.status();
      return WithAdvice(event.status(),
                        "go on with --after " + sdk::FormatToken(watcher.position()));
    }
    if (!event->has_value()) continue;
    // At once, since a reader is waiting for it, and a signal may end this program at any time.
    std::cout << (arguments.json() ? EventAsJson(**event) : FormatEvent(**event)) << std::flush;
    ++printed;
  }
  return absl::OkStatus();
}

}  // namespace lapse::cli
