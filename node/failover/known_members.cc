#include "node/failover/known_members.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "node/assembly/node.h"

namespace lapse {

// The file's lines are the cluster's name, the address of the node that wrote it, and the others.
KnownMembers::KnownMembers(Node& node, std::string address)
    : file_(node.journal().disk(), "cluster-members", node.chores(), node.clock()),
      cluster_name_(node.options().cluster_name),
      address_(std::move(address)) {
  const std::vector<std::string> lines =
      absl::StrSplit(file_.Read().value_or(""), absl::ByAnyChar("\r\n"), absl::SkipEmpty());
  if (lines.size() < 2 || lines[0] != cluster_name_) return;
  // Nodes that are not durable may share a dir. Any other wrote it itself, at whatever address.
  addresses_.assign(lines.begin() + (node.journal().durable() ? 2 : 1), lines.end());
}

void KnownMembers::Note(const Roster& roster) {
  if (roster.epoch_number() == 0) return;
  addresses_.clear();
  for (const v1::EpochMember& member : roster.epoch.members()) {
    if (member.address() != address_) addresses_.push_back(member.address());
  }
  file_.Keep(absl::StrCat(cluster_name_, "\n", address_, "\n", absl::StrJoin(addresses_, "\n")));
}

}  // namespace lapse
