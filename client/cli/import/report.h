// What an import tells while it runs, and at its end.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cli/import/key.h"
#include "client/cli/terminal/progress_bar.h"

namespace lapse::cli {

class ImportReport {
 public:
  // `expected_keys` is how many the source had at the start.
  ImportReport(int64_t expected_keys, bool json);

  // Requires: `key` has a outcome.
  void Add(uint32_t database, const Key& key);
  void AddMissingDatabase(uint32_t database, int64_t keys);
  void ShowProgress();

  // Prints the summary, and fails if a key was left behind or evicted. `complete` says whether
  // every database was gone through, and `clock_ahead` how far the target's clock is ahead.
  absl::Status Finish(bool complete, int64_t evicted_keys, absl::Duration clock_ahead);

 private:
  struct Tally {
    int64_t keys = 0;
    // The first few.
    std::vector<std::string> lines;
    int64_t keys_in_lines = 0;
  };

  void Count(KeyOutcome outcome, int64_t keys, std::string line);
  int64_t KeysWith(KeyOutcome outcome) const {
    return tallies_.at(static_cast<size_t>(outcome)).keys;
  }
  void PrintSkipped() const;

  const int64_t expected_keys_;
  const bool json_;
  std::array<Tally, kKeyOutcomes> tallies_;
  int64_t keys_ = 0;
  // Up to `expected_keys_`.
  int64_t keys_shown_ = 0;
  // Unset without a terminal.
  std::optional<ProgressBar> bar_;
};

}  // namespace lapse::cli
