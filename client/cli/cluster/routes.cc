#include "client/cli/cluster/routes.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/address.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {

absl::StatusOr<std::optional<Route>> PeerRouteTo(const Member& node,
                                                 const sdk::ClientOptions& options) {
  LAPSE_ASSIGN_OR_RETURN(const auto admin, sdk::AdminClient::ConnectToNode(node.address, options));
  LAPSE_ASSIGN_OR_RETURN(auto settings, admin.GetOptions());
  const std::string& host = settings["peer-host"];
  if (host.empty()) return std::nullopt;
  return Route{JoinHostPort(host, ParseInteger(settings["grpc-port"]).value_or(0)),
               node.status->resp_port};
}

absl::StatusOr<Route> FindRoute(const std::string& from, const Member& to,
                                const std::vector<Route>& routes, const Route& fallback,
                                const sdk::ClientOptions& options) {
  const auto admin = sdk::AdminClient::ConnectToNode(from, options);
  if (!admin.ok()) return fallback;
  std::string causes;
  std::set<std::string> tried;
  for (const Route& route : routes) {
    if (!tried.insert(route.address).second) continue;
    const absl::StatusOr<std::string> run_id = admin->Reach(route.address);
    if (run_id.ok() && *run_id == to.status->run_id) return route;
    if (!run_id.ok() && !absl::IsFailedPrecondition(run_id.status())) return fallback;
    absl::StrAppend(&causes, causes.empty() ? "" : "; nor", " at ", route.address, ": ",
                    run_id.ok() ? "another node answers there" : run_id.status().message());
  }
  return absl::FailedPreconditionError(absl::StrCat(
      from, " cannot reach it", absl::StripSuffix(causes, "."),
      "; nothing was changed. Each node needs masterauth and the TLS to follow another, "
      "and peer-host if nodes know it by another name than clients do"));
}

}  // namespace lapse::cli
