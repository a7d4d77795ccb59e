// `lapse member ...`
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/cluster/cluster.h"
#include "client/cli/cluster/elections.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/admin.h"

namespace lapse::cli {

absl::Status ListMembers(const Arguments& arguments) {
  const Member node = AskForStatus(arguments.address, arguments.client);
  LAPSE_RETURN_IF_ERROR(node.status.status());
  const std::optional<sdk::Failover>& view = node.status->failover;
  if (!view.has_value()) return absl::FailedPreconditionError("the node has no etcd-endpoints");
  if (!view->etcd_error.empty()) return absl::UnavailableError(view->etcd_error);
  const std::vector<MemberStatus> members = MemberStatusesOf(*view);
  if (arguments.json()) {
    std::cout << MembersAsJson(members);
    return absl::OkStatus();
  }
  std::vector<Row> rows = {{"MEMBER", "IN SYNC", "STATE"}};
  for (const MemberStatus& member : members) {
    const char* state = member.registered ? "registered" : "absent";
    rows.push_back(
        {member.address, member.in_sync ? "yes" : "no",
         absl::StrCat(member.primary ? "primary" : state, member.awaited ? ", awaited" : "")});
  }
  std::cout << FormatTable(rows, {Color::kBold});
  return absl::OkStatus();
}

absl::Status RemoveMember(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto node,
                         sdk::AdminClient::ConnectToNode(arguments.address, arguments.client));
  // A URL would be repeated in the error, password and all.
  if (arguments.member.find_first_of("/@") != std::string::npos) {
    return absl::InvalidArgumentError("name the member as HOST:PORT, and not by a URL");
  }
  LAPSE_RETURN_IF_ERROR(node.RemoveMember(arguments.member));
  std::cout << (arguments.json() ? FieldsAsJson({{"address", arguments.member}, {"removed", true}})
                                 : Printable(arguments.member) + " is no longer a member\n");
  return absl::OkStatus();
}

}  // namespace lapse::cli
