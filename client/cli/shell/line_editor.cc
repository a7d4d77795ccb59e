#include "client/cli/shell/line_editor.h"

#include <langinfo.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <iostream>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace lapse::cli {
namespace {

// In an ASCII locale, such as a container's, libedit would drop every other letter without a word.
void ChooseEncoding() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) == "ANSI_X3.4-1968") {
    std::setlocale(LC_CTYPE, "C.UTF-8");
  }
}

}  // namespace

LineEditor::LineEditor(std::vector<std::string> names, HistoryList lines)
    : names_(std::move(names)), lines_(std::move(lines)) {
  ChooseEncoding();
  editor_.reset(el_init("lapse", stdin, stderr, stderr));
  EditLine* editor = editor_.get();
  el_set(editor, EL_CLIENTDATA, this);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_PROMPT, OnPrompt);
  el_set(editor, EL_HIST, history, lines_.get());
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_source(editor, nullptr);

  el_set(editor, EL_ADDFN, "lapse-complete", "Complete a command's name", OnTab);
  el_set(editor, EL_BIND, "^I", "lapse-complete", nullptr);
  // While a line is edited Ctrl-C is a key, since libedit misses a signal that comes between reads.
  el_set(editor, EL_SETTY, "-d", "-intr", "intr=", nullptr);
  el_set(editor, EL_ADDFN, "lapse-cancel", "Drop the line", OnCancel);
  el_set(editor, EL_BIND, "^C", "lapse-cancel", nullptr);
}

std::optional<std::string> LineEditor::Read(std::string prompt) {
  prompt_ = std::move(prompt);
  cancelled_ = false;
  // Before the prompt shows, so that no key that follows it is handled by the terminal itself.
  el_set(editor_.get(), EL_PREP_TERM, 1);
  int size = 0;
  const char* line = el_gets(editor_.get(), &size);
  if (line != nullptr && !cancelled_) return std::string(absl::StripSuffix(line, "\n"));
  const bool goes_on = cancelled_ || (size < 0 && errno == EINTR);
  std::cerr << (goes_on ? "^C\n" : "\n");
  if (goes_on) return "";
  return std::nullopt;
}

void LineEditor::Remember(const std::string& line) {
  HistEvent event;
  history(lines_.get(), &event, H_ENTER, line.c_str());
}

LineEditor& LineEditor::Of(EditLine* editor) {
  void* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  return *static_cast<LineEditor*>(self);
}

const char* LineEditor::OnPrompt(EditLine* editor) { return Of(editor).prompt_.c_str(); }

unsigned char LineEditor::OnTab(EditLine* editor, int /*key*/) { return Of(editor).Complete(); }

unsigned char LineEditor::OnCancel(EditLine* editor, int /*key*/) {
  Of(editor).cancelled_ = true;
  return CC_NEWLINE;
}

unsigned char LineEditor::Complete() {
  const LineInfo* line = el_line(editor_.get());
  absl::string_view typed(line->buffer, line->cursor - line->buffer);
  typed = absl::StripLeadingAsciiWhitespace(typed);
  if (absl::StartsWithIgnoreCase(typed, "help ")) typed.remove_prefix(typed.find(' ') + 1);

  const bool upper = !typed.empty() && absl::ascii_isupper(typed.front());
  std::vector<std::string> matches;
  for (const std::string& name : names_) {
    if (!absl::StartsWithIgnoreCase(name, typed)) continue;
    matches.push_back(upper ? absl::AsciiStrToUpper(name) : name);
  }
  if (matches.empty()) return CC_ERROR;

  std::ranges::sort(matches);
  std::string common = matches.front();
  common.erase(std::ranges::mismatch(common, matches.back()).in1, common.end());
  if (matches.size() == 1) common += ' ';
  if (common.size() > typed.size()) {
    el_insertstr(editor_.get(), common.substr(typed.size()).c_str());
    return CC_REFRESH;
  }
  std::cerr << '\n' + absl::StrJoin(matches, "  ") + '\n';
  return CC_REDISPLAY;
}

}  // namespace lapse::cli
