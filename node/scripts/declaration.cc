#include "node/scripts/declaration.h"

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text.h"
#include "common/words.h"

namespace lapse::scripts {
namespace {

absl::Status Refusal(const char* start, absl::string_view word = "", const char* end = "") {
  constexpr size_t kBytesShown = 128;
  return absl::InvalidArgumentError(start + std::string(word.substr(0, kBytesShown)) + end);
}

}  // namespace

absl::StatusOr<std::optional<Declaration>> ReadDeclaration(std::string_view body) {
  constexpr size_t kMaxLineBytes = 4096;
  if (!body.starts_with("#!")) return std::nullopt;
  const size_t end = body.find('\n');
  if (end > kMaxLineBytes) return Refusal("ERR Invalid script shebang");
  const std::optional<std::vector<std::string>> words = SplitWords(body.substr(0, end));
  if (!words) return Refusal("ERR Invalid engine in script shebang");
  if (!EqualsIgnoreCase(words->front(), "#!lua")) {
    return Refusal("ERR Could not find scripting engine '", words->front().substr(2), "'");
  }
  Declaration declaration;
  for (size_t i = 1; i < words->size(); ++i) {
    absl::string_view flags = (*words)[i];
    if (!absl::ConsumePrefix(&flags, "flags=")) {
      return Refusal("ERR Unknown lua shebang option: ", flags);
    }
    if (flags.empty()) continue;
    for (const absl::string_view flag : absl::StrSplit(flags, ',')) {
      if (flag == "no-writes") {
        declaration.no_writes = true;
      } else if (flag == "allow-oom") {
        declaration.allow_oom = true;
      } else if (flag != "allow-stale" && flag != "no-cluster" && flag != "allow-cross-slot-keys") {
        return Refusal("ERR Unexpected flag in script shebang: ", flag);
      }
    }
  }
  return declaration;
}

}  // namespace lapse::scripts
