// `lapse promote`
//
// The old primary is demoted before the new one is promoted, so two never take writes at once.
#include <algorithm>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/cluster/cluster.h"
#include "client/cli/cluster/routes.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/errors.h"
#include "client/cli/terminal/json.h"
#include "client/lab/os/interrupt.h"
#include "client/lab/os/wait.h"
#include "common/address.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/client.h"

namespace lapse::cli {
namespace {

using Words = std::vector<std::string>;
// Says what is still wrong with a node, if anything.
using Check = absl::FunctionRef<absl::Status(const sdk::NodeStatus&)>;

constexpr int kGrpcPortOffset = 1000;

// The nodes, by their gRPC addresses.
struct Plan {
  std::string primary;
  std::string target;
  std::vector<std::string> siblings;
  // For each of the others, the command that makes it follow the target.
  std::map<std::string, Words> follow;
};

Words StopFollowing() { return {"replicaof", "no", "one"}; }

// HOST PORT is preferred, since only then can ROLE and INFO tell Redis clients where to go.
Words FollowCommand(const Route& node) {
  const HostPort grpc = SplitHostPort(node.address).value_or(HostPort());
  if (grpc.port != node.resp_port + kGrpcPortOffset) return {"replicaof", "grpc://" + node.address};
  return {"replicaof", grpc.host, absl::StrCat(node.resp_port)};
}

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

class Switch {
 public:
  Switch(Plan plan, const Arguments& arguments)
      : plan_(std::move(plan)),
        options_{.timeout = arguments.client.timeout, .credentials = arguments.client.credentials},
        wait_(arguments.promote_wait),
        json_(arguments.json()) {}

  absl::Status Run() const {
    if (const absl::Status drained = Drain(); !drained.ok()) return EndPause(drained);
    if (const absl::Status demoted = Demote(); !demoted.ok()) return UndoDemotion(demoted);
    if (const absl::Status promoted = Send(plan_.target, StopFollowing()); !promoted.ok()) {
      if (sdk::ReasonOf(promoted) == sdk::ErrorReason::kRoleUnchanged) {
        return UndoDemotion(promoted);
      }
      // It may have worked all the same, so undoing the demotion could make two primaries.
      return WithAdvice(promoted, "there may be no primary now: run " +
                                      CommandLine(plan_.target, StopFollowing(), options_));
    }
    Say(plan_.target + " is the primary");
    return GatherReplicas();
  }

  // etcd has the nodes do it all, so this only asks and reports.
  absl::Status RunThroughEtcd(bool force) const {
    LAPSE_ASSIGN_OR_RETURN(const auto node,
                           sdk::AdminClient::ConnectToNode(plan_.target, options_));
    if (force) {
      std::cerr
          << "lapse: --force cannot stop a primary that goes on without etcd, on the promises "
             "of its replicas. If the old primary may still run, stop it\n";
    }
    const absl::StatusOr<sdk::Position> position = node.Promote(wait_, force);
    if (!position.ok()) return WithContext(position.status(), "cannot promote " + plan_.target);
    Say(absl::StrCat(plan_.target, " is the primary, in epoch ", position->epoch_number));
    Outcomes replicas;
    for (const std::string& sibling : plan_.siblings) {
      replicas.emplace_back(
          sibling, Await(sibling, [&](const sdk::NodeStatus& status) {
            LAPSE_RETURN_IF_ERROR(CheckStreaming(status));
            return status.upstream->received.epoch_number >= position->epoch_number
                       ? absl::OkStatus()
                       : absl::FailedPreconditionError("it is still in the old epoch");
          }));
    }
    return Report(replicas);
  }

 private:
  using Outcomes = std::vector<std::pair<std::string, absl::Status>>;

  void Say(const std::string& line) const {
    if (!json_) std::cout << Printable(line) << '\n' << std::flush;
  }

  absl::Status Drain() const {
    // It outlasts the wait and the calls around it, and ends by itself if this process is killed.
    const absl::Duration pause = std::min(wait_ + 3 * options_.timeout, absl::Hours(1));
    LAPSE_ASSIGN_OR_RETURN(const sdk::Position paused_at, PauseWrites(pause));
    Say(absl::StrCat(plan_.primary, " has paused its writes at sequence ", paused_at.sequence));
    LAPSE_RETURN_IF_ERROR(AwaitTarget(paused_at));
    return lab::CheckInterrupted();
  }

  // The pause may have ended early, so only the position after the demotion is surely the last.
  absl::Status Demote() const {
    LAPSE_RETURN_IF_ERROR(Send(plan_.primary, plan_.follow.at(plan_.primary)));
    LAPSE_ASSIGN_OR_RETURN(const auto demoted, AskForStatus(plan_.primary, options_).status);
    if (demoted.role != sdk::Role::kReplica || demoted.loading) {
      return absl::AbortedError(plan_.primary + " restarted or changed its role meanwhile");
    }
    LAPSE_RETURN_IF_ERROR(AwaitTarget(demoted.position));
    Say(absl::StrCat(plan_.target, " has every write, up to sequence ", demoted.position.sequence));
    return absl::OkStatus();
  }

  absl::Status EndPause(const absl::Status& cause) const {
    return WithAdvice(cause, PauseWrites(absl::ZeroDuration()).ok()
                                 ? plan_.primary + " is still the primary, and takes writes again"
                                 : "no role was changed, and a pause of writes ends by itself");
  }

  absl::Status UndoDemotion(const absl::Status& cause) const {
    if (Send(plan_.primary, StopFollowing()).ok()) return EndPause(cause);
    return WithAdvice(cause, "there may be no primary now: run " +
                                 CommandLine(plan_.primary, StopFollowing(), options_));
  }

  absl::Status GatherReplicas() const {
    Outcomes replicas = {{plan_.primary, {}}};
    for (const std::string& sibling : plan_.siblings) {
      replicas.emplace_back(sibling, Send(sibling, plan_.follow.at(sibling)));
    }
    for (auto& [address, outcome] : replicas) {
      if (outcome.ok()) outcome = Await(address, CheckStreaming);
      if (outcome.ok()) continue;
      outcome =
          WithAdvice(outcome, "run " + CommandLine(address, plan_.follow.at(address), options_));
    }
    return Report(replicas);
  }

  absl::Status Report(const Outcomes& replicas) const {
    absl::Status first_error;
    for (const auto& [address, outcome] : replicas) {
      Say(outcome.ok() ? address + " follows it"
                       : absl::StrCat(address, " may not follow it: ", outcome.message()));
      first_error.Update(outcome);
    }
    if (json_) std::cout << PromotionAsJson(plan_.target, replicas) << std::flush;
    if (first_error.ok()) return first_error;
    return {first_error.code(), plan_.target + " is the primary, but not every node follows it"};
  }

  absl::Status AwaitTarget(const sdk::Position& goal) const {
    return Await(plan_.target, [&](const sdk::NodeStatus& node) {
      if (node.role == sdk::Role::kReplica && !node.loading &&
          node.position.epoch_id == goal.epoch_id && node.position.sequence >= goal.sequence) {
        return absl::OkStatus();
      }
      return absl::FailedPreconditionError(absl::StrCat(
          "it has applied ", sdk::FormatToken(node.position), " of ", sdk::FormatToken(goal)));
    });
  }

  absl::Status Await(const std::string& address, Check check) const {
    LAPSE_ASSIGN_OR_RETURN(const auto node, sdk::AdminClient::ConnectToNode(address, options_));
    absl::Status obstacle;
    const bool ended = lab::WaitUntil(
        [&] {
          const absl::StatusOr<sdk::NodeStatus> status = node.Status();
          obstacle = status.ok() ? check(*status) : status.status();
          return obstacle.ok() || !lab::CheckInterrupted().ok();
        },
        wait_);
    if (ended) return obstacle.ok() ? obstacle : lab::CheckInterrupted();
    return WithContext(obstacle,
                       absl::StrCat("waited ", absl::FormatDuration(wait_), " for ", address));
  }

  absl::StatusOr<sdk::Position> PauseWrites(absl::Duration duration) const {
    LAPSE_ASSIGN_OR_RETURN(const auto node,
                           sdk::AdminClient::ConnectToNode(plan_.primary, options_));
    return node.PauseWrites(duration);
  }

  absl::Status Send(const std::string& address, const Words& command) const {
    LAPSE_ASSIGN_OR_RETURN(const auto node, sdk::Client::ConnectToNode(address, options_));
    return WithContext(node.Command(command).status(), "REPLICAOF failed on " + address);
  }

  const Plan plan_;
  const sdk::ClientOptions options_;
  const absl::Duration wait_;
  const bool json_;
};

}  // namespace

absl::Status Promote(const Arguments& arguments) {
  const Member target = AskForStatus(arguments.address, arguments.client);
  LAPSE_RETURN_IF_ERROR(target.status.status());
  if (target.status->role == sdk::Role::kPrimary) {
    return absl::FailedPreconditionError(
        target.address + " is already a primary; name the replica to promote with --url");
  }
  const bool uses_etcd = target.status->failover.has_value();
  if (arguments.force && !uses_etcd) {
    return absl::InvalidArgumentError(
        "--force is for a cluster with etcd; without, REPLICAOF NO ONE does that");
  }
  absl::StatusOr<Plan> plan =
      uses_etcd ? MakeEtcdPlan(target, arguments) : MakePlan(target, arguments.client);
  if (!plan.ok()) return WithContext(plan.status(), "cannot promote " + target.address);
  if (uses_etcd) return Switch(*std::move(plan), arguments).RunThroughEtcd(arguments.force);
  lab::DeferInterrupts();
  return Switch(*std::move(plan), arguments).Run();
}

}  // namespace lapse::cli
