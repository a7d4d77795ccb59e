#pragma once

#include <csignal>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/lab/os/child_process.h"
#include "client/lab/os/port_reservation.h"
#include "client/lab/os/temp_dir.h"
#include "client/lab/os/wait.h"
#include "lapse/admin.h"
#include "lapse/client.h"

namespace lapse::lab {

// A throwaway lapsed, with loopback ports and a directory that it keeps across restarts.
// Destroying it kills the process and removes the directory. Not thread-safe.
class LocalNode {
 public:
  // Launches `program` with extra `flags`, and waits until it is ready.
  static absl::StatusOr<std::unique_ptr<LocalNode>> Start(std::string program,
                                                          std::vector<std::string> flags = {});

  // Only takes the ports and the directory, for a node that starts late or is meant to fail.
  static absl::StatusOr<std::unique_ptr<LocalNode>> Prepare(std::string program);

  // Starts the process, and does not wait for it. `flags` follow --port, --grpc-port and --dir.
  // FAILED_PRECONDITION if the last one still runs.
  absl::Status Launch(std::vector<std::string> flags = {});

  // Waits until the node has loaded its data and, if it is a replica, follows its primary.
  // If the process exits instead, fails at once with what it printed.
  absl::Status WaitUntilReady() const;

  // Sends `signal`, and waits for the exit code. Requires: it has been launched.
  absl::StatusOr<int> Stop(int signal = SIGTERM);

  // Stops it if it runs, launches it with the same flags, and waits until it is ready.
  absl::Status Restart(int signal = SIGTERM);

  // The latest process. Requires: it has been launched.
  ChildProcess& process() const;

  int port() const { return ports_.port(); }
  int grpc_port() const { return ports_.grpc_port(); }
  const std::filesystem::path& dir() const { return dir_.path(); }

  // The gRPC address, as HOST:PORT.
  const std::string& address() const { return admin_.address(); }

  // `flags`, and those that make another node a replica of this one.
  std::vector<std::string> ReplicaFlags(std::vector<std::string> flags = {}) const;

  // Their calls time out after kPatience.
  const sdk::Client& client() const { return client_; }
  const sdk::AdminClient& admin() const { return admin_; }

 private:
  LocalNode(std::string program, PortReservation ports, TempDir dir, sdk::Client client,
            sdk::AdminClient admin);

  std::string program_;
  PortReservation ports_;
  TempDir dir_;
  sdk::Client client_;
  sdk::AdminClient admin_;
  std::vector<std::string> flags_;
  std::unique_ptr<ChildProcess> process_;  // Last, so that it ends before its directory goes.
};

}  // namespace lapse::lab
