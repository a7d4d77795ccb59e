// Collections against the standard containers, as they grow large and shrink. The seed replays a
// failure.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "storage/values/collection.h"
#include "tests/support/keyspace.h"
#include "tests/support/test_store.h"

namespace lapse {
namespace {

using enum ValueType;
using Strings = std::vector<std::string>;

std::string Packed(const Strings& items) {
  std::string packed;
  for (const std::string& item : items) PackItem(packed, item);
  return packed;
}

std::string ScoreBytes(double score) { return {reinterpret_cast<const char*>(&score), 8}; }

class CollectionModelTest : public testing::TestWithParam<uint64_t> {
 protected:
  // The sizes that the collection is steered through. A tree of 6,000 has three levels.
  static constexpr std::array<size_t, 7> kGoals{200, 10, 6'000, 100, 1'000, 1, 300};

  void SetUp() override {
    client_.Put("key", "");
    client_.Erase("key");
    empty_bytes_ = store_->used_bytes();
  }

  void TearDown() override {
    for (const Kept& kept : kept_) kept.Check();
    TestStore copy(GetParam() + 100);
    ASSERT_TRUE(copy.Replay(store_.TakeGroups()));
    EXPECT_TRUE(SameKeyspace(ContentsOf(copy.store()), ContentsOf(store_.store())));
    client_.Erase("key");
    EXPECT_EQ(store_->used_bytes(), empty_bytes_);
  }

  // An earlier version, which shares parts with the key's value and must stay as it was.
  struct Kept {
    ObjectRef object;
    ValueType type = kString;
    std::string contents;

    std::string Read() const {
      std::string packed = static_cast<const Collection&>(*object).PackAll();
      if (type != kSortedSet) return packed;
      const MemberView view({.object = object.get(), .type = type});
      for (const Member& member : view.Range(0, view.size())) PackMember(packed, type, member);
      return packed;
    }
    void Check() const { EXPECT_TRUE(!object || Read() == contents); }
  };

  void Keep(const Item& item) {
    Kept& kept = kept_[random_.Below(kept_.size())];
    kept.Check();
    kept = {};
    if (OneIn(2)) return;
    kept.object = ObjectRef::Share(item.object());
    kept.type = item.type();
    kept.contents = kept.Read();
  }

  bool OneIn(uint64_t times) { return random_.Below(times) == 0; }

  // Seldom, one that is too long for a block or an entry.
  std::string Word(uint64_t kinds) {
    const uint64_t number = random_.Below(kinds);
    return std::to_string(number) + std::string(number % 199 == 40 ? 9'000 : number % 7, '.');
  }

  // Runs `step` until the collection has passed each goal, and `compare` now and then.
  void Steer(absl::FunctionRef<size_t(Transaction&, Item&, bool grow)> step,
             absl::FunctionRef<void(const Item&)> compare) {
    std::set<bool> forms;
    size_t size = 0;
    for (const size_t goal : kGoals) {
      const bool rising = size < goal;
      for (bool reached = false; !reached && !HasFailure();) {
        client_.With("key", [&](Transaction& transaction, Item& item) {
          if (item.boxed() && random_.Below(size / 100 + 10) < 3) Keep(item);
          size = step(transaction, item, OneIn(4) != rising);
          reached = rising ? size >= goal : size <= goal;
          EXPECT_EQ(static_cast<bool>(item), size > 0);
          EXPECT_TRUE(item.boxed() || size <= kMaxPackedMembers);
          EXPECT_EQ(store_->used_bytes() >> 40, 0) << "the account has gone below zero";
          if (item) forms.insert(item.boxed());
          if (reached || random_.Below(size) < 100) compare(item);
        });
      }
    }
    EXPECT_EQ(forms.size(), 2);
  }

  size_t ChangeMembers(Transaction& transaction, Item& item, ValueType type, bool grow) {
    const size_t count = 1 + random_.Below(members_.size() / 20 + 4);
    const size_t before = members_.size();
    Strings items;
    for (size_t i = 0; i < count; ++i) {
      std::string name = Word(20'000);
      const auto near = members_.lower_bound(name);
      if (near != members_.end() && OneIn(4) == grow) name = near->first;
      items.push_back(name);
      if (!grow) {
        members_.erase(name);
      } else if (type == kSet) {
        members_[name] = "";
      } else {
        const double score = static_cast<double>(random_.Below(500)) / 4 - 50;
        items.push_back(members_[name] = type == kHash ? Word(1'000) : ScoreBytes(score));
      }
    }
    EXPECT_EQ(grow ? before + transaction.AddMembers(item, type, Packed(items))
                   : before - transaction.RemoveMembers(item, Packed(items)),
              members_.size());
    return members_.size();
  }

  void CompareMembers(const MemberView& view) {
    std::map<std::string, std::string> found;
    for (const Member& member : view.All()) {
      ASSERT_TRUE(found.emplace(member.name, member.value).second);
      ASSERT_EQ(view.Find(member.name).value_or(Member{"", "missing"}).value, member.value);
    }
    ASSERT_TRUE(found == members_);
    EXPECT_EQ(view.size(), members_.size());
    EXPECT_FALSE(view.Find("absent").has_value());

    const size_t wanted = random_.Below(size_t{2} << random_.Below(13));
    const std::vector<Member> sample = view.Sample(wanted, random_);
    EXPECT_EQ(sample.size(), std::min(wanted, members_.size()));
    for (const Member& member : sample) ASSERT_EQ(found.erase(std::string(member.name)), 1);
  }

  void CompareRanks(const MemberView& view) {
    std::vector<std::pair<double, std::string_view>> ranked;
    ranked.reserve(members_.size());
    for (const auto& [name, value] : members_) {
      ranked.emplace_back(Member{name, value}.score(), name);
    }
    std::ranges::sort(ranked);
    size_t rank = random_.Below(ranked.size());
    for (const Member& member : view.Range(rank, ranked.size() - rank)) {
      ASSERT_EQ(std::pair(member.score(), member.name), ranked[rank]);
      const auto is_before = [&](double score, std::string_view name) {
        return RanksBefore(score, name, member);
      };
      ASSERT_EQ(view.CountWhile(is_before), rank++);
    }
    EXPECT_EQ(rank, ranked.size());
  }

  void RunMembers(ValueType type) {
    Steer([&](Transaction& transaction, Item& item,
              bool grow) { return ChangeMembers(transaction, item, type, grow); },
          [&](const Item& item) {
            CompareMembers(item.members());
            if (type == kSortedSet) CompareRanks(item.members());
          });
  }

  size_t ChangeList(Transaction& transaction, Item& item, bool grow) {
    const size_t size = list_.size();
    const size_t most = 1 + random_.Below(OneIn(10) ? size / 10 + 4 : 4);
    size_t index = random_.Below(size + 1);
    if (OneIn(2)) index = OneIn(2) ? 0 : size - (grow ? 0 : std::min(most, size));
    if (!grow && index < size && OneIn(3)) {
      const std::string unwanted = list_[random_.Below(size)];
      size_t met = 0;
      const auto goes = [&](const std::string& other) { return other == unwanted && met++ < most; };
      list_.erase(std::remove_if(list_.begin() + index, list_.end(), goes), list_.end());
      EXPECT_EQ(transaction.RemoveEqual(item, index, most, unwanted), size - list_.size());
      return list_.size();
    }
    const size_t removed = std::min(grow ? random_.Below(2) : most, size - index);
    Strings added(grow ? most : 0);
    for (std::string& word : added) word = Word(200);
    transaction.Splice(item, index, removed, Packed(added));
    const auto place = list_.erase(list_.begin() + index, list_.begin() + index + removed);
    list_.insert(place, added.begin(), added.end());
    return list_.size();
  }

  void CompareList(const ListView& view) {
    ASSERT_EQ(view.size(), list_.size());
    const size_t first = random_.Below(list_.size());
    const size_t count = random_.Below(list_.size() - first + 1);
    EXPECT_TRUE(
        std::ranges::equal(view.Range(first, count), std::span(list_).subspan(first, count)));
    const bool from_back = OneIn(2);
    size_t steps = 0;
    view.Walk(from_back, [&](size_t index, std::string_view item) {
      if (index != (from_back ? list_.size() - 1 - steps : steps) || item != list_[index]) {
        return false;
      }
      ++steps;
      return true;
    });
    EXPECT_EQ(steps, list_.size());
  }

  Random random_{GetParam()};
  TestStore store_{GetParam()};
  StoreClient client_{store_};
  size_t empty_bytes_ = 0;
  std::map<std::string, std::string> members_;
  Strings list_;
  std::array<Kept, 2> kept_;
};

TEST_P(CollectionModelTest, HashAgreesWithAMap) { RunMembers(kHash); }

TEST_P(CollectionModelTest, SetAgreesWithAMap) { RunMembers(kSet); }

TEST_P(CollectionModelTest, SortedSetAgreesWithASortedMap) { RunMembers(kSortedSet); }

TEST_P(CollectionModelTest, ListAgreesWithAVector) {
  Steer([&](Transaction& transaction, Item& item,
            bool grow) { return ChangeList(transaction, item, grow); },
        [&](const Item& item) { CompareList(item.list()); });
}

INSTANTIATE_TEST_SUITE_P(Seeds, CollectionModelTest, testing::Range<uint64_t>(1, 4));

// Members `first` to `end` - 1, in rising order of score.
std::string Numbered(ValueType type, size_t first, size_t end) {
  std::string packed;
  for (size_t number = first; number < end; ++number) {
    PackMember(packed, type, {std::to_string(number), ScoreBytes(static_cast<double>(number))});
  }
  return packed;
}

class CollectionTest : public testing::Test {
 protected:
  void Add(ValueType type, size_t first, size_t end) {
    client_.With("key", [&](Transaction& transaction, Item& item) {
      const std::string members = Numbered(type, first, end);
      if (type == kList) return transaction.Splice(item, item.list().size(), 0, members);
      transaction.AddMembers(item, type, members);
    });
  }

  void Remove(size_t first, size_t end) {
    client_.With("key", [&](Transaction& transaction, Item& item) {
      if (item.type() == kList) return transaction.Splice(item, first, end - first, "");
      transaction.RemoveMembers(item, Numbered(kSet, first, end));
    });
  }

  size_t Bytes() {
    size_t bytes = 0;
    client_.With("key", [&](Transaction&, Item& item) { bytes = item.memory_bytes(); });
    return bytes;
  }

  TestStore store_;
  StoreClient client_{store_};
};

TEST_F(CollectionTest, ScanReturnsEachLastingMemberOnceWhileTheTableGrowsAndShrinks) {
  constexpr size_t kLasting = 1'000;
  Add(kSet, 0, kLasting);
  std::vector<int> times_seen(kLasting);
  uint64_t cursor = 0;
  int pages = 0;
  do {
    client_.With("key", [&](Transaction&, Item& item) {
      cursor = item.members().Scan(cursor, 150, [&](const Member& member) {
        const size_t number = std::stoul(std::string(member.name));
        if (number < kLasting) ++times_seen[number];
      });
    });
    ++pages % 2 == 1 ? Add(kSet, kLasting, 10'000) : Remove(kLasting, 10'000);
  } while (cursor != 0);
  EXPECT_GT(pages, 4);
  EXPECT_THAT(times_seen, testing::Each(1));
}

TEST_F(CollectionTest, MemoryFollowsTheMembersDownToThePackedForm) {
  for (const ValueType type : {kHash, kSet, kList, kSortedSet}) {
    SCOPED_TRACE(TypeName(type));
    Add(type, 0, 10);
    const size_t packed_bytes = Bytes();
    Add(type, 10, 500);
    const size_t middle_bytes = Bytes();
    Add(type, 500, 30'000);
    EXPECT_GT(Bytes(), 30 * middle_bytes);
    Remove(500, 30'000);
    EXPECT_LT(Bytes(), 2 * middle_bytes);
    Remove(10, 500);
    EXPECT_EQ(Bytes(), packed_bytes);
    client_.Erase("key");
  }
}

// The estimate decides whether a value is refused as larger than maxmemory.
TEST_F(CollectionTest, EstimateOfGrowthIsNearTheTruth) {
  for (const ValueType type : {kHash, kSet, kList, kSortedSet}) {
    for (const size_t count : {2'000, 5'000, 20'000}) {
      Add(type, 0, count);
      const size_t estimate = EstimateGrowth(type, count, Numbered(type, 0, count).size());
      EXPECT_LT(Bytes(), estimate * 5 / 4) << count << " in a " << TypeName(type);
      // AddressSanitizer's allocator rounds nothing up, and so comes out lowest.
      EXPECT_GT(Bytes(), estimate * 2 / 5) << count << " in a " << TypeName(type);
      client_.Erase("key");
    }
  }
}

TEST_F(CollectionTest, MalformedOrUnfitRecordIsRefusedAndChangesNothing) {
  using enum Effect;
  const auto apply = [&](const Change& change) { return store_.Replay({{KeptChange(change)}}); };
  const auto record = [](Effect effect, const char* key, ValueType type, std::string_view value,
                         uint64_t offset = 0, uint64_t count = 0) {
    return KeptChange({.effect = effect,
                       .key = key,
                       .value = value,
                       .offset = offset,
                       .type = type,
                       .count = count});
  };
  const std::string one = Packed({"1"});
  for (const size_t size : {3, 300}) {
    for (const ValueType type : {kHash, kSet, kList, kSortedSet}) {
      ASSERT_TRUE(apply(record(kPut, TypeName(type), type, Numbered(type, 0, size)).get()));
    }
    client_.Put("string", "text");
    const Keyspace before = ContentsOf(store_.store());
    const std::vector<KeptChange> bad = {
        record(kPut, "set", kSet, ""),
        record(kPut, "set", kSet, "\x05ghi"),
        record(kPut, "list", kList, one + "\x80"),
        record(kPut, "list", kList, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
        record(kPut, "hash", kHash, one),
        record(kAdd, "hash", kHash, Packed({"a", "b", "c"})),
        record(kAdd, "zset", kSortedSet, Packed({"a", "short"})),
        record(kAdd, "zset", kSortedSet, Packed({"a", ScoreBytes(NAN)})),
        record(kAdd, "hash", kSet, one),
        record(kAdd, "string", kSet, one),
        record(kAdd, "string", kString, one),
        record(kAdd, "list", kList, one),
        record(kRemove, "missing", kSet, one),
        record(kRemove, "list", kList, one),
        record(kRemove, "set", kSet, "\x7f"),
        record(kSplice, "set", kSet, one),
        record(kSplice, "set", kList, one),
        record(kSplice, "missing", kList, one, 1),
        record(kSplice, "list", kList, one, size + 1),
        record(kSplice, "list", kList, one, 1, size),
        record(kSplice, "list", kList, one, 1, UINT64_MAX),
        record(kRemoveEqual, "list", kList, "", 0, 1),
        record(kRemoveEqual, "list", kList, one, size, 1),
        record(kRemoveEqual, "missing", kList, one, 0, 1),
        record(kRemoveEqual, "set", kSet, one, 0, 1),
        record(kPatch, "list", kString, "text"),
    };
    for (size_t i = 0; i < bad.size(); ++i) EXPECT_FALSE(apply(bad[i].get())) << "record " << i;
    EXPECT_TRUE(SameKeyspace(ContentsOf(store_.store()), before));
  }
}

}  // namespace
}  // namespace lapse
