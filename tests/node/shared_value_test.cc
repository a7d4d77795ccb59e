// Writes to a large value that a snapshot is reading or another key holds, and long strings.

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "replication/snapshot/snapshot_writer.h"
#include "tests/node/cache_fixture.h"
#include "tests/support/memory_link.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

constexpr int kFields = 40'000;
constexpr const char* kNamesItsKey = "return redis.call('HSET', KEYS[1], ARGV[1], 'new')";
constexpr const char* kNamesNoKey =
    "redis.call('INCR', 'runs') return redis.call('HSET', 'hash', ARGV[1], 'new')";

// A snapshot that has stopped at its first large value.
class HeldSnapshot {
 public:
  explicit HeldSnapshot(MemoryNode& node) : writer_(node->applier()) {
    while (!writer_.holds_pins()) writer_.WriteFrame(frames_);
  }

  std::string_view Finish() {
    while (!writer_.done()) writer_.WriteFrame(frames_);
    return frames_.view();
  }

 private:
  SnapshotWriter writer_;
  ByteBuffer frames_;
};

class SharedValueTest : public CacheFixture {
 protected:
  void FillHash() { Ask(WithMembers({"HSET", "hash"}, kFields, true)); }

  static std::set<const char*> AddressesOfFields(MemoryNode& node, std::string_view key = "hash") {
    Accessor accessor = Accessor::ForReplay(node->store());
    Transaction transaction(accessor, kAllStripes);
    std::set<const char*> addresses;
    for (const Member& member : transaction.Find(0, key, Lookup::kPeek).members().All()) {
      addresses.insert(member.name.data());
    }
    return addresses;
  }

  static size_t FieldsCopiedSince(const std::set<const char*>& before, MemoryNode& node,
                                  std::string_view key = "hash") {
    return std::ranges::count_if(AddressesOfFields(node, key),
                                 [&](const char* address) { return !before.contains(address); });
  }

  // Runs `command` for one field after another until it has to wait, and returns it as it is then.
  Words WriteUntilParked(Words command) {
    for (int field = 0; field < 100; ++field) {
      command.back() = std::to_string(field);
      if (writer_.Run(command).empty()) return command;
    }
    ADD_FAILURE() << "it never waits";
    return command;
  }

  NodeClient writer_{node_.node()};
  MemoryNode replica_{clock_, kReplica};
  MemoryLink link_{node_, replica_};
};

TEST_F(SharedValueTest, NoWayOfWritingAFieldDuringASnapshotWaitsOrCopiesAnother) {
  FillHash();
  const std::set<const char*> before = AddressesOfFields(node_);
  HeldSnapshot snapshot(node_);
  EXPECT_EQ(Ask({"EVAL", kNamesNoKey, "0", "1"}), ":0");
  EXPECT_EQ(Ask({"EVAL", kNamesItsKey, "1", "hash", "2"}), ":0");
  EXPECT_EQ(Ask({"HSET", "hash", "3", "new"}), ":0");
  Ask({"MULTI"});
  Ask({"HSET", "hash", "4", "new"});
  EXPECT_EQ(Ask({"EXEC"}), "*1 :0");
  EXPECT_EQ(FieldsCopiedSince(before, node_), 4);
  EXPECT_EQ(Ask({"HMGET", "hash", "1", "4", "5"}), "*3 new new " + Key("m", 5));
  EXPECT_NE(snapshot.Finish().find(Key("m", 1)), std::string_view::npos)
      << "it keeps the old value";
}

TEST_F(SharedValueTest, AReplicaGoesOnApplyingDuringItsOwnSnapshot) {
  FillHash();
  ASSERT_OK(link_.CatchUp());
  const std::set<const char*> before = AddressesOfFields(replica_);
  const HeldSnapshot snapshot(replica_);
  Ask({"HSET", "hash", "1", "new"});
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"HGET", "hash", "1"}), "new");
  EXPECT_EQ(FieldsCopiedSince(before, replica_), 1);
}

TEST_F(SharedValueTest, TheFirstWriteToEitherKeyAfterACopyCopiesNoOtherField) {
  FillHash();
  const std::set<const char*> before = AddressesOfFields(node_);
  Ask({"COPY", "hash", "copy"});
  Ask({"HSET", "copy", "1", "of the copy"});
  Ask({"HSET", "hash", "2", "of the source"});
  EXPECT_EQ(FieldsCopiedSince(before, node_, "copy"), 1);
  EXPECT_EQ(FieldsCopiedSince(before, node_, "hash"), 1);
  EXPECT_EQ(Ask({"HMGET", "copy", "1", "2"}), "*2 of the copy " + Key("m", 2));
  EXPECT_EQ(Ask({"HMGET", "hash", "1", "2"}), "*2 " + Key("m", 1) + " of the source");
}

TEST_F(SharedValueTest, OnlyItsOwnWritersWaitOnceASnapshotAloneKeepsMuchOfAValue) {
  for (const Words& command :
       {Words{"HDEL", "hash", ""}, Words{"EVAL", kNamesItsKey, "1", "hash", ""}}) {
    FillHash();
    HeldSnapshot snapshot(node_);
    const Words parked = WriteUntilParked(command);
    EXPECT_EQ(Ask({"HGET", "hash", parked.back()}), Key("m", std::stoi(parked.back())));
    EXPECT_EQ(Ask({"EVAL", "return redis.call('SET', KEYS[1], 1)", "1", "other"}), "+OK");
    snapshot.Finish();
    EXPECT_THAT(writer_.Run(parked), testing::StartsWith(":"));
  }
}

TEST_F(SharedValueTest, ScriptsThatNameNoKeysThenWaitBeforeTheyStart) {
  FillHash();
  HeldSnapshot snapshot(node_);
  const Words parked = WriteUntilParked({"EVAL", kNamesNoKey, "0", ""});
  NodeClient other(node_.node());
  other.Run({"MULTI"});
  other.Run(parked);
  EXPECT_EQ(other.Run({"EXEC"}), "");
  EXPECT_EQ(Ask({"EVAL_RO", "return redis.call('GET', 'runs')", "0"}), parked.back());
  snapshot.Finish();
  EXPECT_EQ(writer_.Run(parked), ":0");
  EXPECT_EQ(other.Run({"EXEC"}), "*1 :0");
}

TEST_F(SharedValueTest, CommandsReadAndWriteALongStringAcrossItsPages) {
  // It begins in one piece, and a page ends within the bytes that are then changed.
  constexpr size_t kEdge = 20 * 65'532;
  std::string text(1'000'000, '\0');
  Ask({"SET", "long", text});
  text.resize(kEdge - 2);
  text += "\x01\xff\xff\x80";
  text.resize(2'000'000);
  EXPECT_EQ(Ask({"SETRANGE", "long", std::to_string(kEdge - 2), "\x01\xff\xff\x80"}),
            ":" + std::to_string(kEdge + 2));
  EXPECT_EQ(Ask({"SETBIT", "long", "15999999", "0"}), ":0");
  EXPECT_TRUE(Ask({"GET", "long"}) == text);
  EXPECT_TRUE(Ask({"MGET", "long", "none"}) == "*2 " + text + " (nil)");
  EXPECT_TRUE(Ask({"EVAL", "return redis.call('GET', 'long')", "0"}) == text);
  EXPECT_TRUE(Ask({"GETRANGE", "long", "1000", "-1000"}) == text.substr(1000, 1'998'001));
  EXPECT_EQ(Ask({"GETRANGE", "long", "3000000", "-1"}), "");

  const auto bit = [](size_t past_edge) { return std::to_string(8 * kEdge - 16 + past_edge); };
  EXPECT_EQ(Ask({"BITCOUNT", "long"}), ":18");
  EXPECT_EQ(Ask({"BITCOUNT", "long", bit(11), bit(20), "BIT"}), ":10");
  EXPECT_EQ(Ask({"BITPOS", "long", "1"}), ":" + bit(7));
  EXPECT_EQ(Ask({"BITPOS", "long", "0", bit(7), "-1", "BIT"}), ":" + bit(25));
  EXPECT_EQ(Ask({"BITFIELD", "long", "INCRBY", "u20", bit(5), "1"}), "*1 :262144");
  EXPECT_EQ(Ask({"BITOP", "NOT", "inverse", "long"}), ":2000000");
  EXPECT_EQ(Ask({"BITCOUNT", "inverse"}), ":15999999");
  EXPECT_THAT(Ask({"INCR", "long"}), testing::HasSubstr("not an integer"));
  EXPECT_THAT(Ask({"INCRBYFLOAT", "long", "1"}), testing::HasSubstr("not a valid float"));
  ASSERT_OK(link_.CatchUp());
  EXPECT_TRUE(SameKeyspace(replica_.Contents(), node_.Contents()));
  EXPECT_EQ(Ask({"DELIFEQ", "long", text}), ":0");
  EXPECT_EQ(Ask({"DELIFEQ", "long", Ask({"GET", "long"})}), ":1");
}

}  // namespace
}  // namespace lapse
