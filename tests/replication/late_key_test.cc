// Snapshots that race with renames and copies, which are logged by name.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "replication/tools/backup.h"
#include "replication/tools/repair.h"
#include "tests/replication/rename_fixtures.h"

namespace lapse {
namespace {

// Few keys, so that renames form chains and cycles. A key's letter is its type.
Words AnyWrite(Random& random) {
  const auto below = [&](uint64_t bound) { return std::to_string(random.Below(bound)); };
  const char type = "kkls"[random.Below(4)];
  const std::string key = type + below(6);
  const std::string other = type + below(6);
  const std::string value =
      below(1'000) + std::string(std::array{0, 200, 9'000}.at(random.Below(3)), '.');
  if (random.Below(150) == 0) return {random.Below(4) == 0 ? "FLUSHALL" : "FLUSHDB"};
  // It takes a snapshot several frames.
  if (random.Below(30) == 0 && type == 'k') return {"SETRANGE", key, "600000", below(1'000)};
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

void WriteAtRandom(NodePair& pair, Random& random, uint64_t commands) {
  const bool as_one = random.Below(4) == 0;
  if (as_one) pair.primary.Run({"MULTI"});
  for (; commands > 0; --commands) pair.primary.Run(AnyWrite(random));
  if (as_one) pair.primary.Run({"EXEC"});
  pair.clock.Advance(absl::Milliseconds(5));
  if (random.Below(8) == 0) pair.primary.ExpireDueKeys();
}

TEST(LateKeyTest, SnapshotsOfAPrimaryAndAReplicaLoadWhateverIsWrittenMeanwhile) {
#ifdef LAPSE_SANITIZED
  constexpr uint64_t kSeeds = 20;
#else
  constexpr uint64_t kSeeds = 150;
#endif
  std::array<uint64_t, 2> seeds_with_late_keys{};
  for (uint64_t seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    NodePair pair(seed);
    Random random(seed);
    WriteAtRandom(pair, random, 100);
    ASSERT_OK(pair.link.CatchUp());
    std::array snapshots{SteppedSnapshot(pair.primary), SteppedSnapshot(pair.replica)};
    std::array<bool, 2> was_late{};
    while (!snapshots[0].writer().done() || !snapshots[1].writer().done()) {
      WriteAtRandom(pair, random, random.Below(5));
      if (random.Below(2) == 0) {
        ASSERT_OK(pair.link.CatchUp());
      }
      const size_t which = random.Below(2);
      was_late.at(which) = was_late.at(which) || snapshots.at(which).has_late_keys();
      snapshots.at(which).Step();
    }
    WriteAtRandom(pair, random, 10);
    ASSERT_OK(pair.link.CatchUp());
    EXPECT_TRUE(SameKeyspace(pair.replica.Contents(), pair.primary.Contents()));
    for (size_t which = 0; which < 2; ++which) {
      snapshots.at(which).ExpectToLoadAsTheNodeIs();
      seeds_with_late_keys.at(which) += was_late.at(which) ? 1 : 0;
    }
  }
  EXPECT_THAT(seeds_with_late_keys, testing::Each(testing::Gt(kSeeds / 2)));
}

TEST(LateKeyTest, SnapshotEndsThoughAValueIsRenamedOutOfItsWayAfterEachFrame) {
  NodePair pair;
  std::string name = pair.LastKey();
  pair.primary.Run({"SET", name, std::string(1'000'000, 'v')});
  SteppedSnapshot snapshot(pair.primary);
  for (int frame = 1; !snapshot.writer().done(); ++frame) {
    ASSERT_LT(frame, 100);
    snapshot.Step();
    const std::string next = pair.FirstKey(frame);
    ASSERT_EQ(pair.primary.Run({"RENAME", name, next}), "+OK");
    name = next;
  }
  EXPECT_LT(snapshot.frames().size(), 1'010'000);
  EXPECT_LT(pair.primary->log().files().end().byte, 1'010'000);
  snapshot.ExpectToLoadAsTheNodeIs();
}

TEST(LateKeyTest, SnapshotEndsThoughCopiesAreMadeLateFasterThanItFirstTakesThem) {
  NodePair pair;
  const std::string source = pair.LastKey();
  pair.primary.Run({"SET", source, std::string(200, 'v')});
  std::vector<std::string> targets(600);
  std::ranges::generate(targets, [&, n = 0]() mutable { return pair.FirstKey(++n); });
  SteppedSnapshot snapshot(pair.primary);
  for (size_t stripe = 1; stripe < pair.primary->store().stripe_count(); ++stripe) snapshot.Step();
  for (int frame = 0; !snapshot.writer().done(); ++frame) {
    ASSERT_LT(frame, 10);
    for (const std::string& target : targets) pair.primary.Run({"COPY", source, target, "REPLACE"});
    ASSERT_TRUE(snapshot.has_late_keys());
    snapshot.Step();
  }
  snapshot.ExpectToLoadAsTheNodeIs();
}

TEST(LateKeyTest, FullSyncsDownAChainAndACompactionEachKeepALateValue) {
  NodePair pair;
  MemoryNode chained(pair.clock, kReplica, {}, 2);
  MemoryLink chain(pair.replica, chained);
  const std::string first = pair.FirstKey();
  const std::string last = pair.LastKey();
  pair.primary.Run({"SET", pair.FirstKey(1), std::string(600'000, 'f')});  // Fills a slice.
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

TEST(LateKeyTest, SnapshotsLoadThoughOtherThreadsRenameMeanwhile) {
  constexpr int kKeys = 40;
  NodePair pair;
  for (int key = 0; key < kKeys; key += 2) {
    pair.primary.Run({"SET", absl::StrCat(key), absl::StrCat(key, std::string(200, '.'))});
  }
  std::atomic<uint64_t> commands = 0;
  const auto rename = [&](uint64_t seed) {
    NodeClient client(pair.primary.node());
    Random random(seed);
    const auto any_key = [&] { return absl::StrCat(random.Below(kKeys)); };
    for (int i = 0; i < 1'500; ++i, ++commands) {
      client.Run(i % 4 == 0 ? Words{"PEXPIRE", any_key(), absl::StrCat(1 + i)}
                            : Words{"RENAMENX", any_key(), any_key()});
    }
  };
  std::list<SteppedSnapshot> snapshots;
  {
    const std::array threads{std::jthread(rename, 1), std::jthread(rename, 2)};
    for (uint64_t step = 0; step < 1'000; ++step) {
      while (commands < 3 * step) std::this_thread::yield();
      if (snapshots.empty() || snapshots.back().writer().done()) {
        snapshots.emplace_back(pair.primary);
      }
      snapshots.back().Step();
    }
  }
  snapshots.back().Finish();
  for (SteppedSnapshot& snapshot : snapshots) snapshot.ExpectToLoadAsTheNodeIs();
}

TEST(LateKeyTest, SnapshotThatLacksALateKeyIsRefused) {
  NodePair pair;
  pair.primary.Run({"SET", pair.LastKey(), std::string(10'000, 'v')});
  SteppedSnapshot snapshot(pair.primary);
  snapshot.Step();
  pair.primary.Run({"RENAME", pair.LastKey(), pair.FirstKey()});
  {
    const LockedStripes locked(pair.primary->store(), kAllStripes);
    ASSERT_EQ(pair.primary->store().snapshots().at(0)->TakeLate(SIZE_MAX).size(), 1);
  }
  snapshot.Finish();
  EXPECT_THAT(snapshot.Load().status(), IsError(absl::StatusCode::kDataLoss, "lacks a key"));
}

TEST(LateKeyTest, BackupAndRepairReadASnapshotWithALateKey) {
  NodePair pair;
  MemoryNode& node = pair.primary;
  node.Run({"SET", pair.FirstKey(1), std::string(600'000, 'f')});  // Fills a slice.
  node.Run({"SET", pair.LastKey(), std::string(600'000, 'v'), "PX", "1000"});
  node->compactor().Request();
  for (int slice = 0; slice < 2; ++slice) node->compactor().RunSlice();
  node.Run({"RENAME", pair.LastKey(), pair.FirstKey()});
  ASSERT_TRUE(HasLateKeys(node->store()));
  // Its name changes on, also between the frames that hold its value.
  for (int database = 1; node->compactor().state().running; ++database) {
    ASSERT_EQ(node.Run({"MOVE", pair.FirstKey(), absl::StrCat(database)}), ":1");
    node.Run({"SELECT", absl::StrCat(database)});
    node->compactor().RunSlice();
  }
  ASSERT_EQ(node->compactor().state().succeeded, 1);

  MemoryNode restored(pair.clock, kReplica);
  restored.disk().Restore({});
  ASSERT_OK(BackUp(node.disk(), restored.disk()));
  std::ostringstream report;
  ASSERT_OK(RepairLog(restored.disk(), 16, report));
  EXPECT_THAT(report.str(), testing::HasSubstr("are healthy"));
  ASSERT_OK(restored.Restart());
  EXPECT_TRUE(SameKeyspace(restored.Contents(), node.Contents()));
}

TEST(LateKeyTest, ReplicaThatBeginsAFullSyncGivesUpACompactionWithLateKeys) {
  NodePair pair;
  pair.primary.Run({"SET", pair.FirstKey(1), std::string(300'000, 'f')});  // Fills a slice.
  pair.primary.Run({"SET", pair.LastKey(), std::string(10'000, 'v')});
  ASSERT_OK(pair.link.CatchUp());
  pair.replica->compactor().Request();
  for (int slice = 0; slice < 2; ++slice) pair.replica->compactor().RunSlice();
  pair.primary.Run({"RENAME", pair.LastKey(), pair.FirstKey()});
  ASSERT_OK(pair.link.CatchUp());
  ASSERT_TRUE(HasLateKeys(pair.replica->store()));
  pair.link.Cut();

  MemoryNode other(pair.clock, kPrimary, {}, 2);
  other.Run({"SET", "other", "v"});
  pair.replica->roles().may_be_wiped() = true;
  MemoryLink link(other, pair.replica);
  ASSERT_OK(link.CatchUp());
  while (pair.replica->compactor().state().running) pair.replica->compactor().RunSlice();
  EXPECT_EQ(pair.replica->compactor().state().succeeded, 0);
  link.Cut();
  ASSERT_OK(pair.replica.Restart());
  EXPECT_TRUE(SameKeyspace(pair.replica.Contents(), other.Contents()));
}

}  // namespace
}  // namespace lapse
