#include "node/config/nearest_name.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "common/text.h"
#include "node/config/foreign_options.h"
#include "node/config/option_table.h"

namespace lapse {
namespace {

// More than the longest name. It bounds the work.
constexpr size_t kBytesCompared = 64;

// How many letters must be added, dropped, changed or swapped with a neighbour.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

}  // namespace

std::string_view NearestOptionName(std::string_view word) {
  // Lapse's own come first, and so win a tie.
  std::vector<std::string_view> names;
  for (const Option& option : AllOptions()) names.insert(names.end(), {option.name, option.alias});
  names.emplace_back("include");
  for (const ForeignOption& option : AllForeignOptions()) {
    names.insert(names.end(), {option.name, option.alias});
  }
  std::erase(names, "");
  const std::string typed = absl::AsciiStrToLower(ToAbsl(word.substr(0, kBytesCompared)));
  return std::ranges::min(names, {}, [&](auto name) { return EditDistance(typed, name); });
}

}  // namespace lapse
