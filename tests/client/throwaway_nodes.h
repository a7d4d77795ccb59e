#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "client/lab/os/child_process.h"
#include "client/lab/os/temp_dir.h"
#include "tests/client/support.h"

namespace lapse::lab {

// Runs programs that start nodes of their own, and checks that they leave no directory.
class ThrowawayNodesTest : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(std::filesystem::is_empty(temp_.path())); }

  std::unique_ptr<ChildProcess> Start(std::vector<std::string> command) const {
    command.insert(command.begin(), {"env", "TMPDIR=" + temp_.path().string()});
    return Must(ChildProcess::Start(std::move(command)));
  }

  std::string RunToEnd(std::vector<std::string> command) const {
    const auto child = Start(std::move(command));
    EXPECT_EQ(Must(child->Wait()), 0) << child->standard_error();
    return child->standard_output();
  }

  // Returns once `child` has printed `text`.
  static void Await(const ChildProcess& child, const std::string& text) {
    const auto printed = [&] {
      return absl::StrContains(child.standard_output() + child.standard_error(), text);
    };
    ASSERT_TRUE(WaitUntil([&] { return printed() || child.exit_code().has_value(); }));
    ASSERT_TRUE(printed()) << child.standard_output() << child.standard_error();
  }

  const TempDir temp_ = Must(TempDir::Create());
};

}  // namespace lapse::lab
