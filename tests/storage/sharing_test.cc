// What a change copies. Bytes that lie at the same address afterwards have not been copied.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "storage/table/large_string.h"
#include "storage/table/pins.h"
#include "storage/values/collection.h"
#include "storage/values/views.h"
#include "tests/support/test_store.h"

namespace lapse {
namespace {

using enum ValueType;
using Pieces = std::vector<std::string_view>;

constexpr size_t kMembers = 60'000;

std::string Packed(ValueType type, std::string_view name, double score = 0) {
  std::string packed;
  HasPairs(type) ? PackScored(packed, name, score) : PackItem(packed, name);
  return packed;
}

Pieces PiecesOf(const Item& item) {
  if (item.type() == kString) return item.string().Pieces();
  if (item.type() == kList) return item.list().Range(0, item.list().size());
  Pieces names;
  for (const Member& member : item.members().All()) names.push_back(member.name);
  return names;
}

class SharingTest : public testing::Test {
 protected:
  void With(absl::FunctionRef<void(Transaction&, Item&)> change) { client_.With("key", change); }

  void Fill(ValueType type, size_t count = kMembers) {
    count_ = count;
    if (type == kString) return client_.Put("key", std::string(count * 140, 'v'));
    std::string members;
    for (size_t i = 0; i < count; ++i) {
      members += Packed(type, "member-" + std::to_string(i), static_cast<double>(i));
    }
    With([&](Transaction& transaction, Item& item) {
      transaction.PutCollection(item, type, members, kNoDeadline);
    });
  }

  // The `number`th of many small changes, each at another place.
  void Touch(Transaction& transaction, Item& item, size_t number) const {
    const size_t place = number * 7'919 % count_;
    if (item.type() == kString) return transaction.Patch(item, place * 100, "x");
    if (item.type() == kList) return transaction.Splice(item, place, 1, Packed(kList, "x"));
    const std::string name = "member-" + std::to_string(place);
    transaction.RemoveMembers(item, Packed(kSet, name));
    transaction.AddMembers(item, item.type(), Packed(item.type(), name, -1));
  }

  // Of the key's bytes after `change`, those that do not lie where some did before.
  size_t BytesCopiedBy(absl::FunctionRef<void(Transaction&, Item&)> change) {
    size_t bytes = 0;
    With([&](Transaction& transaction, Item& item) {
      std::set<const char*> before;
      for (const std::string_view piece : PiecesOf(item)) before.insert(piece.data());
      change(transaction, item);
      for (const std::string_view piece : PiecesOf(item)) {
        if (!before.contains(piece.data())) bytes += piece.size();
      }
    });
    return bytes;
  }

  Pin PinKey() {
    Accessor accessor = Accessor::ForReplay(store_.store());
    Transaction transaction(accessor, kAllStripes);
    return Pin(store_->pins(), transaction.Find(0, "key", Lookup::kPeek).object());
  }

  bool Pinned() {
    bool pinned = false;
    With([&](Transaction&, Item& item) { pinned = item.pinned(); });
    return pinned;
  }

  TestStore store_;
  StoreClient client_{store_};
  size_t count_ = 0;
};

TEST_F(SharingTest, ChangeOfAValueThatIsBeingReadCopiesOnlyItsSurroundings) {
  for (const ValueType type : {kString, kHash, kSet, kList, kSortedSet}) {
    SCOPED_TRACE(TypeName(type));
    Fill(type);
    const Pin pin = PinKey();
    const auto touch = [&](Transaction& transaction, Item& item) { Touch(transaction, item, 1); };
    EXPECT_LE(BytesCopiedBy(touch), type == kString ? 64 << 10 : 4 << 10);
    EXPECT_FALSE(Pinned());
  }
}

TEST_F(SharingTest, ChangesAreToWaitOnceAReaderAloneKeepsMuchOfTheValue) {
  for (const ValueType type : {kString, kHash, kSet, kList, kSortedSet}) {
    SCOPED_TRACE(TypeName(type));
    Fill(type);
    {
      const Pin pin = PinKey();
      size_t changes = 0;
      for (; !Pinned(); ++changes) {
        ASSERT_LT(changes, 200);
        With([&](Transaction& transaction, Item& item) { Touch(transaction, item, changes); });
      }
      EXPECT_GT(changes, 10);
    }
    EXPECT_FALSE(Pinned());
    const Pin next = PinKey();
    EXPECT_FALSE(Pinned());
  }
}

TEST_F(SharingTest, PinsCountWhatNoKeyCounts) {
  for (const ValueType type : {kString, kHash, kList, kSortedSet}) {
    SCOPED_TRACE(TypeName(type));
    Fill(type, 20'000);
    {
      const Pin pin = PinKey();
      const Pin of_another_snapshot = PinKey();
      const size_t bytes = pin.get()->memory_bytes();
      EXPECT_EQ(store_->pins().KeptBytes(), 0);
      With([&](Transaction& transaction, Item& item) { Touch(transaction, item, 1); });
      EXPECT_GT(store_->pins().KeptBytes(), 0);
      EXPECT_LT(store_->pins().KeptBytes(), bytes / 10);
      client_.Erase("key");
      store_->reclaimer().Drain();
      EXPECT_EQ(store_->pins().KeptBytes(), bytes);
    }
    EXPECT_EQ(store_->pins().KeptBytes(), 0);
    EXPECT_EQ(store_->pins().bytes(), 0);
  }
}

// Under ThreadSanitizer it also shows that no version writes to what another reads.
TEST_F(SharingTest, ReaderSeesOneVersionWhileOtherThreadsChangeCopyAndFreeTheValue) {
  const std::jthread reclaimer([&](const std::stop_token& stop) { store_->reclaimer().Run(stop); });
  const auto read = [](const Pin& pin, ValueType type) {
    if (type == kString) return static_cast<const LargeString*>(pin.get())->value().Copy();
    return static_cast<const Collection*>(pin.get())->PackAll();
  };
  for (const ValueType type : {kString, kHash, kList, kSortedSet}) {
    SCOPED_TRACE(TypeName(type));
    Fill(type, 8'000);
    const std::string first = read(PinKey(), type);
    std::atomic<size_t> changes = 0;
    const std::jthread writer([&](const std::stop_token& stop) {
      StoreClient client(store_);
      for (size_t i = 0; !stop.stop_requested(); changes = ++i) {
        Transaction transaction(client.accessor(), kAllStripes);
        Item item = transaction.Find(0, "key", Lookup::kWrite);
        Touch(transaction, item, i);
        Item copy = transaction.Find(0, "copy", Lookup::kWrite);
        i % 5 == 0 ? transaction.PutCopy(copy, item) : Touch(transaction, copy, i + 1);
        store_.TakeGroups();
      }
    });
    for (int round = 0; round < 4; ++round) {
      const Pin pin = PinKey();
      const size_t enough = changes + 20;
      const std::string seen = read(pin, type);
      do {
        ASSERT_TRUE(read(pin, type) == seen);
        ASSERT_LE(store_->pins().KeptBytes(), store_->pins().bytes());
      } while (changes < enough);
    }
    EXPECT_TRUE(read(PinKey(), type) != first);
  }
}

TEST_F(SharingTest, LargeItemStaysWhereItIsWhateverHappensBesideIt) {
  const std::string small = Packed(kList, "small");
  const std::string large = Packed(kList, std::string(1 << 20, 'L'));
  for (const bool shared : {false, true}) {
    // How many small items come before it, and after it.
    for (const size_t around : {0, 1, 3, 128, 200}) {
      SCOPED_TRACE(around);
      std::string side;
      for (size_t i = 0; i < around; ++i) side += small;
      const auto check = [&](absl::FunctionRef<void(Transaction&, Item&)> change) {
        client_.Erase("key");
        for (const std::string& items : {side, large, side}) {
          With([&](Transaction& transaction, Item& item) {
            transaction.Splice(item, item.list().size(), 0, items);
          });
        }
        std::vector<Pin> pins;
        if (shared) pins.push_back(PinKey());
        EXPECT_LT(BytesCopiedBy(change), 4 << 10);
      };
      for (const size_t index : {around, around + 1}) {
        check([&](Transaction& transaction, Item& item) {
          transaction.Splice(item, index, 0, small);
        });
      }
      check([](Transaction& transaction, Item& item) {
        transaction.RemoveEqual(item, 0, 999, "small");
      });
      if (around == 0) continue;
      for (const size_t index : {around - 1, around + 1}) {
        check([&](Transaction& transaction, Item& item) {
          transaction.Splice(item, index, 1, small);
        });
        check(
            [&](Transaction& transaction, Item& item) { transaction.Splice(item, index, 1, ""); });
      }
    }
  }
}

TEST_F(SharingTest, LongStringGrowsWithoutMoving) {
  Fill(kString);
  const std::string more(5 << 20, 'm');
  EXPECT_LE(BytesCopiedBy([&](Transaction& transaction, Item& item) {
              transaction.Patch(item, item.string().size(), more);
            }),
            more.size());
  With([](Transaction& transaction, Item& item) {
    transaction.Patch(item, 500 << 20, "far");
    std::set<const char*> pages;
    for (const std::string_view piece : item.string().Pieces(14 << 20)) pages.insert(piece.data());
    EXPECT_LE(pages.size(), 3) << "the padding is one page";
    EXPECT_GT(item.memory_bytes(), 500 << 20) << "which counts for all that it may become";
  });
}

TEST(LargeStringTest, VersionsAgreeWithPlainStrings) {
  Random random(1);
  const KeyHasher hasher(1);
  const std::string first(LargeString::kMaxFlatBytes + 1, 'f');
  std::vector<std::pair<ObjectRef, std::string>> versions(4, {LargeString::Make(first), first});
  for (int step = 0; step < 600; ++step) {
    auto& [object, text] = versions[random.Below(versions.size())];
    if (random.Below(8) == 0) {
      const auto& other = versions[random.Below(versions.size())];
      std::tie(object, text) = other;
    }
    if (object->shared()) object = object->Clone();
    const size_t near_end = text.size() - 10 + random.Below(size_t{2} << random.Below(18));
    const size_t offset = random.Below(3) == 0 ? near_end : random.Below(text.size());
    const std::string bytes(1 + random.Below(size_t{2} << random.Below(18)),
                            static_cast<char>(step));
    auto& string = static_cast<LargeString&>(*object);
    string.Patch(offset, bytes);
    text.resize(std::max(text.size(), offset + bytes.size()));
    text.replace(offset, bytes.size(), bytes);
    ASSERT_TRUE(string.value() == text);
    const size_t from = random.Below(text.size());
    ASSERT_TRUE(string.value().Copy(from, 100'000) == text.substr(from, 100'000));
    if (step % 100 > 0) continue;
    ASSERT_EQ(hasher.OfPieces(string.value().Pieces()), hasher(text));
  }
}

Change Adding(ValueType type, std::string_view members) { return Extension(type, 0, members); }
Collection& CollectionOf(const ObjectRef& object) { return static_cast<Collection&>(*object); }

TEST(VersionsTest, MoreOfThemThanAnEntryCanCountKeepTheirMembers) {
  const KeyHasher hasher(1);
  const ObjectRef first = Collection::Make(kHash, hasher);
  CollectionOf(first).Edit(Adding(kHash, Packed(kHash, "common", 1)));
  std::vector<ObjectRef> versions(Entry::kMaxHolders + 1);
  for (ObjectRef& version : versions) {
    version = first->Clone();
    CollectionOf(version).Edit(Adding(kHash, Packed(kHash, "own")));
  }
  CollectionOf(first).Edit(Adding(kHash, Packed(kHash, "common", 2)));
  for (const ObjectRef& version : {versions.front(), versions.back()}) {
    EXPECT_EQ(MemberView({.object = version.get(), .type = kHash}).Find("common")->score(), 1);
  }
}

// The sanitizers are its main check.
TEST(VersionsTest, ThreadsMakeChangeAndFreeThemAtOnce) {
  const KeyHasher hasher(1);
  for (const ValueType type : {kHash, kList, kSortedSet}) {
    std::string members;
    for (int i = 0; i < 3'000; ++i) members += Packed(type, std::to_string(i), i);
    ObjectRef first = Collection::Make(type, hasher);
    CollectionOf(first).Edit(Adding(type, members));
    const auto work = [type](ObjectRef version) {
      for (int i = 0; i < 300; ++i) {
        if (i % 10 == 0) version = version->Clone();
        const std::string member = Packed(type, std::to_string(i * 10), -1);
        Change change = Adding(type, member);
        if (type == kList) {
          change = {.effect = Effect::kSplice,
                    .value = member,
                    .offset = 10 * static_cast<uint64_t>(i),
                    .count = 1};
        }
        CollectionOf(version).Edit(change);
      }
      EXPECT_EQ(CountMembers(type, CollectionOf(version).PackAll()), 3'000);
    };
    const std::jthread one(work, first);
    const std::jthread other(work, std::move(first));
  }
}

}  // namespace
}  // namespace lapse
