// The parts of the memory limit that need the real allocator or the real threads.

#include <string>

#include "absl/strings/str_cat.h"
#include "tests/cluster/test_node.h"

namespace lapse::cluster {
namespace {

// `verb` with `count` members of `bytes` each, and a 1 before each if it takes pairs.
Words Adding(const std::string& verb, size_t count, size_t bytes) {
  Words request{verb, "k"};
  for (size_t i = 0; i < count; ++i) {
    if (verb == "ZADD") request.emplace_back("1");
    if (verb == "HSET") request.push_back(absl::StrCat(i));
    request.push_back(absl::StrCat(i));
    request.back().resize(bytes, '.');
  }
  return request;
}

bool InfoHas(TestNode& node, const std::string& line) {
  return node.Ask("INFO").find("\n" + line + "\r") != std::string::npos;
}

// The members are just over the allocator's sizes, where it rounds up the most.
TEST(MemoryTest, CollectionOfAboutTheLimitIsKeptOrRefusedAndNeverEmptiesTheCache) {
  TestNode node({"--maxmemory", "1m", "--maxmemory-policy", "allkeys-lru", "--appendonly", "no"});
  for (const size_t bytes : {25, 130, 1'030, 4'100, 8'200, 66'000}) {
    for (const char* verb : {"HSET", "SADD", "RPUSH", "ZADD"}) {
      for (const size_t total : {400'000, 700'000, 800'000, 900'000, 970'000}) {
        SCOPED_TRACE(absl::StrCat(verb, " of ", total, " bytes in members of ", bytes));
        node.Ask("SET other v");
        const bool refused =
            node.Run(Adding(verb, total / (bytes + 25), bytes)).starts_with("-OOM");
        ASSERT_FALSE(refused && total == 400'000);
        ASSERT_EQ(node.Ask("SET last v"), "+OK");
        ASSERT_EQ(node.Ask("DEL other k last"), refused ? ":2" : ":3");
      }
    }
  }
}

TEST(MemoryTest, LoweredLimitIsReachedWithNoFurtherRequestAndTheReplicaFollows) {
  TestNode primary({"--maxmemory-policy", "allkeys-lru"});
  TestNode replica(primary->ReplicaFlags());
  Words fill{"MSET"};
  for (int i = 0; i < 50'000; ++i) fill.insert(fill.end(), {absl::StrCat(i), "value"});
  primary.Run(fill);
  CatchUp(replica, primary);
  ASSERT_EQ(primary.Ask("CONFIG SET maxmemory 1"), "+OK");
  AWAIT(replica.Ask("DBSIZE") == ":0");
  EXPECT_TRUE(InfoHas(primary, "evicted_keys:50000"));
  EXPECT_TRUE(InfoHas(replica, "evicted_keys:0"));
}

TEST(MemoryTest, BothNodesFreeAnOverwrittenSetInTheBackground) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  CatchUp(replica, primary);
  ASSERT_EQ(primary.Run(Adding("SADD", 50'000, 10)), ":50000");
  ASSERT_EQ(primary.Ask("SET k v"), "+OK");
  for (TestNode* node : {&primary, &replica}) {
    AWAIT(InfoHas(*node, "lazyfreed_objects:1"));
    EXPECT_TRUE(InfoHas(*node, "lazyfree_pending_objects:0"));
  }
}

}  // namespace
}  // namespace lapse::cluster
