#include "client/cli/terminal/progress_bar.h"

#include <unistd.h>

#include <iostream>
#include <string>

#include "absl/strings/str_format.h"

namespace lapse::cli {
namespace {

constexpr int kColumns = 50;

std::string LineFor(size_t percent) {
  return absl::StrFormat("[%-*s] %3d%%", kColumns, std::string(percent * kColumns / 100, '='),
                         percent);
}

}  // namespace

ProgressBar::ProgressBar(size_t total) : visible_(isatty(STDERR_FILENO) == 1), total_(total) {
  Draw();
}

ProgressBar::~ProgressBar() {
  if (visible_) std::cerr << '\r' << std::string(LineFor(0).size(), ' ') << '\r';
}

void ProgressBar::Advance(size_t amount) {
  const size_t before = percent();
  done_ += amount;
  if (percent() != before) Draw();
}

void ProgressBar::Draw() const {
  if (visible_) std::cerr << '\r' + LineFor(percent());
}

}  // namespace lapse::cli
