#include "client/cli/shell/history.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/descriptor.h"
#include "common/text.h"
#include "common/words.h"

namespace lapse::cli {
namespace {

constexpr int kMostLines = 1000;
constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;

HistoryList NewList() {
  HistoryList list(history_init(), history_end);
  HistEvent event;
  history(list.get(), &event, H_SETSIZE, kMostLines);
  history(list.get(), &event, H_SETUNIQUE, 1);
  return list;
}

bool IsSecretOption(const std::string& word) {
  return absl::StrContains(word, "pass") || absl::StrContains(word, "auth");
}

}  // namespace

std::string HistoryPath() {
  if (const char* path = std::getenv("LAPSE_HISTORY_FILE"); path != nullptr) return path;
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : std::string(home) + "/.lapse_history";
}

HistoryList LoadHistory(const std::string& path) {
  HistoryList list = NewList();
  HistEvent event;
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    history(list.get(), &event, H_LOAD, path.c_str());
  }
  return list;
}

absl::Status SaveToHistory(const std::string& path, const std::string& line) {
  const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kPrivate));
  struct stat facts{};
  if (!file || flock(file.get(), LOCK_EX) != 0 || fstat(file.get(), &facts) != 0) {
    return SystemError("write", path);
  }
  if (!S_ISREG(facts.st_mode)) return absl::OkStatus();

  const HistoryList list = NewList();
  HistEvent event;
  if (facts.st_size > 0 && history(list.get(), &event, H_LOAD, path.c_str()) < 0) {
    return absl::FailedPreconditionError(path + " holds something else");
  }
  history(list.get(), &event, H_ENTER, line.c_str());
  if (fchmod(file.get(), kPrivate) != 0 || history(list.get(), &event, H_SAVE, path.c_str()) < 0) {
    return SystemError("write", path);
  }
  return absl::OkStatus();
}

bool MayHoldSecret(std::string_view line) {
  const std::string text = absl::AsciiStrToLower(ToAbsl(line));
  const std::vector<std::string> words = SplitWords(text).value_or(
      std::vector<std::string>(absl::StrSplit(text, absl::ByAnyChar(" \t\"'"), absl::SkipEmpty())));
  if (words.empty()) return false;
  constexpr std::array kCommands = {"auth", "hello", "migrate", "acl"};
  if (std::ranges::find(kCommands, words.front()) != kCommands.end()) return true;
  if (words.front() == "config" && std::ranges::any_of(words, IsSecretOption)) return true;
  // Mistyped forms of those, and a URL with a password.
  return absl::StrContains(text, "requirepass") || absl::StrContains(text, "masterauth") ||
         text.find('@', text.find("://")) != std::string::npos;
}

}  // namespace lapse::cli
