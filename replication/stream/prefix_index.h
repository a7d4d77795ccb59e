#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "absl/container/btree_map.h"

namespace lapse {

// Finds the items whose prefix begins a key, without looking at the others. An item has
// database(), prefix() and a unique id(), none of which changes while it is here.
template <typename Item>
class PrefixIndex {
 public:
  void Add(Item& item) { items_.emplace(KeyOf(item), &item); }
  void Remove(const Item& item) { items_.erase(KeyOf(item)); }

  // These three stop once `visit` returns false, and then return false. It must change no index.
  template <typename Visitor>
  bool VisitMatches(uint32_t database, std::string_view key, Visitor visit) const {
    for (auto next = items_.upper_bound({database, key, UINT64_MAX}); next != items_.begin();) {
      const auto& [its_database, prefix, id] = (--next)->first;
      if (its_database != database) break;
      if (key.starts_with(prefix)) {
        if (!visit(*next->second)) return false;
        continue;
      }
      // Any longer prefix of the key sorts after this one, and so has been visited.
      key = key.substr(0, std::ranges::mismatch(key, prefix).in1 - key.begin());
      next = items_.upper_bound({database, key, UINT64_MAX});
    }
    return true;
  }
  template <typename Visitor>
  bool VisitDatabase(uint32_t database, Visitor visit) const {
    return std::all_of(items_.lower_bound({database, {}, 0}),
                       items_.lower_bound({database + 1, {}, 0}),
                       [&](const auto& entry) { return visit(*entry.second); });
  }
  template <typename Visitor>
  bool VisitAll(Visitor visit) const {
    return std::all_of(items_.begin(), items_.end(),
                       [&](const auto& entry) { return visit(*entry.second); });
  }

 private:
  using Key = std::tuple<uint32_t, std::string_view, uint64_t>;

  static Key KeyOf(const Item& item) { return {item.database(), item.prefix(), item.id()}; }

  absl::btree_map<Key, Item*> items_;
};

}  // namespace lapse
