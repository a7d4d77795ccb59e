// Writes to a large value that a snapshot is reading or another key holds, and long strings.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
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

// While it lasts, reading or writing the middle of `bytes` is a crash.
class Untouchable {
 public:
  explicit Untouchable(std::string_view bytes)
      : page_(std::bit_cast<void*>(std::bit_cast<uintptr_t>(&bytes[bytes.size() / 2]) /
                                   getpagesize() * getpagesize())) {
    EXPECT_EQ(mprotect(page_, 1, PROT_NONE), 0);
  }
  Untouchable(const Untouchable&) = delete;
  Untouchable& operator=(const Untouchable&) = delete;
  ~Untouchable() { mprotect(page_, 1, PROT_READ | PROT_WRITE); }

 private:
  void* page_;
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

  // The longest item, name or value of "key".
  std::string_view LongestPart() {
    Accessor accessor = Accessor::ForReplay(node_->store());
    Transaction transaction(accessor, kAllStripes);
    const Item item = transaction.Find(0, "key", Lookup::kPeek);
    std::vector<std::string_view> parts;
    if (item.type() == ValueType::kList) {
      parts = item.list().Range(0, item.list().size());
    } else {
      for (const Member& member : item.members().All()) {
        parts.insert(parts.end(), {member.name, member.value});
      }
    }
    return std::ranges::max(parts, {}, &std::string_view::size);
  }

  // Runs `work` on what `fill` makes: alone, after a COPY and during a snapshot.
  void BesideTheLongestPart(const Words& fill, absl::FunctionRef<void()> work) {
    for (const int holders : {0, 1, 2}) {
      Ask({"FLUSHALL"});
      Ask(fill);
      std::optional<HeldSnapshot> snapshot;
      if (holders == 1) Ask({"COPY", "key", "copy"});
      if (holders == 2) snapshot.emplace(node_);
      const Untouchable untouchable(LongestPart());
      work();
    }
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

TEST_F(SharedValueTest, AScriptThatNamesNoKeyHoldsUpOthersOnlyOnceMemoryIsShort) {
  FillHash();
  HeldSnapshot snapshot(node_);
  const char* rewrites = "for i = 0, 39999 do redis.call('HSET', 'hash', i, 'new') end";
  EXPECT_EQ(Ask({"EVAL", rewrites, "0"}), "(nil)");
  const int64_t used = Info("used_memory");
  EXPECT_GT(Info("mem_snapshot_values"), used * 9 / 10);
  SetLimit(2 * used);
  const Words script{"EVAL", kNamesNoKey, "0", "1"};
  EXPECT_EQ(Ask(script), ":0");
  EXPECT_EQ(Ask({"SET", "other", "1"}), "+OK");

  SetLimit(used + 50'000);
  EXPECT_EQ(writer_.Run(script), "");
  NodeClient other(node_.node());
  other.Run({"MULTI"});
  other.Run(script);
  EXPECT_EQ(other.Run({"EXEC"}), "");
  EXPECT_EQ(Ask({"EVAL_RO", "return redis.call('GET', 'runs')", "0"}), "1");
  snapshot.Finish();
  EXPECT_EQ(writer_.Run(script), ":0");
  EXPECT_EQ(other.Run({"EXEC"}), "*1 :0");
}

TEST_F(SharedValueTest, MemoryOfARemovedValueIsNotGivenOutAgainWhileASnapshotKeepsIt) {
  constexpr int64_t kLimit = 8'000'000;
  Set("maxmemory-policy", "allkeys-lru");
  SetLimit(kLimit);
  // The last leaves it to eviction.
  for (const Words& removal :
       {Words{"DEL", "long"}, Words{"SET", "long", "short"}, Words{"FLUSHALL"}, Words{"PING"}}) {
    SCOPED_TRACE(removal[0]);
    Ask({"FLUSHALL"});
    Ask({"SET", "long", std::string(6'000'000, 'v')});
    clock_.Advance(absl::Seconds(1));
    HeldSnapshot snapshot(node_);
    Ask(removal);
    node_->store().reclaimer().Drain();
    Words write{"SET", "", std::string(100'000, 'v')};
    int written = 0;
    do {
      ASSERT_LT(written, 200) << "it never waits";
      write[1] = Key("new", written++);
    } while (!writer_.Run(write).empty());
    EXPECT_GT(written, 30);
    EXPECT_GT(Info("mem_snapshot_values"), 6'000'000);
    EXPECT_LT(Info("used_memory") + Info("mem_snapshot_values"), kLimit * 13 / 10);
    EXPECT_EQ(Ask({"PEXPIRE", Key("new", written - 2), "1000"}), ":1");
    snapshot.Finish();
    EXPECT_EQ(Info("mem_snapshot_values"), 0);
    EXPECT_EQ(writer_.Run(write), "+OK");
  }
}

TEST_F(SharedValueTest, AReplicaPausesWhileItsSnapshotKeepsMoreThanItHasRoomFor) {
  const std::string value(6'000'000, 'v');
  Ask({"SET", "long", value});
  ASSERT_OK(link_.CatchUp());
  ASSERT_EQ(replica_.Run({"CONFIG", "SET", "maxmemory", "8000000"}), "+OK");
  HeldSnapshot snapshot(replica_);
  Ask({"SET", "long", value});
  Ask({"SET", "later", "1"});
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"GET", "later"}), "(nil)");
  snapshot.Finish();
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"GET", "later"}), "1");
}

TEST_F(SharedValueTest, KeysThatSharePartsCountAsIfEachHadItsOwn) {
  const std::vector<std::vector<Words>> stories{
      {WithMembers({"HSET", "a"}, 5'000, true), {"HSET", "a", "1", "x"}, {"HDEL", "a", "2"}},
      {WithMembers({"SADD", "a"}, 5'000), {"SADD", "a", "x"}, {"SREM", "a", Key("m", 2)}},
      {WithMembers({"ZADD", "a"}, 5'000, true), {"ZADD", "a", "1", "x"}, {"ZPOPMAX", "a", "900"}},
      {WithMembers({"RPUSH", "a"}, 5'000), {"LSET", "a", "999", "x"}, {"LPOP", "a", "900"}},
      {{"SET", "a", std::string(2'000'000, 'v')}, {"SETBIT", "a", "7", "1"}, {"APPEND", "a", "x"}}};
  const auto usage = [&](const char* key) {
    return static_cast<double>(Number({"MEMORY", "USAGE", key}));
  };
  const auto used = [&] { return static_cast<double>(Info("used_memory")); };
  // The system's allocator may round equal sizes differently, and a key's table is made once.
  constexpr double kRounding = 8'000;
  for (const std::vector<Words>& story : stories) {
    SCOPED_TRACE(story[0][0]);
    Ask({"MSET", "a", "", "b", ""});
    Ask({"DEL", "a", "b"});
    const double empty = used();
    for (const Words& command : story) Ask(command);
    const double alone = usage("a");
    Ask({"DEL", "a"});

    Ask(story[0]);
    const double whole = usage("a");
    Ask({"COPY", "a", "b"});
    Ask(story[1]);
    Ask(story[2]);
    EXPECT_NEAR(usage("a"), alone, kRounding);
    EXPECT_EQ(usage("b"), whole);
    EXPECT_NEAR(used(), empty + usage("a") + whole, kRounding);
    Ask({"COPY", "a", "b", "REPLACE"});
    Ask({"DEL", "b"});
    node_->store().reclaimer().Drain();
    EXPECT_NEAR(used(), empty + usage("a"), kRounding);
    Ask({"DEL", "a"});
    EXPECT_EQ(used(), empty);
  }
}

TEST_F(SharedValueTest, ListCommandsNeverTouchALargeNeighbour) {
  const std::vector<std::pair<Words, std::string>> steps{
      {{"LSET", "key", "1", "bb"}, "+OK"},
      {{"LSET", "key", "3", "cc"}, "+OK"},
      {{"LINSERT", "key", "AFTER", "bb", "x"}, ":6"},
      {{"LINSERT", "key", "BEFORE", "cc", "x"}, ":7"},
      {{"LPOS", "key", "cc"}, ":5"},
      {{"LREM", "key", "-2", "x"}, ":2"},
      {{"LMOVE", "key", "key", "LEFT", "RIGHT"}, "a"},
      {{"LPOP", "key"}, "bb"},
      {{"LPUSH", "key", "y"}, ":5"},
      {{"RPOP", "key", "2"}, "*2 a d"},
      {{"LTRIM", "key", "1", "1"}, "+OK"},
      {{"RPUSH", "key", "z"}, ":2"}};
  BesideTheLongestPart({"RPUSH", "key", "a", "b", std::string(1'000'000, 'L'), "c", "d"}, [&] {
    for (const auto& [command, reply] : steps) EXPECT_EQ(Ask(command), reply) << command[0];
  });
}

TEST_F(SharedValueTest, MembersComeAndGoWithoutTouchingALargeNeighbour) {
  const std::string large(2'000'000, 'L');
  const std::vector<std::pair<Words, std::string>> kinds{{{"HSET", "key", "0", large}, "HDEL"},
                                                         {{"HSET", "key", large, "0"}, "HDEL"},
                                                         {{"SADD", "key", large}, "SREM"},
                                                         {{"ZADD", "key", "0", large}, "ZREM"}};
  for (const auto& kind : kinds) {
    const Words& fill = kind.first;
    BesideTheLongestPart(fill, [&] {
      // Enough for the table to grow, split and shrink again.
      Words add{fill[0], "key"};
      Words remove{kind.second, "key"};
      for (int i = 0; i < 2'000; ++i) {
        add.insert(add.end(), fill.size() - 2, std::to_string(i + 1));
        remove.push_back(add.back());
      }
      EXPECT_EQ(Ask(add), ":2000");
      EXPECT_EQ(Ask(remove), ":2000");
    });
    EXPECT_EQ(Ask(fill), ":0") << "it is still found";
  }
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
