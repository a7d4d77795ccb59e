// The lines that were typed at the prompt, and the file that keeps them between runs.
#pragma once

#include <histedit.h>

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace lapse::cli {

using HistoryList = std::unique_ptr<History, decltype(&history_end)>;

// $LAPSE_HISTORY_FILE, or ~/.lapse_history. Empty if there is to be none.
std::string HistoryPath();

// The last 1,000 lines of the file, or none if it cannot be read.
HistoryList LoadHistory(const std::string& path);

// Adds to what the file holds now, so that two prompts keep each other's lines. Only its owner may
// read the file afterwards. Does nothing if it is a device, such as /dev/null.
absl::Status SaveToHistory(const std::string& path, const std::string& line);

// Whether a line may hold a password. It errs on the side of yes.
bool MayHoldSecret(std::string_view line);

}  // namespace lapse::cli
