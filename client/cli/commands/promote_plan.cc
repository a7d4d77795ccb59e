#include "client/cli/commands/promote_plan.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal/errors.h"
#include "common/address.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr int kGrpcPortOffset = 1000;

// An address at which nodes reach one node, which need not be the one that clients use.
struct Route {
  std::string address;     // Of its gRPC port, as HOST:PORT.
  uint32_t resp_port = 0;  // At the same host.
};

// The route by the node's `peer-host`, if it has one. Requires: it has answered.
absl::StatusOr<std::optional<Route>> PeerRouteTo(const Member& node,
                                                 const sdk::ClientOptions& options) {
  LAPSE_ASSIGN_OR_RETURN(const auto admin, sdk::AdminClient::ConnectToNode(node.address, options));
  LAPSE_ASSIGN_OR_RETURN(auto settings, admin.GetOptions());
  const std::string& host = settings["peer-host"];
  if (host.empty()) return std::nullopt;
  return Route{JoinHostPort(host, ParseInteger(settings["grpc-port"]).value_or(0)),
               node.status->resp_port};
}

// The first of `routes` by which the node at `from` reaches `to`, or else FAILED_PRECONDITION. A
// node that cannot tell, as during an upgrade, is given `fallback`. Requires: `to` has answered.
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

// HOST PORT is preferred, since only then can ROLE and INFO tell Redis clients where to go.
Words FollowCommand(const Route& node) {
  const HostPort grpc = SplitHostPort(node.address).value_or(HostPort());
  if (grpc.port != node.resp_port + kGrpcPortOffset) return {"replicaof", "grpc://" + node.address};
  return {"replicaof", grpc.host, absl::StrCat(node.resp_port)};
}

absl::Status CheckPromotable(const sdk::NodeStatus& target) {
  LAPSE_RETURN_IF_ERROR(CheckStreaming(target));
  if (target.upstream->paused) return absl::FailedPreconditionError("it is paused");
  if (target.log_error.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("it cannot write its log: " + target.log_error);
}

// A name comes before an address that the link shows, which a restart may change.
absl::Status PlanRoutes(const Member& target, const Route& listed,
                        const sdk::ClientOptions& options, Plan& plan) {
  LAPSE_ASSIGN_OR_RETURN(const std::optional<Route> peer, PeerRouteTo(target, options));
  std::vector<Route> routes = {peer.value_or(listed), listed};
  LAPSE_ASSIGN_OR_RETURN(const auto primary,
                         sdk::AdminClient::ConnectToNode(plan.primary, options));
  LAPSE_ASSIGN_OR_RETURN(const auto activity, primary.Activity(absl::ZeroDuration()));
  for (const auto& [address, link_address] : activity.link_addresses) {
    if (address == listed.address) routes.push_back({link_address, target.status->resp_port});
  }
  LAPSE_ASSIGN_OR_RETURN(const Route first,
                         FindRoute(plan.primary, target, routes, routes.front(), options));
  plan.follow[plan.primary] = FollowCommand(first);
  for (const std::string& sibling : plan.siblings) {
    LAPSE_ASSIGN_OR_RETURN(const Route route, FindRoute(sibling, target, routes, first, options));
    plan.follow[sibling] = FollowCommand(route);
  }
  return absl::OkStatus();
}

}  // namespace

std::string CommandLine(const std::string& address, const Words& command,
                        const sdk::ClientOptions& options) {
  const bool guarded = !options.credentials.password.empty() || options.credentials.tls.has_value();
  return absl::StrCat("`lapse --url ", address, " ", absl::StrJoin(command, " "), "`",
                      guarded ? " with the same password and TLS options" : "");
}

absl::Status CheckStreaming(const sdk::NodeStatus& node) {
  if (!node.upstream.has_value()) return absl::FailedPreconditionError("it is a primary");
  if (node.upstream->state == sdk::LinkState::kStreaming) return absl::OkStatus();
  if (node.loading) return absl::FailedPreconditionError("it is loading");
  return absl::FailedPreconditionError("its link is down: " + node.upstream->error);
}

absl::StatusOr<Plan> MakeEtcdPlan(const Member& target, const Arguments& arguments) {
  Plan plan{.target = target.address};
  Route registered{target.address};
  for (const sdk::ClusterMember& member : target.status->failover->members) {
    if (member.run_id == target.status->run_id) {
      registered.address = member.address;
    } else {
      plan.siblings.push_back(member.address);
    }
  }
  // It is for a cluster that is broken already.
  if (arguments.force) return plan;
  LAPSE_ASSIGN_OR_RETURN(const std::optional<Route> peer, PeerRouteTo(target, arguments.client));
  const Route route = peer.value_or(registered);
  sdk::ClientOptions brief = arguments.client;
  brief.timeout = std::min(brief.timeout, absl::Seconds(1));
  for (const std::string& sibling : plan.siblings) {
    // One that is frozen would only hold up the switch.
    if (!AskForStatus(sibling, brief).status.ok()) continue;
    LAPSE_RETURN_IF_ERROR(FindRoute(sibling, target, {route}, route, arguments.client).status());
  }
  return plan;
}

absl::StatusOr<Plan> MakePlan(const Member& target, const sdk::ClientOptions& options) {
  if (absl::Status fit = CheckPromotable(*target.status); !fit.ok()) {
    if (target.status->upstream->state != sdk::LinkState::kDown) return fit;
    return WithAdvice(fit, "if the primary is dead, run " +
                               CommandLine(target.address, StopFollowing(), options));
  }
  const Member primary = AskForStatus(target.status->upstream->address, options);
  LAPSE_RETURN_IF_ERROR(primary.status.status());
  if (primary.status->role != sdk::Role::kPrimary) {
    return absl::FailedPreconditionError("it follows " + primary.address +
                                         ", which is itself a replica");
  }
  if (!primary.status->log_error.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        primary.address, " cannot write its log: ", primary.status->log_error,
        "; mend that, or stop it and run ", CommandLine(target.address, StopFollowing(), options)));
  }
  if (primary.status->writes_paused) {
    return absl::FailedPreconditionError("writes on " + primary.address +
                                         " are already paused, perhaps for another switch");
  }
  Plan plan{.primary = primary.address};
  // The address that the primary lists, since --url may work only from here.
  Route route;
  for (const sdk::Downstream& listed : primary.status->replicas) {
    const Member replica = AskForStatus(listed.address, options);
    if (replica.status.ok() && replica.status->run_id == target.status->run_id) {
      plan.target = listed.address;
      route = {listed.address, listed.resp_port};
    } else if (std::ranges::count(plan.siblings, listed.address) == 0) {
      plan.siblings.push_back(listed.address);
    }
  }
  if (plan.target.empty()) {
    return absl::FailedPreconditionError("it is not among the replicas of " + primary.address +
                                         " that can be reached from here");
  }
  LAPSE_RETURN_IF_ERROR(PlanRoutes(target, route, options, plan));
  return plan;
}

}  // namespace lapse::cli
