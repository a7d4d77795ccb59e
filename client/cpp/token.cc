#include <charconv>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/text.h"
#include "lapse/types.h"

namespace lapse::sdk {

std::string FormatToken(const Position& position) {
  return absl::StrFormat("%d-%016x-%d", position.epoch_number, position.epoch_id,
                         position.sequence);
}

absl::StatusOr<Position> ParseToken(std::string_view token) {
  const std::vector<absl::string_view> parts = absl::StrSplit(ToAbsl(token), '-');
  Position position;
  if (parts.size() == 3) {
    std::from_chars(parts[0].begin(), parts[0].end(), position.epoch_number);
    std::from_chars(parts[1].begin(), parts[1].end(), position.epoch_id, 16);
    std::from_chars(parts[2].begin(), parts[2].end(), position.sequence);
  }
  // Each position has one spelling, so this catches every fault in the parts.
  if (FormatToken(position) == token) return position;
  return absl::InvalidArgumentError(Quoted(token) +
                                    " is not a token, which looks like 1-3fa85f6457174562-42");
}

}  // namespace lapse::sdk
