#include "storage/values/ordered_table.h"

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/random.h"

namespace lapse {
namespace {

using OrderedModel = std::map<std::string, std::string>;
using OrderedPairs = std::vector<std::pair<std::string, std::string>>;

OrderedPairs WalkOf(const OrderedTable& table, const std::string& from, bool back, size_t most) {
  OrderedPairs pairs;
  const auto visit = [&](const Member& member) {
    pairs.emplace_back(member.name, member.value);
    return pairs.size() < most;
  };
  back ? table.WalkBack(from, visit) : table.Walk(from, visit);
  return pairs;
}

template <typename Iterator>
OrderedPairs FirstOf(Iterator begin, const Iterator& end, size_t most) {
  OrderedPairs pairs;
  for (; begin != end && pairs.size() < most; ++begin) pairs.emplace_back(*begin);
  return pairs;
}

TEST(OrderedTableTest, AgreesWithAMapAndLeavesItsClonesAlone) {
  Random random(1);
  const auto draw_name = [&] {
    const std::string start(random.Below(4) == 0 ? 300 : 1,
                            static_cast<char>('a' + random.Below(3)));
    return start + std::to_string(random.Below(1'500));
  };
  OrderedTable table;
  OrderedModel model;
  std::vector<std::pair<ObjectRef, OrderedModel>> clones;
  for (int step = 0; step < 20'000; ++step) {
    const std::string name = draw_name();
    std::string packed;
    PackItem(packed, name);
    // It grows and shrinks in turn.
    if (random.Below(10) < (step / 5'000 % 2 == 0 ? 8U : 1U)) {
      const std::string value(random.Below(50) == 0 ? 9'000 : random.Below(30), 'v');
      PackItem(packed, value);
      const Edited edited =
          table.Edit({.effect = Effect::kAdd, .value = packed, .type = ValueType::kStream});
      ASSERT_EQ(edited.members, model.insert_or_assign(name, value).second ? 1 : 0);
    } else {
      ASSERT_EQ(table.Edit({.effect = Effect::kRemove, .value = packed}).members,
                model.erase(name));
    }
    const std::string from = draw_name();
    ASSERT_EQ(table.size(), model.size());
    ASSERT_EQ(table.Find(from).value_or("none"), model.contains(from) ? model[from] : "none");
    ASSERT_EQ(WalkOf(table, from, false, 3), FirstOf(model.lower_bound(from), model.end(), 3));
    ASSERT_EQ(WalkOf(table, from, true, 3),
              FirstOf(std::make_reverse_iterator(model.upper_bound(from)), model.rend(), 3));
    if (step % 2'000 == 0) clones.emplace_back(table.Clone(), model);
  }
  for (const auto& [clone, its_model] : clones) {
    EXPECT_EQ(WalkOf(static_cast<const OrderedTable&>(*clone), "", false, SIZE_MAX),
              OrderedPairs(its_model.begin(), its_model.end()));
  }
  for (const auto& [name, value] : model) {
    std::string packed;
    PackItem(packed, name);
    table.Edit({.effect = Effect::kRemove, .value = packed});
  }
  EXPECT_EQ(table.memory_bytes(), OrderedTable().memory_bytes());
}

}  // namespace
}  // namespace lapse
