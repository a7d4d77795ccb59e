#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lapse {

// A glob that is matched in time linear in the channel's length. GlobMatches() may take the
// product of the two lengths, which a subscriber must not be able to charge to every publisher.
class Pattern {
 public:
  static constexpr size_t kMaxBytes = 1024;
  // Of a part between two stars that has `?` or `[`, whose search takes a bit for each.
  static constexpr size_t kMaxWildPartBytes = 32;

  // An error says which limit it is past.
  static absl::StatusOr<Pattern> Compile(std::string_view text);

  const std::string& text() const { return text_; }
  bool Matches(std::string_view channel) const;

 private:
  // What stands between two stars, or a star and an end.
  struct Part {
    uint16_t offset = 0;  // In parts_text_.
    uint16_t bytes = 0;
    uint16_t length = 0;  // Of what it matches.
    bool wild = false;    // If not, it is kept without its backslashes.
  };

  Pattern() = default;

  // Takes all up to the next star from `rest`.
  void AddPart(std::string_view& rest);
  // Requires: `text` is no shorter than what `part` matches.
  bool Begins(const Part& part, std::string_view text) const;
  // The first offset at which it matches, or npos.
  size_t Find(const Part& part, std::string_view text) const;

  std::string text_;
  std::string parts_text_;
  std::vector<Part> parts_;
};

}  // namespace lapse
