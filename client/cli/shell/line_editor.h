#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/shell/history.h"

namespace lapse::cli {

// Reads lines from the terminal with libedit, which takes its settings from ~/.editrc. It draws on
// standard error, so that standard output holds only replies.
class LineEditor {
 public:
  // Tab completes a line's first word, or the word after `help`, from `names`.
  LineEditor(std::vector<std::string> names, HistoryList lines);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  // Without its newline. Empty after Ctrl-C, and unset after Ctrl-D or a hang-up.
  std::optional<std::string> Read(std::string prompt);

  // Lets the arrow keys and Ctrl-R find `line`.
  void Remember(const std::string& line);

 private:
  // libedit's callbacks.
  static LineEditor& Of(EditLine* editor);
  static const char* OnPrompt(EditLine* editor);
  static unsigned char OnTab(EditLine* editor, int key);
  static unsigned char OnCancel(EditLine* editor, int key);

  unsigned char Complete();

  const std::vector<std::string> names_;
  const HistoryList lines_;
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, el_end};
  std::string prompt_;
  bool cancelled_ = false;
};

}  // namespace lapse::cli
