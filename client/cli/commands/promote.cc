// `lapse promote`
//
// The old primary is demoted before the new one is promoted, so two never take writes at once.
#include <algorithm>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "client/cli/cluster/cluster.h"
#include "client/cli/commands/actions.h"
#include "client/cli/commands/promote_plan.h"
#include "client/cli/terminal/errors.h"
#include "client/cli/terminal/json.h"
#include "client/lab/os/interrupt.h"
#include "client/lab/os/wait.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/client.h"

namespace lapse::cli {
namespace {

// Says what is still wrong with a node, if anything.
using Check = absl::FunctionRef<absl::Status(const sdk::NodeStatus&)>;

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
