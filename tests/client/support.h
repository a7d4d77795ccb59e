// What the tests of the SDK, the launcher and the CLI share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/types.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/lab/local_node.h"
#include "tests/support/must.h"

namespace lapse::lab {

inline constexpr const char* kLapsed = LAPSE_BIN_DIR "/lapsed";
inline constexpr const char* kLapse = LAPSE_BIN_DIR "/lapse";

// Whether `status` has `code`, and `text` in its message.
inline ::testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                                        const std::string& text) {
  if (status.code() == code && status.message().find(text) != absl::string_view::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "the status is " << status;
}

template <typename T>
::testing::AssertionResult Fails(const absl::StatusOr<T>& result, absl::StatusCode code,
                                 const std::string& text) {
  return Fails(result.status(), code, text);
}

inline std::unique_ptr<LocalNode> StartNode(std::vector<std::string> flags = {}) {
  return Must(LocalNode::Start(kLapsed, std::move(flags)));
}

inline bool IsRunning(pid_t pid) { return kill(pid, 0) == 0; }

[[nodiscard]] inline bool WaitUntilReceived(const LocalNode& replica, uint64_t sequence) {
  return WaitUntil(
      [&] { return Must(replica.admin().Status()).upstream->received.sequence >= sequence; });
}

[[nodiscard]] inline bool WaitUntilApplied(const LocalNode& replica, uint64_t sequence) {
  return WaitUntil([&] { return Must(replica.admin().Status()).position.sequence >= sequence; });
}

// Unlike the signal alone, this returns only once every thread of the node has stopped.
inline void Freeze(const LocalNode& node) {
  node.process().Signal(SIGSTOP);
  siginfo_t ignored{};
  waitid(P_PID, static_cast<id_t>(node.process().pid()), &ignored, WSTOPPED | WEXITED | WNOWAIT);
}

}  // namespace lapse::lab
