#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/check.h"

// Assertions on a Status or a StatusOr.
namespace lapse {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// For a step that the test cannot go on without.
template <typename T>
T ValueOf(absl::StatusOr<T> result) {
  if (!result.ok()) CheckFailed(result.status().ToString().c_str(), __FILE__, __LINE__);
  return *std::move(result);
}

// Matches an error with `code` whose message holds `text`.
inline testing::Matcher<absl::Status> IsError(absl::StatusCode code, const std::string& text = "") {
  const auto message = [](const absl::Status& status) { return std::string(status.message()); };
  return testing::AllOf(testing::Property(&absl::Status::code, code),
                        testing::ResultOf(message, testing::HasSubstr(text)));
}

}  // namespace lapse

#define ASSERT_OK(expression) ASSERT_EQ(::lapse::StatusOf(expression), ::absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ(::lapse::StatusOf(expression), ::absl::OkStatus())
