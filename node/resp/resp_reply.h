#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "common/byte_buffer.h"
#include "node/commands/reply.h"

namespace lapse {

// Writes replies in RESP2.
class RespReply final : public Reply {
 public:
  explicit RespReply(ByteBuffer& out) : out_(out) {}

  void Status(std::string_view text) override { Line('+', text); }
  void Error(std::string_view text) override { Line('-', text); }
  void Integer(int64_t number) override { Number(':', number); }
  void Nil() override { out_.Append("$-1\r\n"); }
  void NilArray() override { out_.Append("*-1\r\n"); }
  void Array(size_t items) override { Number('*', static_cast<int64_t>(items)); }
  void Map(size_t pairs) override { Array(2 * pairs); }

  void Bulk(std::string_view bytes) override {
    char* next = out_.Room(kNumberLineBytes + bytes.size() + 2);
    next = PutNumber(next, '$', static_cast<int64_t>(bytes.size()));
    out_.CommitUpTo(EndLine(std::copy(bytes.begin(), bytes.end(), next)));
  }

 private:
  static constexpr size_t kNumberLineBytes = 23;

  static char* EndLine(char* next) { return std::copy_n("\r\n", 2, next); }

  static char* PutNumber(char* next, char type, int64_t number) {
    *next = type;
    return EndLine(std::to_chars(next + 1, next + kNumberLineBytes, number).ptr);
  }

  void Number(char type, int64_t number) {
    out_.CommitUpTo(PutNumber(out_.Room(kNumberLineBytes), type, number));
  }

  // An error may quote a client's bytes, which must not be able to end the line.
  void Line(char type, std::string_view text) {
    char* next = out_.Room(text.size() + 3);
    *next++ = type;
    for (const char byte : text) *next++ = byte == '\r' || byte == '\n' ? ' ' : byte;
    out_.CommitUpTo(EndLine(next));
  }

  ByteBuffer& out_;
};

}  // namespace lapse
