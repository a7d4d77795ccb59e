#include "node/failover/known_members.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/check.h"
#include "node/core/core.h"

namespace lapse {

KnownMembers::KnownMembers(Core& core)
    : file_(core.journal().disk(), "cluster-members", core.chores(), core.clock()),
      cluster_name_(core.options().cluster_name),
      address_(core.options().cluster_address()) {}

// The file's lines are the cluster's name, the address of the node that wrote it, and the others.
absl::StatusOr<KnownMembers> KnownMembers::Load(Core& core) {
  KnownMembers known(core);
  LAPSE_ASSIGN_OR_RETURN(const std::string text, known.file_.Read());
  const std::vector<std::string> lines =
      absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty());
  if (lines.size() < 2 || lines[0] != known.cluster_name_) return known;
  // Nodes that are not durable may share a dir. Any other wrote it itself, at whatever address.
  known.addresses_.assign(lines.begin() + (core.journal().durable() ? 2 : 1), lines.end());
  return known;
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
