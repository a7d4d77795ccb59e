#include "client/cli/terminal/member_state.h"

#include "absl/strings/str_format.h"
#include "client/cli/terminal/errors.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

const char* InWords(sdk::LinkState state) {
  if (state == sdk::LinkState::kStreaming) return "streaming";
  if (state == sdk::LinkState::kSyncing) return "syncing";
  return state == sdk::LinkState::kDown ? "link down" : "link unknown";
}

}  // namespace

std::string StateOf(const Member& member) {
  if (!member.status.ok()) {
    return ExitCodeOf(member.status.status()) == kDenied ? "access denied" : "no answer";
  }
  const sdk::NodeStatus& node = *member.status;
  std::string loading = absl::StrFormat("loading %.0f%%", node.loaded_percent);
  if (node.failover.has_value() && node.failover->lost_lease) return "no lease";
  if (!node.upstream.has_value()) {
    if (node.loading) return loading;
    if (!node.log_error.empty()) return "log failing";
    if (node.failover.has_value() && node.failover->leads_by_promises) return "leads by promises";
    return node.writes_paused ? "writes paused" : "ready";
  }
  const sdk::Upstream& link = *node.upstream;
  std::string state = link.address.empty() ? "no primary" : InWords(link.state);
  if (node.loading) state += ", " + loading;
  if (!node.log_error.empty()) state += ", log failing";
  if (link.paused) state += ", paused";
  if (link.apply_delay > absl::ZeroDuration()) {
    state += ", delay " + absl::FormatDuration(link.apply_delay);
  }
  return state;
}

Color ColorOf(const Member& member) {
  if (!member.status.ok() || !member.status->log_error.empty()) return Color::kRed;
  const std::string state = StateOf(member);
  return state == "ready" || state == "streaming" ? Color::kPlain : Color::kYellow;
}

std::string TroublesOf(const Member& member) {
  if (!member.status.ok()) return "";
  const sdk::NodeStatus& node = *member.status;
  std::string lines;
  const auto add = [&](const std::string& text) {
    lines += Printable(member.address + text) + '\n';
  };
  if (!node.log_error.empty()) add(" cannot write its log: " + node.log_error);
  for (const std::string& path : node.set_aside_files) {
    add(" has set aside writes that it had to drop. See them there with `lapsed --dump-log " +
        path + "`, and then remove it");
  }
  if (const auto& link = node.upstream;
      link.has_value() && !link->error.empty() && !link->address.empty()) {
    add(" cannot follow " + link->address + ": " + link->error);
  }
  if (node.failover.has_value() && !node.failover->etcd_error.empty()) {
    add(" is out of elections: " + node.failover->etcd_error);
  }
  return lines;
}

}  // namespace lapse::cli
