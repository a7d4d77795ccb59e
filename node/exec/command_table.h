#pragma once

#include <array>
#include <bit>
#include <span>
#include <string_view>
#include <vector>

#include "node/core/counters.h"
#include "node/exec/command.h"

namespace lapse {

// The commands that a port answers. It never changes, so any thread may use it.
class CommandTable {
 public:
  explicit CommandTable(std::vector<Command> rows);
  CommandTable(const CommandTable&) = delete;
  CommandTable& operator=(const CommandTable&) = delete;

  std::span<const Command> rows() const { return rows_; }
  // Ignores case. Null if there is no such command.
  const Command* Find(std::string_view name) const;

 private:
  static constexpr int kPlaceBits = std::bit_width(kMaxCommands);

  struct Place {
    uint64_t word = 0;
    const Command* command = nullptr;
  };

  size_t PlaceOf(std::string_view name) const;

  const std::vector<Command> rows_;
  // Open addressing. Most names fit one word, and so take one comparison.
  std::array<Place, 1 << kPlaceBits> places_{};
};

}  // namespace lapse
