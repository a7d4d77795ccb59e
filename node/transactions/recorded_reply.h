#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "common/byte_buffer.h"
#include "node/commands/reply.h"

namespace lapse {

// Keeps replies, so that they can be measured, and given in another order than they were made.
class RecordedReply final : public Reply {
 public:
  explicit RecordedReply(bool resp3) : resp3_(resp3) {}

  void Status(std::string_view text) override { AddText(Kind::kStatus, text); }
  void Error(std::string_view text) override { AddText(Kind::kError, text); }
  void Bulk(std::string_view bytes) override { AddText(Kind::kBulk, bytes); }
  void Verbatim(std::string_view text) override { AddText(Kind::kVerbatim, text); }
  void BigNumber(std::string_view digits) override { AddText(Kind::kBigNumber, digits); }
  void Integer(int64_t number) override { Add(Kind::kInteger, number); }
  void Double(double number) override { Add(Kind::kDouble, std::bit_cast<uint64_t>(number)); }
  void Truth(bool value) override { Add(Kind::kTruth, value ? 1 : 0); }
  void Nil() override { Add(Kind::kNil, 0); }
  void NilArray() override { Add(Kind::kNilArray, 0); }
  void Array(size_t items) override { Add(Kind::kArray, items); }
  void Map(size_t pairs) override { Add(Kind::kMap, pairs); }
  void Set(size_t items) override { Add(Kind::kSet, items); }
  void Push(size_t items) override { Add(Kind::kPush, items); }
  bool resp3() const override { return resp3_; }

  // In bytes. The offsets below are sizes that it has had.
  size_t size() const { return bytes_.size(); }
  void Truncate(size_t offset) { bytes_.Truncate(offset); }
  void Play(size_t begin, size_t end, Reply& reply) const;
  // Requires: it holds one error and nothing else.
  std::string_view error() const { return bytes_.view().substr(kHeadBytes); }

 private:
  enum class Kind : uint8_t {
    // The number of these is the length of a text that follows.
    kStatus,
    kError,
    kBulk,
    kVerbatim,
    kBigNumber,

    kInteger,
    kDouble,
    kTruth,
    kNil,
    kNilArray,
    kArray,
    kMap,
    kSet,
    kPush,
  };
  static constexpr size_t kHeadBytes = sizeof(Kind) + sizeof(uint64_t);

  void Add(Kind kind, uint64_t number);
  void AddText(Kind kind, std::string_view text);
  static void PlayOne(Kind kind, uint64_t number, std::string_view text, Reply& reply);

  bool resp3_;
  ByteBuffer bytes_;
};

}  // namespace lapse
