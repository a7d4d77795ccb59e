#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "common/byte_buffer.h"
#include "node/commands/reply.h"

namespace lapse::scripts {

// A reply on its way into Lua or out of it. Going through here, no command is under way when Lua
// raises an error, and no client gets half a reply.
class RecordedReply final : public Reply {
 public:
  // Larger buffers are given back between replies.
  static constexpr size_t kKeptBytes = size_t{64} << 10;

  enum class Kind : uint8_t {
    kStatus,
    kError,
    kBulk,
    kVerbatim,
    kBigNumber,
    kInteger,
    kDouble,
    kTruth,
    kNil,
    kArray,
    kMap,
    kSet,
  };
  struct Part {
    Kind kind;
    // The size of a string or a collection, or the bits of a double.
    int64_t number;

    bool is_string() const { return kind <= Kind::kBigNumber; }
    double real() const { return std::bit_cast<double>(number); }
  };

  // Gives the parts in the order in which they were written.
  class Reader {
   public:
    explicit Reader(const RecordedReply& reply)
        : next_(reply.parts_.data()), bytes_(reply.bytes_.view()) {}

    Part Next() {
      const Part part = *next_++;
      bytes_.remove_prefix(text_bytes_);
      text_bytes_ = part.is_string() ? part.number : 0;
      return part;
    }
    // Of the last part.
    std::string_view text() const { return bytes_.substr(0, text_bytes_); }

   private:
    const Part* next_;
    std::string_view bytes_;
    size_t text_bytes_ = 0;
  };

  // Forgets the last reply. Past `room_bytes` the next is only measured, and cannot be read.
  void Begin(bool resp3, size_t room_bytes);

  void Status(std::string_view text) override { AddString(Kind::kStatus, text); }
  void Error(std::string_view text) override { AddString(Kind::kError, text); }
  void Bulk(std::string_view bytes) override { AddString(Kind::kBulk, bytes); }
  void Integer(int64_t number) override { Add(Kind::kInteger, number); }
  void Nil() override { Add(Kind::kNil, 0); }
  void Array(size_t items) override { Add(Kind::kArray, static_cast<int64_t>(items)); }
  void Verbatim(std::string_view text) override;
  void BigNumber(std::string_view digits) override;
  void Double(double number) override;
  void Truth(bool value) override;
  void Map(size_t pairs) override;
  void Set(size_t items) override;
  bool resp3() const override { return resp3_; }

  // For a collection whose size is known only once its items have been written.
  size_t part_count() const { return parts_.size(); }
  void SetSize(size_t part, int64_t size) { parts_[part].number = size; }

  bool overflowed() const { return memory_bytes_ > room_bytes_; }
  // At least what it takes in any protocol that has a limit on that.
  size_t memory_bytes() const { return memory_bytes_; }
  bool is_error() const { return parts_.front().kind == Kind::kError; }
  // With `ascii_lines`, the other bytes of a status are escaped.
  void Replay(Reply& reply, bool ascii_lines) const;

 private:
  bool Add(Kind kind, int64_t number, size_t text_bytes = 0);
  void AddString(Kind kind, std::string_view text);

  std::vector<Part> parts_;
  ByteBuffer bytes_;
  bool resp3_ = false;
  size_t room_bytes_ = 0;
  size_t memory_bytes_ = 0;
};

}  // namespace lapse::scripts
