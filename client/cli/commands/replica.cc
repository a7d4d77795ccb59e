// `lapse replica ...`
#include <cstdint>
#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/admin.h"

namespace lapse::cli {
namespace {

// The default URL is a primary's, which would take a delay without a word and never use it.
absl::StatusOr<sdk::AdminClient> ConnectToReplica(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(auto node,
                         sdk::AdminClient::ConnectToNode(arguments.address, arguments.client));
  LAPSE_ASSIGN_OR_RETURN(const sdk::NodeStatus status, node.Status());
  if (status.role != sdk::Role::kPrimary) return node;
  std::string message = node.address() + " is a primary; name a replica with --url";
  if (!status.replicas.empty()) message += ", such as " + status.replicas.front().address;
  return absl::FailedPreconditionError(message);
}

absl::Status Report(const Arguments& arguments, const std::string& text, Fields fields) {
  fields.emplace(fields.begin(), "address", arguments.address);
  std::cout << (arguments.json() ? FieldsAsJson(fields) : arguments.address + " " + text + "\n");
  return absl::OkStatus();
}

}  // namespace

absl::Status DelayReplica(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto replica, ConnectToReplica(arguments));
  const int64_t delay_ms = absl::ToInt64Milliseconds(arguments.delay);
  LAPSE_RETURN_IF_ERROR(replica.SetOptions({{"replica-apply-delay-ms", absl::StrCat(delay_ms)}}));
  const std::string when = delay_ms == 0 ? "as" : absl::FormatDuration(arguments.delay) + " after";
  return Report(arguments, "applies each record " + when + " it arrives",
                {{"apply_delay_ms", delay_ms}});
}

absl::Status PauseReplica(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto replica, ConnectToReplica(arguments));
  LAPSE_ASSIGN_OR_RETURN(const sdk::Position position, replica.PauseReplica());
  return Report(arguments, absl::StrCat("is paused at sequence ", position.sequence),
                {{"paused", true}, {"position", position}});
}

absl::Status StepReplica(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto replica, ConnectToReplica(arguments));
  LAPSE_ASSIGN_OR_RETURN(const sdk::StepResult step, replica.StepReplica(arguments.steps));
  if (!arguments.json()) {
    for (const std::string& record : step.records) std::cout << Printable(record) << '\n';
  }
  return Report(arguments,
                absl::StrCat("applied ", CountOf(step.applied, "write"),
                             " and is paused at sequence ", step.position.sequence),
                {{"paused", true},
                 {"position", step.position},
                 {"applied", int64_t{step.applied}},
                 {"records", step.records}});
}

absl::Status ResumeReplica(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto replica, ConnectToReplica(arguments));
  LAPSE_RETURN_IF_ERROR(replica.ResumeReplica());
  return Report(arguments, "applies records again", {{"paused", false}});
}

}  // namespace lapse::cli
