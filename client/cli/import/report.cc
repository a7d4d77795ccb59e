#include "client/cli/import/report.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal/color.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr size_t kMostReportLines = 10;
constexpr int64_t kProgressSteps = 20;
constexpr size_t kFirstSkipped = static_cast<size_t>(KeyOutcome::kChanging);

struct Reason {
  const char* name;
  const char* text;
};

// In the order of KeyOutcome.
constexpr std::array<Reason, kKeyOutcomes - kFirstSkipped> kReasons{{
    {"changing", "changed during each try; stop their writers and run this again"},
    {"stream", "streams cannot be imported"},
    {"module-type", "Lapse has no modules"},
    {"field-deadlines", "Lapse has no deadlines on the fields of a hash"},
    {"no-database", "the node lacks the database; raise its option `databases`"},
    {"unreadable", "the source would not show them"},
    {"no-room", "the node had no room; raise its maxmemory"},
    {"refused", "the node refused them"},
}};

void PrintSkippedAsJson(KeyOutcome outcome, uint32_t database, Fields more) {
  Fields fields{{"event", "skipped"},
                {"reason", kReasons.at(static_cast<size_t>(outcome) - kFirstSkipped).name},
                {"database", int64_t{database}}};
  for (auto& field : more) fields.push_back(std::move(field));
  std::cout << FieldsAsJson(fields);
}

}  // namespace

ImportReport::ImportReport(int64_t expected_keys, bool json)
    : expected_keys_(expected_keys), json_(json) {
  if (!json && expected_keys > 0 && isatty(STDERR_FILENO) == 1) bar_.emplace(expected_keys);
}

void ImportReport::Count(KeyOutcome outcome, int64_t keys, std::string line) {
  Tally& tally = tallies_.at(static_cast<size_t>(outcome));
  tally.keys += keys;
  keys_ += keys;
  if (line.empty() || tally.lines.size() == kMostReportLines) return;
  tally.lines.push_back(std::move(line));
  tally.keys_in_lines += keys;
}

void ImportReport::Add(uint32_t database, const Key& key) {
  if (*key.outcome < KeyOutcome::kChanging) return Count(*key.outcome, 1, "");
  const bool detailed = !key.detail.empty();
  Count(*key.outcome, 1,
        absl::StrCat("db ", database, " ", Quoted(key.name), detailed ? ": " : "",
                     Printable(key.detail)));
  if (!json_) return;
  PrintSkippedAsJson(
      *key.outcome, database,
      {{"key", key.name}, {"detail", detailed ? Scalar(key.detail) : Scalar(std::nullopt)}});
}

void ImportReport::AddMissingDatabase(uint32_t database, int64_t keys) {
  Count(KeyOutcome::kNoDatabase, keys, absl::StrCat("db ", database, ": ", CountOf(keys, "key")));
  if (json_) PrintSkippedAsJson(KeyOutcome::kNoDatabase, database, {{"keys", keys}});
}

void ImportReport::ShowProgress() {
  const int64_t before = std::exchange(keys_shown_, std::min(keys_, expected_keys_));
  if (bar_.has_value()) return bar_->Advance(keys_shown_ - before);
  if (keys_shown_ == expected_keys_ ||
      before * kProgressSteps / expected_keys_ == keys_ * kProgressSteps / expected_keys_) {
    return;
  }
  if (json_) {
    std::cout << FieldsAsJson(
                     {{"event", "progress"}, {"keys", keys_}, {"expected_keys", expected_keys_}})
              << std::flush;
  } else {
    std::cerr << absl::StrCat("Went through ", keys_, " of about ", expected_keys_, " keys\n");
  }
}

void ImportReport::PrintSkipped() const {
  for (size_t i = 0; i < kReasons.size(); ++i) {
    const Tally& tally = tallies_.at(kFirstSkipped + i);
    if (tally.keys == 0) continue;
    std::cout << Paint(Color::kRed, "Skipped " + CountOf(tally.keys, "key")) << ": "
              << kReasons.at(i).text << '\n';
    for (const std::string& line : tally.lines) std::cout << "  " << line << '\n';
    if (tally.keys > tally.keys_in_lines) {
      std::cout << "  and " << tally.keys - tally.keys_in_lines << " more, which --json lists\n";
    }
  }
}

absl::Status ImportReport::Finish(bool complete, int64_t evicted_keys, absl::Duration clock_ahead) {
  bar_.reset();
  const int64_t copied = KeysWith(KeyOutcome::kCopied);
  const int64_t kept = KeysWith(KeyOutcome::kKept);
  const int64_t gone = KeysWith(KeyOutcome::kGone);
  const int64_t skipped = keys_ - copied - kept - gone;
  if (json_) {
    std::cout << FieldsAsJson({{"event", "summary"},
                               {"complete", complete},
                               {"expected_keys", expected_keys_},
                               {"copied", copied},
                               {"kept", kept},
                               {"gone", gone},
                               {"skipped", skipped},
                               {"evicted", evicted_keys},
                               {"clock_ahead_ms", absl::ToInt64Milliseconds(clock_ahead)}});
  } else {
    std::cout << "Copied " << CountOf(copied, "key") << '\n';
    if (kept > 0) {
      std::cout << "Kept " << CountOf(kept, "key") << " that the node had; --replace overwrites\n";
    }
    if (gone > 0) std::cout << CountOf(gone, "key") << " expired or went meanwhile\n";
    PrintSkipped();
    if (clock_ahead != absl::ZeroDuration()) {
      std::cout << "The node's clock is " << absl::AbsDuration(clock_ahead)
                << (clock_ahead > absl::ZeroDuration() ? " ahead of" : " behind")
                << " the source's, and keys expire by the node's\n";
    }
    if (!complete) {
      std::cout << "Stopped after " << keys_ << " of about " << expected_keys_ << " keys\n";
    }
  }
  if (skipped > 0) return absl::DataLossError("skipped " + CountOf(skipped, "key"));
  if (evicted_keys <= 0) return absl::OkStatus();
  return absl::ResourceExhaustedError("the node evicted " + CountOf(evicted_keys, "key") +
                                      " meanwhile; raise its maxmemory and run this again");
}

}  // namespace lapse::cli
