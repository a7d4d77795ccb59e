// How tests run the CLI.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/lab/os/child_process.h"
#include "tests/client/support.h"
#include "tests/support/run_process.h"

namespace lapse::lab {

using Words = std::vector<std::string>;

inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kNoAnswer = 3;

inline ProcessResult Lapse(const std::string& url, Words words) {
  words.insert(words.begin(), {kLapse, "--url", url, "--timeout", "60s"});
  return Must(RunProcess(std::move(words)));
}

// What a call that must succeed prints.
inline std::string Output(const std::string& url, const Words& words) {
  const ProcessResult result = Lapse(url, words);
  EXPECT_EQ(result.exit_code, 0) << absl::StrJoin(words, " ") << ": " << result.standard_error;
  return result.standard_output;
}

inline void ExpectError(const ProcessResult& result, int exit_code, const std::string& text) {
  EXPECT_EQ(result.exit_code, exit_code) << text;
  EXPECT_THAT(result.standard_error, ::testing::HasSubstr(text));
}

}  // namespace lapse::lab
