#include "client/cli/terminal/errors.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal/color.h"
#include "client/cli/terminal/json.h"
#include "common/text.h"

namespace lapse::cli {

int ExitCodeOf(const absl::Status& status) {
  if (status.ok()) return 0;
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) return kNoAnswer;
  return absl::IsUnauthenticated(status) ? kDenied : kFailed;
}

absl::Status WithAdvice(const absl::Status& error, absl::string_view advice) {
  absl::string_view message = error.message();
  if (!message.empty() && message.back() == '.') message.remove_suffix(1);
  return {error.code(), absl::StrCat(message, "; ", advice)};
}

void Complain(const absl::Status& error, bool json, int64_t line) {
  std::cerr << (json ? ErrorAsJson(error, line)
                     : absl::StrCat(Paint(Color::kRed, "lapse:", STDERR_FILENO), " ",
                                    line == 0 ? "" : absl::StrCat("line ", line, ": "),
                                    Printable(MessageOf(error)), "\n"));
}

}  // namespace lapse::cli
