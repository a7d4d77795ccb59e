#include "client/lab/local_node.h"

#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/check.h"

namespace lapse::lab {
namespace {

absl::Status CheckReady(const sdk::NodeStatus& status) {
  if (status.loading) return absl::UnavailableError("it is loading");
  if (status.upstream.has_value() && status.upstream->state != sdk::LinkState::kStreaming) {
    return absl::UnavailableError("it does not follow its primary: " + status.upstream->error);
  }
  return absl::OkStatus();
}

}  // namespace

LocalNode::LocalNode(std::string program, PortReservation ports, TempDir dir, sdk::Client client,
                     sdk::AdminClient admin)
    : program_(std::move(program)),
      ports_(std::move(ports)),
      dir_(std::move(dir)),
      client_(std::move(client)),
      admin_(std::move(admin)) {}

absl::StatusOr<std::unique_ptr<LocalNode>> LocalNode::Start(std::string program,
                                                            std::vector<std::string> flags) {
  LAPSE_ASSIGN_OR_RETURN(auto node, Prepare(std::move(program)));
  LAPSE_RETURN_IF_ERROR(node->Launch(std::move(flags)));
  LAPSE_RETURN_IF_ERROR(node->WaitUntilReady());
  return node;
}

absl::StatusOr<std::unique_ptr<LocalNode>> LocalNode::Prepare(std::string program) {
  LAPSE_ASSIGN_OR_RETURN(auto ports, PortReservation::Create());
  LAPSE_ASSIGN_OR_RETURN(auto dir, TempDir::Create());
  const std::string address = absl::StrCat("127.0.0.1:", ports.grpc_port());
  LAPSE_ASSIGN_OR_RETURN(auto client, sdk::Client::ConnectToNode(address, {.timeout = kPatience}));
  LAPSE_ASSIGN_OR_RETURN(auto admin,
                         sdk::AdminClient::ConnectToNode(address, {.timeout = kPatience}));
  return std::unique_ptr<LocalNode>(new LocalNode(
      std::move(program), std::move(ports), std::move(dir), std::move(client), std::move(admin)));
}

absl::Status LocalNode::Launch(std::vector<std::string> flags) {
  if (process_ != nullptr && !process_->exit_code().has_value()) {
    return absl::FailedPreconditionError("the node is already running");
  }
  flags_ = std::move(flags);
  std::vector<std::string> command = {
      program_, "--port", absl::StrCat(port()), "--grpc-port", absl::StrCat(grpc_port()),
      "--dir",  dir()};
  command.insert(command.end(), flags_.begin(), flags_.end());
  LAPSE_ASSIGN_OR_RETURN(process_, ChildProcess::Start(std::move(command)));
  return absl::OkStatus();
}

absl::Status LocalNode::WaitUntilReady() const {
  std::optional<int> exit_code;
  absl::Status obstacle;
  const bool settled = WaitUntil([&] {
    const absl::StatusOr<sdk::NodeStatus> status = admin_.Status();
    obstacle = status.ok() ? CheckReady(*status) : status.status();
    exit_code = process().exit_code();
    return obstacle.ok() || exit_code.has_value();
  });
  if (exit_code.has_value()) {
    return absl::InternalError(
        absl::StrCat(program_, " exited with code ", *exit_code, ": ",
                     absl::StripAsciiWhitespace(process().standard_error())));
  }
  if (settled) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrCat(
      program_, " is not ready after ", absl::FormatDuration(kPatience), ": ", obstacle.message()));
}

absl::StatusOr<int> LocalNode::Stop(int signal) {
  LAPSE_CHECK(process_ != nullptr);
  process_->Signal(signal);
  process_->Signal(SIGCONT);  // A process under SIGSTOP would never act on the signal.
  return process_->Wait();
}

absl::Status LocalNode::Restart(int signal) {
  LAPSE_RETURN_IF_ERROR(Stop(signal).status());
  LAPSE_RETURN_IF_ERROR(Launch(flags_));
  return WaitUntilReady();
}

ChildProcess& LocalNode::process() const {
  LAPSE_CHECK(process_ != nullptr);
  return *process_;
}

std::vector<std::string> LocalNode::ReplicaFlags(std::vector<std::string> flags) const {
  flags.insert(flags.end(), {"--replicaof", "grpc://" + address()});
  return flags;
}

}  // namespace lapse::lab
