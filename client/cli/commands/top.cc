// `lapse top`
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/cli/cluster/elections.h"
#include "client/cli/cluster/monitor.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "client/cli/terminal/member_state.h"
#include "common/check.h"
#include "common/clock.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

// How long a view waits for a node, while more views are to come.
constexpr absl::Duration kPatience = absl::Seconds(1);
// Ten times the interval of a replica's probes.
constexpr absl::Duration kBehind = absl::Milliseconds(500);
constexpr size_t kDeepestIndent = 8;

std::string FormatTime(const std::optional<absl::Duration>& time, const char* if_unset) {
  if (!time.has_value()) return if_unset;
  if (*time == absl::InfiniteDuration()) return "too long";
  if (*time >= absl::Seconds(10)) return absl::StrFormat("%.1f s", absl::ToDoubleSeconds(*time));
  return absl::StrCat(absl::ToInt64Milliseconds(absl::Ceil(*time, absl::Milliseconds(1))), " ms");
}

std::string FormatBytes(double size) {
  constexpr std::array kUnits = {"K", "M", "G", "T"};
  size_t unit = 0;
  for (size /= 1024; size >= 1000 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return absl::StrFormat("%.*f%s", size < 10 ? 1 : 0, size, kUnits[unit]);
}

std::string FormatRate(double rate) {
  return absl::StrFormat("%.*f", rate > 0 && rate < 10 ? 1 : 0, rate);
}

std::string NameOf(const NodeStats& node) {
  return std::string(2 * std::min(node.depth, kDeepestIndent), ' ') + node.member.address;
}

bool IsBehind(const NodeStats& node) {
  const auto& status = node.member.status;
  return status.ok() && status->upstream.has_value() && status->upstream->lag >= kBehind;
}

Color LinkColorOf(const NodeStats& node) {
  const Color color = ColorOf(node.member);
  if (color != Color::kPlain) return color;
  const auto& link = node.member.status->upstream;
  const bool lag_is_unknown = link.has_value() && !link->lag.has_value();
  return IsBehind(node) || lag_is_unknown || !node.activity.ready ? Color::kYellow : color;
}

Row ReplicationOf(const NodeStats& node) {
  std::string state = StateOf(node.member);
  if (!node.member.status.ok()) return {NameOf(node), "-", "-", "-", "-", "-", state};
  const sdk::NodeStatus& status = *node.member.status;
  const auto& link = status.upstream;
  // A link that is cut, or whose other end hangs, is still "streaming" for a while.
  if (IsBehind(node)) state += ", behind";
  if (link.has_value() && !node.activity.ready && !status.loading) state += ", not ready";
  return {NameOf(node),
          NameOfRole(status.role),
          link.has_value() ? FormatTime(link->lag, "unknown") : "-",
          FormatTime(node.PeakLag(), "-"),
          link.has_value() ? absl::StrCat(PendingRecords(status)) : "-",
          FormatTime(node.WindowP99(), "-"),
          state};
}

Row LoadOf(const NodeStats& node) {
  const sdk::NodeStatus& status = *node.member.status;
  const std::optional<double> hit_ratio = node.HitRatio();
  std::string memory = FormatBytes(status.used_memory_bytes);
  if (node.activity.memory_limit_bytes > 0) {
    memory += "/" + FormatBytes(node.activity.memory_limit_bytes);
  }
  return {NameOf(node),
          absl::StrCat(status.keys),
          memory,
          FormatRate(node.Rate(&sdk::Sample::commands)),
          hit_ratio.has_value() ? absl::StrFormat("%.0f%%", 100 * *hit_ratio) : "-",
          FormatRate(node.Rate(&sdk::Sample::due_reads_served)),
          FormatRate(node.Rate(&sdk::Sample::expired_keys)),
          FormatRate(node.Rate(&sdk::Sample::evicted_keys))};
}

std::string FormatView(absl::Time time, const std::vector<NodeStats>& nodes) {
  std::vector<Row> links = {{"NODE", "ROLE", "LAG", "PEAK", "PENDING", "WINDOW", "STATE"}};
  std::vector<Row> loads = {
      {"NODE", "KEYS", "MEMORY", "CMD/S", "HITS", "STALE/S", "EXPIRE/S", "EVICT/S"}};
  std::vector<Color> link_colors = {Color::kBold};
  std::vector<Color> load_colors = {Color::kBold};
  std::string troubles;
  std::vector<Member> members;
  for (const NodeStats& node : nodes) {
    members.push_back(node.member);
    links.push_back(ReplicationOf(node));
    link_colors.push_back(LinkColorOf(node));
    troubles += TroublesOf(node.member);
    if (!node.member.status.ok()) {
      troubles += Printable(MessageOf(node.member.status.status())) + '\n';
      continue;
    }
    loads.push_back(LoadOf(node));
    load_colors.push_back(node.Rate(&sdk::Sample::due_reads_served) > 0 ? Color::kYellow
                                                                        : Color::kPlain);
  }
  return absl::StrCat(CountOf(nodes.size(), "node"), " at ",
                      absl::FormatTime("%H:%M:%S UTC", time, absl::UTCTimeZone()), "\n\n",
                      FormatTable(links, link_colors), "\n", FormatTable(loads, load_colors),
                      troubles.empty() ? "" : "\n", troubles, FormatElections(members, 1));
}

// On a terminal it takes the place of the view before. No mode is changed, so Ctrl-C has nothing
// to undo.
std::string Placed(const std::string& view, bool is_first) {
  winsize screen{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) != 0 ||
      absl::NullSafeStringView(std::getenv("TERM")) == "dumb") {
    return is_first ? view : '\n' + view;
  }
  std::vector<absl::string_view> lines = absl::StrSplit(view, '\n');
  if (screen.ws_row > 1 && lines.size() > screen.ws_row) {
    lines.resize(screen.ws_row - 1);
    lines.emplace_back("(the rest does not fit)");
  }
  return "\x1b[H\x1b[J" + absl::StrJoin(lines, "\n");
}

}  // namespace

absl::Status Top(const Arguments& arguments) {
  Monitor monitor(arguments.address, arguments.client);
  for (int64_t frame = 1; std::cout; ++frame) {
    const absl::Duration next_at = SystemClock().Monotonic() + arguments.interval;
    const bool is_last = frame == arguments.most_frames;
    LAPSE_ASSIGN_OR_RETURN(const std::vector<NodeStats> nodes,
                           monitor.Poll(is_last ? absl::InfiniteDuration() : kPatience));
    std::cout << (arguments.json() ? TopAsJson(absl::Now(), nodes)
                                   : Placed(FormatView(absl::Now(), nodes), frame == 1))
              << std::flush;
    if (is_last) {
      absl::Status first_error;
      for (const NodeStats& node : nodes) first_error.Update(node.member.status.status());
      return first_error;
    }
    absl::SleepFor(next_at - SystemClock().Monotonic());
  }
  return absl::OkStatus();
}

}  // namespace lapse::cli
