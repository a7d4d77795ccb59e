// Renames and copies, which are logged by name, and the snapshots that they race with.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/snapshot/replayer.h"
#include "replication/snapshot/snapshot_writer.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::HasSubstr;

// A snapshot of a node, written a frame at a time.
class Snapshot {
 public:
  explicit Snapshot(MemoryNode& node) : node_(node), writer_(node->applier()) {}

  const SnapshotWriter& writer() const { return writer_; }
  size_t bytes() const { return frames_.size(); }

  void Step() {
    if (!writer_.done()) writer_.WriteFrame(frames_);
  }
  void Finish() {
    while (!writer_.done()) Step();
  }

  bool has_late_keys() { return HasLateKeys(node_->store()); }

  // Loads it with the node's whole log, into a store with other stripes.
  void ExpectToLoadAsTheNodeIs() {
    Store store({.stripes = 2}, node_->store().hasher().seed());
    ASSERT_OK(Load(store));
    EXPECT_TRUE(SameKeyspace(ContentsOf(store), node_.Contents()));
  }

 private:
  absl::Status Load(Store& store) {
    const LogFiles& files = node_->log().files();
    Replayer replayer(store, files);
    replayer.StartLoadingAt(files.start());
    while (replayer.loading()) {
      LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeFrame(frames_));
      if (!frame) return absl::DataLossError("the snapshot ends early");
      LAPSE_RETURN_IF_ERROR(replayer.ApplyChunk(*frame));
    }
    return replayer.ApplyLog(node_->applied_sequence(), SIZE_MAX).status();
  }

  MemoryNode& node_;
  SnapshotWriter writer_;
  ByteBuffer frames_;
};

// Few keys, so that renames form chains and cycles. A key's letter is its type.
Words AnyWrite(Random& random) {
  const auto below = [&](uint64_t bound) { return std::to_string(random.Below(bound)); };
  const char type = "kkls"[random.Below(4)];
  const std::string key = type + below(6);
  const std::string other = type + below(6);
  const std::string value =
      below(1'000) + std::string(std::array{0, 200, 9'000}.at(random.Below(3)), '.');
  if (random.Below(150) == 0) return {random.Below(4) == 0 ? "FLUSHALL" : "FLUSHDB"};
  if (random.Below(3) == 0 && type == 's') {
    // What is left of a large set stays boxed, while a node that loads it packs it.
    if (random.Below(2) == 0) return {"SPOP", key, "100"};
    Words add{"SADD", key};
    for (int member = 0; member < 135; ++member) add.push_back(std::to_string(member));
    return add;
  }
  const Words put{type == 'k' ? "SET" : type == 'l' ? "RPUSH" : "SADD", key, value};
  const Words edit = type == 'k'   ? Words{"APPEND", key, below(10)}
                     : type == 'l' ? Words{"LMOVE", key, other, "LEFT", "RIGHT"}
                                   : Words{"SPOP", key};
  const std::vector<Words> writes{put,
                                  put,
                                  edit,
                                  edit,
                                  {"RENAME", key, other},
                                  {"RENAME", key, other},
                                  {"RENAMENX", key, other},
                                  {"COPY", key, other, "REPLACE"},
                                  {"COPY", key, other, "DB", below(3), "REPLACE"},
                                  {"MOVE", key, below(3)},
                                  {"SWAPDB", below(3), below(3)},
                                  {"SELECT", below(3)},
                                  {"PEXPIRE", key, below(300)},
                                  {"DEL", key}};
  return writes[random.Below(writes.size())];
}

struct Pair {
  explicit Pair(uint64_t seed = 1) : random(seed), primary(clock, kPrimary, {}, seed) {}

  void WriteAtRandom(uint64_t commands) {
    const bool as_one = random.Below(4) == 0;
    if (as_one) primary.Run({"MULTI"});
    for (; commands > 0; --commands) primary.Run(AnyWrite(random));
    if (as_one) primary.Run({"EXEC"});
    clock.Advance(absl::Milliseconds(5));
  }

  // A name whose hash lies in the first stripe, or else in the last.
  std::string KeyAtEnd(bool first, int number = 0) {
    const Store& store = primary->store();
    for (int attempt = 0;; ++attempt) {
      std::string key = absl::StrCat(number, ":", attempt);
      if (store.StripeOf(store.hasher()(key)) == (first ? 0 : store.stripe_count() - 1)) return key;
    }
  }

  Random random;
  ManualClock clock;
  MemoryNode primary;
  MemoryNode replica{clock, kReplica};
  MemoryLink link{primary, replica};
};

TEST(RenameTest, SnapshotsOfAPrimaryAndAReplicaLoadWhateverIsWrittenMeanwhile) {
#ifdef LAPSE_SANITIZED
  constexpr uint64_t kSeeds = 20;
#else
  constexpr uint64_t kSeeds = 300;
#endif
  std::array<uint64_t, 2> seeds_with_late_keys{};
  for (uint64_t seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Pair pair(seed);
    pair.WriteAtRandom(100);
    ASSERT_OK(pair.link.CatchUp());
    std::array snapshots{Snapshot(pair.primary), Snapshot(pair.replica)};
    std::array<bool, 2> was_late{};
    while (!snapshots[0].writer().done() || !snapshots[1].writer().done()) {
      pair.WriteAtRandom(pair.random.Below(5));
      if (pair.random.Below(2) == 0) {
        ASSERT_OK(pair.link.CatchUp());
      }
      const size_t which = pair.random.Below(2);
      was_late.at(which) = was_late.at(which) || snapshots.at(which).has_late_keys();
      snapshots.at(which).Step();
    }
    pair.WriteAtRandom(10);
    ASSERT_OK(pair.link.CatchUp());
    EXPECT_TRUE(SameKeyspace(pair.replica.Contents(), pair.primary.Contents()));
    for (size_t which = 0; which < 2; ++which) {
      snapshots.at(which).ExpectToLoadAsTheNodeIs();
      seeds_with_late_keys.at(which) += was_late.at(which) ? 1 : 0;
    }
  }
  EXPECT_THAT(seeds_with_late_keys, testing::Each(testing::Gt(kSeeds / 2)));
}

TEST(RenameTest, SnapshotEndsThoughAValueIsRenamedOutOfItsWayAfterEachFrame) {
  Pair pair;
  std::string name = pair.KeyAtEnd(false);
  pair.primary.Run({"SET", name, std::string(1'000'000, 'v')});
  Snapshot snapshot(pair.primary);
  for (int frame = 1; !snapshot.writer().done(); ++frame) {
    ASSERT_LT(frame, 100);
    snapshot.Step();
    const std::string next = pair.KeyAtEnd(true, frame);
    ASSERT_EQ(pair.primary.Run({"RENAME", name, next}), "+OK");
    name = next;
  }
  EXPECT_LT(snapshot.bytes(), 1'010'000);
  EXPECT_LT(pair.primary->log().files().end().byte, 1'010'000);
  snapshot.ExpectToLoadAsTheNodeIs();
}

TEST(RenameTest, SnapshotEndsThoughCopiesAreMadeLateFasterThanItFirstTakesThem) {
  Pair pair;
  const std::string source = pair.KeyAtEnd(false);
  pair.primary.Run({"SET", source, std::string(200, 'v')});
  std::vector<std::string> targets(600);
  std::ranges::generate(targets, [&, n = 0]() mutable { return pair.KeyAtEnd(true, ++n); });
  Snapshot snapshot(pair.primary);
  for (size_t stripe = 1; stripe < pair.primary->store().stripe_count(); ++stripe) snapshot.Step();
  for (int frame = 0; !snapshot.writer().done(); ++frame) {
    ASSERT_LT(frame, 10);
    for (const std::string& target : targets) pair.primary.Run({"COPY", source, target, "REPLACE"});
    ASSERT_TRUE(snapshot.has_late_keys());
    snapshot.Step();
  }
  snapshot.ExpectToLoadAsTheNodeIs();
}

TEST(RenameTest, FullSyncsDownAChainAndACompactionEachKeepALateValue) {
  Pair pair;
  MemoryNode chained(pair.clock, kReplica, {}, 2);
  MemoryLink chain(pair.replica, chained);
  const std::string first = pair.KeyAtEnd(true);
  const std::string last = pair.KeyAtEnd(false);
  pair.primary.Run({"SET", pair.KeyAtEnd(true, 1), std::string(600'000, 'f')});  // Fills a slice.
  pair.primary.Run({"RPUSH", last, std::string(20'000, 'a'), "b"});
  const auto rename_and_edit = [&] {
    ASSERT_EQ(pair.primary.Run({"RENAME", last, first}), "+OK");
    ASSERT_EQ(pair.primary.Run({"LINSERT", first, "AFTER", "b", "c"})[0], ':');
  };
  for (MemoryLink* link : {&pair.link, &chain}) {
    ASSERT_OK(link->Connect());
    ASSERT_OK(link->Send());
    rename_and_edit();
    EXPECT_EQ(HasLateKeys(pair.primary->store()), link == &pair.link);
    ASSERT_OK(pair.link.CatchUp());
    EXPECT_EQ(HasLateKeys(pair.replica->store()), link == &chain);
    ASSERT_OK(link->CatchUp());
    pair.primary.Run({"RENAME", first, last});
    ASSERT_OK(pair.link.CatchUp());
  }

  for (MemoryNode* node : {&pair.primary, &pair.replica}) {
    (*node)->compactor().Request();
    for (int slice = 0; slice < 2; ++slice) (*node)->compactor().RunSlice();
  }
  rename_and_edit();
  ASSERT_OK(pair.link.CatchUp());
  ASSERT_OK(chain.CatchUp());
  ASSERT_TRUE(HasLateKeys(pair.primary->store()) && HasLateKeys(pair.replica->store()));
  const Keyspace expected = pair.primary.Contents();
  pair.link.Cut();
  chain.Cut();
  for (MemoryNode* node : {&pair.primary, &pair.replica, &chained}) {
    while ((*node)->compactor().state().running) (*node)->compactor().RunSlice();
    EXPECT_EQ((*node)->compactor().state().succeeded, node == &chained ? 0 : 1);
    EXPECT_TRUE(SameKeyspace(node->Contents(), expected));
    ASSERT_OK(node->Restart());
    EXPECT_TRUE(SameKeyspace(node->Contents(), expected));
  }
}

TEST(RenameTest, PinnedValueIsRenamedAtOnceButAReplicaWaitsToEditItUnderItsNewName) {
  Pair pair;
  pair.primary.Run({"SET", "a", std::string(1'000'000, 'v')});
  ASSERT_OK(pair.link.CatchUp());
  Snapshot snapshot(pair.replica);
  while (!snapshot.writer().holds_pins()) snapshot.Step();
  pair.primary.Run({"RENAME", "a", "b"});
  for (const Words& command :
       {Words{"MULTI"}, {"RENAME", "b", "c"}, {"APPEND", "c", "!"}, {"EXEC"}}) {
    pair.primary.Run(command);
  }
  ASSERT_OK(pair.link.Transfer());
  pair.replica->applier().RunSlice();
  EXPECT_EQ(pair.replica.Run({"STRLEN", "b"}), ":1000000");
  snapshot.Finish();
  ASSERT_OK(pair.link.CatchUp());
  EXPECT_EQ(pair.replica.Run({"STRLEN", "c"}), ":1000001");
  snapshot.ExpectToLoadAsTheNodeIs();
}

TEST(RenameTest, BothNodesKeepTheVeryObjectAndItsMemory) {
  Pair pair;
  Words add{"SADD", "a"};
  for (int member = 0; member < 5'000; ++member) add.push_back(std::to_string(member));
  pair.primary.Run(add);
  ASSERT_OK(pair.link.CatchUp());
  const auto object_of = [](MemoryNode& node, uint32_t database, const char* key) {
    Accessor accessor = Accessor::ForReplay(node->store());
    return Transaction(accessor, kAllStripes).Find(database, key, Lookup::kPeek).object();
  };
  const std::array objects{object_of(pair.primary, 0, "a"), object_of(pair.replica, 0, "a")};
  const std::array used{pair.primary->store().used_bytes(), pair.replica->store().used_bytes()};
  pair.primary.Run({"RENAME", "a", "b"});
  pair.primary.Run({"MOVE", "b", "3"});
  ASSERT_OK(pair.link.CatchUp());
  size_t index = 0;
  for (MemoryNode* node : {&pair.primary, &pair.replica}) {
    ASSERT_EQ(object_of(*node, 3, "b"), objects.at(index));
    EXPECT_FALSE(objects.at(index)->shared());
    EXPECT_EQ((*node)->store().used_bytes(), used.at(index++));
  }
  EXPECT_THAT(pair.primary.DumpLog(), HasSubstr(R"(COPY db=3 "b" from db=0 "b")"));
}

TEST(RenameTest, KeyKeepsWhatEvictionKnowsOfIt) {
  Pair pair;
  pair.primary.Run({"CONFIG", "SET", "maxmemory-policy", "allkeys-lfu", "lfu-log-factor", "0"});
  pair.primary.Run({"SET", "a", "v"});
  for (int i = 0; i < 20; ++i) pair.primary.Run({"GET", "a"});
  EXPECT_EQ(pair.primary.Run({"OBJECT", "FREQ", "a"}), ":25");
  pair.primary.Run({"RENAME", "a", "b"});
  EXPECT_EQ(pair.primary.Run({"OBJECT", "FREQ", "b"}), ":26");
}

TEST(RenameTest, WatchOnAReplicaSeesBothKeysChange) {
  Pair pair;
  for (const char* watched : {"a", "b"}) {
    pair.primary.Run({"SET", "a", std::string(10'000, 'v')});
    ASSERT_OK(pair.link.CatchUp());
    pair.replica.Run({"WATCH", watched});
    pair.primary.Run({"RENAME", "a", "b"});
    ASSERT_OK(pair.link.CatchUp());
    pair.replica.Run({"MULTI"});
    pair.replica.Run({"PING"});
    EXPECT_EQ(pair.replica.Run({"EXEC"}), "(nil)") << watched;
  }
}

}  // namespace
}  // namespace lapse
