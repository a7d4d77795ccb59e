// `lapse watch`
#include <cstdint>
#include <iostream>
#include <optional>
#include <string>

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

Color ColorOf(EventKind kind) {
  if (kind == EventKind::kWritten) return Color::kGreen;
  if (kind == EventKind::kDeadlineChanged) return Color::kCyan;
  return kind == EventKind::kExpired || kind == EventKind::kEvicted ? Color::kYellow : Color::kRed;
}

std::string FormatEvent(const sdk::Event& event) {
  std::string line = absl::StrCat(
      Paint(Color::kDim, FormatUtc(event.logged_at) + " " + sdk::FormatToken(event.position)), " ",
      Paint(ColorOf(event.kind), NameOfChange(event.kind)));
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
