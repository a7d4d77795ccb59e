#include "node/exec/command_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

constexpr size_t kWordLetters = 7;

// The length, and the first letters in lower case.
inline uint64_t WordOf(std::string_view name) {
  uint64_t word = std::min(name.size(), kWordLetters + 1);
  for (const char letter : name.substr(0, kWordLetters)) {
    word = word << 8 | static_cast<unsigned char>(absl::ascii_tolower(letter));
  }
  return word;
}

}  // namespace

[[gnu::always_inline]] inline size_t CommandTable::PlaceOf(std::string_view name) const {
  const uint64_t word = WordOf(name);
  size_t place = word * 0x9e3779b97f4a7c15 >> (64 - kPlaceBits);
  for (; places_[place].command != nullptr; place = (place + 1) % places_.size()) {
    if (places_[place].word != word) continue;
    if (name.size() <= kWordLetters || EqualsIgnoreCase(name, places_[place].command->name)) break;
  }
  return place;
}

CommandTable::CommandTable(std::vector<Command> rows) : rows_(std::move(rows)) {
  LAPSE_CHECK(rows_.size() <= kMaxCommands);
  for (const Command& row : rows_) places_[PlaceOf(row.name)] = {WordOf(row.name), &row};
}

const Command* CommandTable::Find(std::string_view name) const {
  return places_[PlaceOf(name)].command;
}

}  // namespace lapse
