// What --json prints. Each function returns one line of ASCII, with its newline. The source file
// is the only one that includes the JSON library, which is slow to compile.
//
// A user's bytes are a string if they are UTF-8, and otherwise {"base64": "..."}.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/cluster/cluster.h"
#include "client/cli/cluster/elections.h"
#include "client/cli/cluster/monitor.h"
#include "lapse/admin.h"
#include "lapse/types.h"

namespace lapse::cli {

using Scalar = std::variant<std::nullopt_t, bool, int64_t, double, std::string, sdk::Position,
                            std::vector<std::string>>;
using Fields = std::vector<std::pair<const char*, Scalar>>;

// For a result with no nested objects.
std::string FieldsAsJson(const Fields& fields);

std::string ErrorAsJson(const absl::Status& error, int64_t line);

// With a position, the reply is wrapped in an object that holds its token too.
std::string ReplyAsJson(const sdk::Value& reply, const std::optional<sdk::Position>& position);

std::string ClusterAsJson(const std::vector<Member>& members);
std::string TopAsJson(absl::Time time, const std::vector<NodeStats>& nodes);

std::string MembersAsJson(const std::vector<MemberStatus>& members);

std::string VerificationAsJson(const Member& replica,
                               const absl::StatusOr<sdk::Verification>& result);

// `replicas` says of each address whether that node follows the new primary.
std::string PromotionAsJson(const std::string& primary,
                            const std::vector<std::pair<std::string, absl::Status>>& replicas);

}  // namespace lapse::cli
