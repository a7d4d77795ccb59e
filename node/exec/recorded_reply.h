#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "common/byte_buffer.h"
#include "node/exec/reply.h"

namespace lapse {

// Keeps replies, so that they can be measured, read or given later. An offset is a size() that it
// has had.
class RecordedReply final : public Reply {
 public:
  enum class Kind : uint64_t {
    // These have a text.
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
  struct Part {
    Kind kind;
    // The size of a text or a collection, or the bits of a double.
    int64_t number;
    std::string_view text;

    double real() const { return std::bit_cast<double>(number); }
  };

  // Gives the parts in the order in which they were written. Requires: they have not overflowed.
  class Reader {
   public:
    explicit Reader(const RecordedReply& reply) : rest_(reply.bytes_.view()) {}

    Part Next();

   private:
    friend class RecordedReply;

    std::string_view rest_;
  };

  // Larger buffers are given back by Restart().
  static constexpr size_t kKeptBytes = size_t{64} << 10;

  explicit RecordedReply(bool resp3 = false) : resp3_(resp3) {}

  // Forgets what it holds. What then passes `room_bytes` is only measured.
  void Restart(bool resp3, size_t room_bytes);

  void Status(std::string_view text) override { AddText(Kind::kStatus, text); }
  void Error(std::string_view text) override { AddText(Kind::kError, text); }
  void Typed(const TypedError& error) override {
    reason_ = error.reason;
    Error(error.text);
  }
  void Bulk(std::string_view bytes) override { AddText(Kind::kBulk, bytes); }
  void JoinedBulk(std::span<const std::string_view> pieces, size_t bytes) override;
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

  // In bytes, and no fewer than it takes over gRPC.
  size_t size() const { return size_; }
  bool overflowed() const { return size_ > room_bytes_; }
  // Of the last typed error, once. The parts keep only its text.
  v1::ErrorReason TakeReason() { return std::exchange(reason_, {}); }

  // The rest require that it has not overflowed.
  Part front() const { return Reader(*this).Next(); }
  // For a collection whose size is known only once its items have been written.
  void SetItemCount(size_t offset, size_t count);
  void Truncate(size_t offset);
  void Play(size_t begin, size_t end, Reply& reply) const;

 private:
  struct Head {
    Kind kind;
    uint64_t number;
  };

  void Add(Kind kind, uint64_t number, std::string_view text = {});
  void AddText(Kind kind, std::string_view text) { Add(kind, text.size(), text); }

  bool resp3_;
  v1::ErrorReason reason_{};
  size_t room_bytes_ = SIZE_MAX;
  size_t size_ = 0;
  ByteBuffer bytes_;
};

}  // namespace lapse
