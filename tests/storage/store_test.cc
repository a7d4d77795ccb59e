#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/random.h"
#include "storage/keyspace/lookahead.h"
#include "tests/support/keyspace.h"
#include "tests/support/test_store.h"

namespace lapse {
namespace {

std::string Key(uint64_t index) { return "key:" + std::to_string(index); }

class StoreTest : public testing::Test {
 protected:
  void PutRange(int first, int end, size_t value_bytes, int64_t deadline_ms = kNoDeadline) {
    const std::string value(value_bytes, 'v');
    for (int i = first; i < end; ++i) client_.Put(Key(i), value, deadline_ms);
    store_.TakeGroups();
  }

  TestStore store_{1, {.stripes = 2}};
  StoreClient client_{store_};
};

TEST_F(StoreTest, DatabasesAreApart) {
  for (const uint32_t database : {0, 7, 15}) {
    client_.Select(database);
    client_.Put("key", std::to_string(database));
  }
  client_.Select(7);
  client_.FlushDatabase();
  EXPECT_TRUE(
      SameKeyspace(ContentsOf(store_.store()), {{{0, "key"}, {"0"}}, {{15, "key"}, {"15"}}}));
}

TEST_F(StoreTest, ValueKeepsItsBytesAtEverySizeAsItGainsAndLosesADeadline) {
  std::string value;
  client_.Put("key", "");
  for (size_t size = 0; size < 8'300; ++size) {
    value += static_cast<char>(size);
    client_.Patch("key", size, value.substr(size));
    client_.SetDeadline("key", size % 3 == 0 ? kNoDeadline : INT64_MAX);
    ASSERT_EQ(client_.Get("key"), value) << size;
  }
}

TEST_F(StoreTest, ItemOutlastsTheGrowthOfItsTable) {
  client_.Put("first", "old");
  {
    Transaction transaction(client_.accessor(), kAllStripes);
    Item first = transaction.Find(0, "first", Lookup::kWrite);
    for (int i = 0; i < 10'000; ++i) {
      const std::string key = Key(i);
      Item item = transaction.Find(0, key, Lookup::kWrite);
      transaction.PutString(item, "value", kNoDeadline);
    }
    EXPECT_EQ(first.string(), "old");
    transaction.PutString(first, std::string(100, 'n'), kNoDeadline);
  }
  EXPECT_EQ(client_.Get("first"), std::string(100, 'n'));
  EXPECT_EQ(client_.KeyCount(), 10'001);
  EXPECT_THAT(store_.TakeGroups(), testing::ElementsAre(testing::_, testing::SizeIs(10'001)));
}

TEST_F(StoreTest, ChangeThatDoesNotFitTheDataIsRefused) {
  for (const Change& change : {Change{.effect = Effect::kPatch, .key = "missing", .value = "x"},
                               Change{.effect = Effect::kDeadline, .key = "missing"},
                               Change{.effect = Effect::kDelete, .key = "missing"},
                               Change{.effect = Effect::kPut, .database = 16, .key = "key"},
                               Change{.effect = Effect::kFlushDatabase, .database = 16}}) {
    EXPECT_FALSE(store_.Replay({{KeptChange(change)}}));
  }
  EXPECT_EQ(store_->Stats().total.keys, 0);
}

TEST_F(StoreTest, ScanReturnsEachLastingKeyOnceWhileTheTableGrowsAndShrinks) {
  constexpr int kLasting = 1'000;
  constexpr int kMost = 20'000;
  PutRange(0, kLasting, 8);
  std::map<std::string, int> times;
  uint64_t cursor = 0;
  int page = 0;
  do {
    for (const std::string& key : client_.Scan(cursor, 100)) ++times[key];
    ASSERT_LT(cursor, uint64_t{1} << 53) << "a double could not hold the cursor";
    if (++page % 8 == 2) PutRange(kLasting, kMost, 8);
    for (int i = kLasting; page % 8 == 6 && i < kMost; ++i) client_.Erase(Key(i));
  } while (cursor != 0);
  EXPECT_GT(page, 14);
  for (int i = 0; i < kLasting; ++i) ASSERT_EQ(times[Key(i)], 1) << Key(i);
}

TEST_F(StoreTest, ScanFromAnyCursorEnds) {
  PutRange(0, 500, 8);
  for (uint64_t cursor : {uint64_t{1}, ScanCursor::kMax, ScanCursor::kMax + 1, UINT64_MAX}) {
    for (int page = 0; page < 5'000 && cursor != 0; ++page) client_.Scan(cursor, 1);
    EXPECT_EQ(cursor, 0);
  }
}

TEST_F(StoreTest, RandomKeyReachesEveryKeyThatIsLeftOfMany) {
  EXPECT_EQ(client_.RandomKey(), std::nullopt);
  PutRange(0, 10'000, 8);
  for (int i = 20; i < 10'000; ++i) client_.Erase(Key(i));
  std::set<std::string> drawn;
  for (int i = 0; i < 1'000; ++i) drawn.insert(client_.RandomKey().value());
  EXPECT_EQ(drawn.size(), 20);
}

TEST_F(StoreTest, KeysThatArriveInHashOrderTakeAboutAsMuchMemoryAndAreAllFound) {
  constexpr int kKeys = 50'000;
  PutRange(0, kKeys, 8);
  const size_t source_bytes = store_->used_bytes();
  std::vector<std::string> keys;
  uint64_t cursor = 0;
  do {
    std::ranges::copy(client_.Scan(cursor, 1'000), std::back_inserter(keys));
  } while (cursor != 0);
  ASSERT_EQ(keys.size(), kKeys);

  client_.Select(1);
  const std::string value(8, 'v');
  constexpr int kFirstFew = 100;
  for (int i = 0; i < kFirstFew; ++i) client_.Put(keys[i], value);
  EXPECT_LT(store_->used_bytes() - source_bytes, 8'192) << "sized for keys that may never come";
  std::set<std::string> drawn;
  for (int i = 0; i < 5'000; ++i) drawn.insert(client_.RandomKey().value());
  EXPECT_EQ(drawn.size(), kFirstFew);

  for (int i = kFirstFew; i < kKeys; ++i) client_.Put(keys[i], value);
  EXPECT_LT(store_->used_bytes() - source_bytes, source_bytes + source_bytes / 8);
  for (const std::string& key : keys) ASSERT_EQ(client_.Get(key), value) << key;

  // The last that arrived lie in a segment with room for more.
  constexpr int kSome = 3'000;
  client_.Select(2);
  const size_t before_bytes = store_->used_bytes();
  for (int i = 0; i < kSome; ++i) client_.Put(keys[i], value);
  for (int i = 0; i < kSome - 1; ++i) client_.Erase(keys[i]);
  EXPECT_LT(store_->used_bytes() - before_bytes, 1'024);
}

TEST_F(StoreTest, MemoryFollowsTheDataWhenScatteredKeysAreDeletedOrExpire) {
  constexpr int kKeys = 40'000;
  PutRange(0, kKeys, 100, store_.now_ms() + 1);
  const size_t full_bytes = store_->used_bytes();
  const size_t full_page_bytes = store_->Stats().page_bytes;
  EXPECT_GT(full_bytes, kKeys * 100);

  for (int i = 0; i < kKeys; ++i) {
    if (i % 10 != 0) client_.Erase(Key(i));
  }
  EXPECT_LT(store_->used_bytes(), full_bytes / 7);
  EXPECT_LT(store_->Stats().page_bytes, full_page_bytes / 7);

  store_.clock().Advance(absl::Seconds(1));
  client_.Expire(ExpireMode::kExact);
  EXPECT_LT(store_->used_bytes(), 4'096);
  EXPECT_EQ(store_->Stats().page_bytes, 0);
}

TEST_F(StoreTest, ManySizesInManyDatabasesLeaveFewPagesPartFilled) {
  Random random(1);
  for (int i = 0; i < 40'000; ++i) {
    client_.Select(random.Below(16));
    client_.Put(Key(i), std::string(random.Below(uint64_t{16} << random.Below(8)), 'v'));
  }
  EXPECT_LT(store_->Stats().page_bytes, store_->used_bytes() / 2);
  for (uint32_t database = 0; database < 16; ++database) {
    client_.Select(database);
    for (int i = 0; i < 40'000; ++i) client_.Erase(Key(i));
  }
  EXPECT_EQ(store_->used_bytes(), 0);
}

TEST_F(StoreTest, PagesOfOneSizeAreGivenUpWhenValuesTakeAnother) {
  for (const size_t value_bytes : {400, 100, 900, 200}) {
    PutRange(0, 10'000, value_bytes);
    EXPECT_LT(store_->Stats().page_bytes, store_->used_bytes() * 11 / 10) << value_bytes;
  }
}

TEST_F(StoreTest, LargeValuesAndFlushedKeysAreLeftToTheReclaimer) {
  constexpr size_t kLargeBytes = size_t{4} << 20;
  PutRange(0, 1, kLargeBytes);
  EXPECT_GT(store_->used_bytes(), kLargeBytes);
  client_.Erase(Key(0));
  PutRange(0, 100, 10'000);
  client_.FlushDatabase();
  EXPECT_EQ(store_->used_bytes(), 0);
  EXPECT_EQ(store_->reclaimer().counts().pending_values, 101);
  EXPECT_GT(store_->reclaimer().counts().pending_bytes, kLargeBytes + 1'000'000);

  store_->reclaimer().Drain();
  EXPECT_EQ(store_->reclaimer().counts().pending_bytes, 0);
  EXPECT_EQ(store_->reclaimer().counts().freed_values, 101);
}

// Snapshots are ordered by it, so files that were written earlier depend on these numbers.
TEST_F(StoreTest, HashOfAKeyNeverChanges) {
  EXPECT_EQ(store_->hasher()("key"), 7591817094721648299U);
  EXPECT_EQ(store_->hasher()(std::string(1'000, 'k')), 9513493666067406352U);
  const uint64_t before = store_->hasher()("key");
  store_->Reset(2);
  EXPECT_NE(store_->hasher()("key"), before);
}

constexpr int kAccounts = 50;

// Moves one unit between two keys of database 1, which are likely to be in different stripes.
void Transfer(StoreClient& client, Random& random) {
  const std::array<std::string, 2> names{Key(random.Below(kAccounts)),
                                         Key(random.Below(kAccounts))};
  const std::array<std::string_view, 2> keys{names[0], names[1]};
  Transaction transaction(client.accessor(), KeyList{keys});
  for (const int side : {0, 1}) {
    Item item = transaction.Find(1, keys.at(side), Lookup::kWrite);
    const int balance = item ? std::stoi(item.string().Copy()) : 0;
    transaction.PutString(item, std::to_string(balance + 2 * side - 1), kNoDeadline);
  }
}

int SumOfBalances(StoreClient& client) {
  int sum = 0;
  Transaction transaction(client.accessor(), kAllStripes);
  for (int i = 0; i < kAccounts; ++i) {
    const std::string key = Key(i);
    const Item item = transaction.Find(1, key, Lookup::kRead);
    if (item) sum += std::stoi(item.string().Copy());
  }
  return sum;
}

void UseStoreAtRandom(TestStore& store, uint64_t seed) {
  StoreClient client(store, seed);
  Random random(seed);
  Lookahead lookahead(client.accessor().store());
  uint64_t cursor = 0;
  for (int step = 1; step <= 5'000; ++step) {
    const std::string key = Key(random.Below(3'000));
    lookahead.Clear();
    lookahead.Add(0, key);
    lookahead.LoadEntries();
    client.Put(key, std::string(random.Below(step % 50 == 0 ? 20'000 : 100), 'v'),
               store.now_ms() + static_cast<int64_t>(random.Below(100)));
    client.Patch(Key(random.Below(3'000)), random.Below(100), "patch");
    client.Erase(Key(random.Below(3'000)));
    Transfer(client, random);
    if (step % 50 != 0) continue;
    ASSERT_EQ(SumOfBalances(client), 0);
    ASSERT_LE(store->Stats().databases[1].keys, kAccounts);
    store.clock().Advance(absl::Milliseconds(1));
    client.Expire(seed % 2 == 0 ? ExpireMode::kExact : ExpireMode::kSampled);
    client.Scan(cursor, 50);
    if (step == 2'000) client.FlushDatabase();
  }
}

TEST(StoreThreadsTest, TransactionsAreAtomicAndReportedInTheOrderThatTheyTookEffect) {
  TestStore store;
  {
    const std::jthread reclaimer(
        [&](const std::stop_token& stop) { store->reclaimer().Run(stop); });
    std::array<std::jthread, 4> threads;
    for (size_t i = 0; i < threads.size(); ++i) {
      threads.at(i) = std::jthread([&store, i] { UseStoreAtRandom(store, i); });
    }
  }
  TestStore mirror;
  ASSERT_TRUE(mirror.Replay(store.TakeGroups()));
  EXPECT_TRUE(SameKeyspace(ContentsOf(mirror.store()), ContentsOf(store.store())));
}

TEST(LookaheadTest, KeyThatWasHashedBeforeAResetIsStillFound) {
  TestStore store;
  StoreClient client(store);
  for (int i = 0; i < 20; ++i) {
    const std::string key = Key(i);
    Lookahead lookahead(store.store());
    lookahead.Add(0, key);
    lookahead.Add(UINT32_MAX, key);
    store->Reset(100 + i);
    client.Put(key, "value");
    lookahead.LoadEntries();
    Transaction transaction(client.accessor(), lookahead.Take());
    EXPECT_EQ(transaction.Find(0, key, Lookup::kRead).string(), "value");
  }
}

TEST(StoreThreadsTest, ResetToAnotherSeedLeavesNoKeyUnderTheOldOne) {
  TestStore store;
  StoreClient client(store);
  {
    const std::jthread writer([&] {
      for (int i = 0; i < 20'000; ++i) client.Put(Key(i % 100), "value");
    });
    for (uint64_t seed = 2; seed < 500; ++seed) {
      store->Reset(seed);
      std::this_thread::yield();
    }
  }
  for (int i = 0; i < 100; ++i) client.Put(Key(i), "value");
  EXPECT_EQ(client.KeyCount(), 100);
}

}  // namespace
}  // namespace lapse
