// Records and frames, as docs/log.md and log.proto describe them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <string>
#include <vector>

#include "common/random.h"
#include "lapse/v1/log.pb.h"
#include "replication/format/frame.h"
#include "replication/format/record.h"
#include "tests/support/manual_clock.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using namespace std::string_view_literals;
using absl::StatusCode;

// Of any length as a varint, and often 0, which is not written.
uint64_t AnyNumber(Random& random, int bits) {
  return random.Below(3) == 0 ? 0 : random.Next() >> (63 - random.Below(bits));
}

std::string AnyBytes(Random& random, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.Next());
  return bytes;
}

// They borrow from `pool`.
std::vector<Record> AnyRecords(Random& random, std::string_view pool, size_t count) {
  std::vector<Record> records(count);
  for (Record& record : records) {
    record = {{.effect = static_cast<Effect>(1 + random.Below(v1::Effect_MAX)),
               .database = static_cast<uint32_t>(AnyNumber(random, 32)),
               .key = pool.substr(1, AnyNumber(random, 9)),
               .value = pool.substr(2, AnyNumber(random, 16)),
               .deadline_ms = static_cast<int64_t>(AnyNumber(random, 63)),
               .offset = AnyNumber(random, 30),
               .reason = static_cast<DeleteReason>(random.Below(v1::DeleteReason_ARRAYSIZE))},
              random.Below(2) == 0};
  }
  return records;
}

std::string Encode(const std::vector<Record>& records) {
  ByteBuffer batch;
  for (const Record& record : records) EncodeRecord(record, batch);
  return std::string(batch.view());
}

std::string EncodeWithProtobuf(const std::vector<Record>& records) {
  v1::Batch batch;
  for (const auto& [change, joins_previous] : records) {
    v1::Record& message = *batch.add_records();
    message.set_effect(static_cast<v1::Effect>(change.effect));
    message.set_database(change.database);
    message.set_key(std::string(change.key));
    message.set_value(std::string(change.value));
    message.set_deadline_ms(change.deadline_ms);
    message.set_offset(change.offset);
    message.set_reason(static_cast<v1::DeleteReason>(change.reason));
    message.set_joins_previous(joins_previous);
  }
  return batch.SerializeAsString();
}

TEST(RecordTest, RoundTripsInExactlyTheBytesThatProtobufWrites) {
  Random random(1);
  const std::string pool = AnyBytes(random, 70'000);
  for (int round = 0; round < 500; ++round) {
    const std::vector<Record> records = AnyRecords(random, pool, 1 + random.Below(8));
    const std::string batch = Encode(records);
    ASSERT_TRUE(batch == EncodeWithProtobuf(records)) << round;
    std::vector<Record> decoded(1);
    ASSERT_OK(DecodeBatch(batch, decoded));
    ASSERT_TRUE(decoded == records) << round;
  }
}

TEST(RecordTest, EnumsHaveTheNumbersOfLogProto) {
  const auto same = [](auto ours, int theirs) { return static_cast<int>(ours) == theirs; };
  EXPECT_TRUE(same(Effect::kPut, v1::EFFECT_PUT));
  EXPECT_TRUE(same(Effect::kPatch, v1::EFFECT_PATCH));
  EXPECT_TRUE(same(Effect::kDeadline, v1::EFFECT_DEADLINE));
  EXPECT_TRUE(same(Effect::kDelete, v1::EFFECT_DELETE));
  EXPECT_TRUE(same(Effect::kFlushDatabase, v1::EFFECT_FLUSH_DATABASE));
  EXPECT_TRUE(same(Effect::kFlushAll, v1::EFFECT_FLUSH_ALL));
  EXPECT_TRUE(same(Effect::kSwapDatabases, v1::EFFECT_SWAP_DATABASES));
  EXPECT_TRUE(same(Effect::kCopy, v1::EFFECT_COPY));
  EXPECT_TRUE(same(DeleteReason::kClient, v1::DELETE_REASON_CLIENT));
  EXPECT_TRUE(same(DeleteReason::kExpired, v1::DELETE_REASON_EXPIRED));
  EXPECT_TRUE(same(DeleteReason::kEvicted, v1::DELETE_REASON_EVICTED));
}

TEST(RecordTest, OneThatIsCutShortOrNotUnderstoodIsRefused) {
  std::vector<std::string> batches = {
      Encode({{{.key = "no effect"}}}),
      Encode({{{.effect = static_cast<Effect>(v1::Effect_MAX + 1)}}}),
      Encode({{{.effect = Effect::kDelete,
                .reason = static_cast<DeleteReason>(v1::DeleteReason_MAX + 1)}}}),
      Encode({{{.effect = Effect::kPut, .deadline_ms = -1}}}),
      Encode({{{.effect = Effect::kPatch, .offset = uint64_t{1} << 40}}}),
      "\x0a\x04\x08\x01\x78\x01",        // An unknown field.
      "\x0a" + std::string(11, '\xff'),  // A length with no end.
  };
  const std::string whole = Encode({{{Effect::kPut, 1, "key", "value", ManualClock::kStartMs}}});
  for (size_t size = 1; size < whole.size(); ++size) batches.push_back(whole.substr(0, size));
  for (const std::string& batch : batches) {
    std::vector<Record> records;
    EXPECT_THAT(DecodeBatch(batch, records), IsError(StatusCode::kDataLoss))
        << testing::PrintToString(batch);
  }
}

TEST(RecordTest, WhateverDamagedBytesItAcceptsProtobufReadsAlike) {
  Random random(2);
  int accepted = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string batch = Encode(AnyRecords(random, "a short pool", 2));
    batch[random.Below(batch.size())] = static_cast<char>(random.Next());
    std::vector<Record> records;
    v1::Batch theirs;
    if (!DecodeBatch(batch, records).ok() || !theirs.ParseFromString(batch)) continue;
    ++accepted;
    ASSERT_EQ(Encode(records), theirs.SerializeAsString()) << testing::PrintToString(batch);
  }
  EXPECT_GT(accepted, 1'000);
}

TEST(RecordTest, IsDescribedOnOneLineWhateverItsBytes) {
  EXPECT_EQ(Describe({.effect = Effect::kPut, .database = 3, .key = "a\nb", .value = "\0\xff"sv}),
            R"(SET db=3 "a\nb" "\x00\xff")");
  EXPECT_EQ(Describe({.effect = Effect::kDelete,
                      .key = "k",
                      .deadline_ms = ManualClock::kStartMs + 7,
                      .reason = DeleteReason::kExpired}),
            R"(DEL db=0 "k" reason=expired deadline=2030-01-01T00:00:00.007Z)");
}

TEST(RecordTest, IsDescribedWithTheFieldsThatItsEffectUses) {
  const auto described = [](Effect effect, ValueType type = ValueType::kString) {
    return Describe(
        {.effect = effect, .key = "k", .value = "\1v", .offset = 2, .type = type, .count = 3});
  };
  EXPECT_EQ(described(Effect::kPut, ValueType::kSet), R"(PUT db=0 "k" type=set "v")");
  EXPECT_EQ(described(Effect::kPatch), R"(SETRANGE db=0 "k" "\x01v" offset=2)");
  EXPECT_EQ(described(Effect::kDeadline), R"(PERSIST db=0 "k")");
  EXPECT_EQ(described(Effect::kRemove, ValueType::kHash), R"(REMOVE db=0 "k" type=hash "v")");
  EXPECT_EQ(described(Effect::kSplice, ValueType::kList),
            R"(SPLICE db=0 "k" type=list index=2 count=3 "v")");
  EXPECT_EQ(described(Effect::kCopy), R"(COPY db=0 "k" from db=2 "\x01v")");
  EXPECT_EQ(described(Effect::kFlushDatabase), "FLUSHDB db=0");
  EXPECT_EQ(described(Effect::kSwapDatabases), "SWAPDB db=0 db=2");
  EXPECT_EQ(described(Effect::kFlushAll), "FLUSHALL");
}

std::string FrameOf(std::string_view payload) {
  ByteBuffer bytes;
  const size_t offset = BeginFrame(bytes);
  bytes.Append(payload);
  EndFrame({.kind = FrameKind::kLog, .records = 2, .sequence = 3, .detail = 4}, offset, bytes);
  SealFrames(offset, bytes);
  return std::string(bytes.view());
}

TEST(FrameTest, HasTheDocumentedLayoutAndTheStandardCrc32c) {
  const std::string frame = FrameOf("123456789");
  EXPECT_EQ(frame.substr(0, 36),
            "LOG_\2\0\0\0"
            "\x09\0\0\0\0\0\0\0"
            "\3\0\0\0\0\0\0\0"
            "\4\0\0\0\0\0\0\0"
            "\x83\x92\x06\xe3"sv);
  EXPECT_EQ(frame.substr(40), "123456789");
}

TEST(FrameTest, SaysExactlyHowFarTheLogWasSyncedOrNothing) {
  EXPECT_EQ(SyncMark(1, 3).substr(0, 24),
            "SYNC\0\0\0\0"
            "\0\0\0\0\0\2\0\0"
            "\3\0\0\0\0\0\0\0"sv);
  const auto synced_with = [](uint64_t unsynced) {
    return ReadFrameHeader(SyncMark(7, 7 + unsynced)).value_or(FrameHeader()).synced_sequence();
  };
  EXPECT_EQ(synced_with(0), 7);
  EXPECT_EQ(synced_with((1 << 24) - 2), 7);
  EXPECT_EQ(synced_with((1 << 24) - 1), 0);
  EXPECT_EQ(synced_with(1 << 24), 0);
}

TEST(FrameTest, IsTakenOnceItsLastByteHasArrived) {
  ByteBuffer input;
  for (const std::string_view payload : {"first", "", "third"}) {
    std::optional<Frame> taken;
    for (const char& byte : FrameOf(payload)) {
      ASSERT_FALSE(taken);
      input.Append({&byte, 1});
      taken = ValueOf(TakeFrame(input));
    }
    ASSERT_TRUE(taken);
    EXPECT_EQ(taken->payload(), payload);
    EXPECT_EQ(taken->header.end_sequence(), 5);
  }
}

TEST(FrameTest, AnyFlippedBitIsAnErrorAndNothingIsTaken) {
  const std::string frame = FrameOf("payload");
  for (size_t bit = 0; bit < 8 * frame.size(); ++bit) {
    ByteBuffer input;
    input.Append(frame);
    input.data()[bit / 8] ^= 1 << bit % 8;
    ASSERT_THAT(TakeFrame(input).status(), IsError(StatusCode::kDataLoss, "checksum")) << bit;
    ASSERT_EQ(input.size(), frame.size());
  }
}

}  // namespace
}  // namespace lapse
