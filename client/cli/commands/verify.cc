// `lapse verify`
#include <cstdint>
#include <iostream>

#include "client/cli/cluster/cluster.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

const char* Describe(sdk::Difference::Kind kind) {
  using enum sdk::Difference::Kind;
  if (kind == kMissing) return "is missing";
  if (kind == kExtra) return "is extra";
  if (kind == kValue) return "has another value";
  return kind == kDeadline ? "has another deadline" : "differs";
}

absl::StatusOr<sdk::Verification> Compare(const Member& replica, const Arguments& arguments) {
  LAPSE_RETURN_IF_ERROR(replica.status.status());
  LAPSE_ASSIGN_OR_RETURN(const auto node,
                         sdk::AdminClient::ConnectToNode(replica.address, arguments.client));
  return node.WithTimeout(arguments.verify_wait).Verify();
}

void Print(const Member& replica, const sdk::Verification& result) {
  std::cout << Printable(replica.address) << ' '
            << (result.equal ? Paint(Color::kGreen, "equals") : Paint(Color::kRed, "differs from"))
            << ' ' << Printable(replica.status->upstream->address) << ": "
            << CountOf(static_cast<int64_t>(result.compared_keys), "key") << " compared\n";
  for (const sdk::Difference& difference : result.differences) {
    std::cout << "  db " << difference.database << ' ' << QuotedInFull(difference.key) << ' '
              << Describe(difference.kind) << '\n';
  }
  if (result.more_differences) {
    std::cout << "  and more keys\n";
  } else if (!result.equal && result.differences.empty()) {
    std::cout << "  in keys that were overwritten before they could be named\n";
  }
}

}  // namespace

absl::Status Verify(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto members, DiscoverCluster(arguments.address, arguments.client));
  int equal = 0;
  int differing = 0;
  int unchecked = 0;
  absl::Status first_error;
  for (const Member& member : members) {
    if (member.status.ok() && !member.status->upstream.has_value()) continue;
    const absl::StatusOr<sdk::Verification> result = Compare(member, arguments);
    if (arguments.json()) {
      std::cout << VerificationAsJson(member, result);
    } else if (result.ok()) {
      Print(member, *result);
    } else {
      std::cout << Printable(member.address) << ' ' << Paint(Color::kRed, "could not be checked")
                << ": " << Printable(MessageOf(result.status())) << '\n';
    }
    if (result.ok()) {
      ++(result->equal ? equal : differing);
    } else {
      ++unchecked;
      first_error.Update(result.status());
    }
    std::cout.flush();
  }
  if (differing > 0) {
    return absl::DataLossError("found differences on " + CountOf(differing, "replica"));
  }
  if (unchecked > 0) {
    return {first_error.code(), CountOf(unchecked, "node") + " could not be checked"};
  }
  if (equal > 0) return absl::OkStatus();
  return absl::FailedPreconditionError("no replica is linked to " + members.front().address);
}

}  // namespace lapse::cli
