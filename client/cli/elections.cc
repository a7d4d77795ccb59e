#include "client/cli/elections.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

auto FreshnessOf(const sdk::Failover& view) {
  return std::tuple(view.lease_left.has_value(),
                    view.elections.empty() ? 0 : view.elections.back().epoch_number);
}

std::string Headline(const sdk::Failover& view) {
  if (!view.lease_left.has_value()) return "may have a primary or not: no node has a lease in etcd";
  if (view.primary_address.empty()) return "has no primary: " + view.obstacle;
  return "has elected " + view.primary_address;
}

}  // namespace

const sdk::Failover* BestViewOf(const std::vector<Member>& members) {
  const sdk::Failover* best = nullptr;
  for (const Member& member : members) {
    if (!member.status.ok() || !member.status->failover.has_value()) continue;
    const sdk::Failover& view = *member.status->failover;
    if (best == nullptr || FreshnessOf(view) > FreshnessOf(*best)) best = &view;
  }
  return best;
}

std::string FormatElections(const std::vector<Member>& members, size_t most) {
  const sdk::Failover* view = BestViewOf(members);
  if (view == nullptr) return "";
  std::string lines =
      '\n' + Printable(absl::StrCat("Cluster ", view->cluster_name, " ", Headline(*view))) + '\n';
  const std::span elections(view->elections);
  for (const sdk::Election& election : elections.last(std::min(most, elections.size()))) {
    lines += Printable(absl::StrCat(
        absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", election.time, absl::UTCTimeZone()), "  epoch ",
        election.epoch_number, "  ", election.winner, ": ", election.reason));
    lines += '\n';
  }
  return lines;
}

}  // namespace lapse::cli
