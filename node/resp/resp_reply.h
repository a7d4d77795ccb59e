#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "common/byte_buffer.h"
#include "node/exec/reply.h"
#include "node/resp/zero_copy_value.h"

namespace lapse {

// Writes replies in RESP2 or RESP3.
class RespReply final : public Reply {
 public:
  explicit RespReply(ByteBuffer& out) : RespReply(out, kResp2) {}
  // It follows `protocol`, which HELLO changes before it answers. It may begin `zero_copy`.
  RespReply(ByteBuffer& out, const uint8_t& protocol, ZeroCopyValue* zero_copy = nullptr)
      : out_(out), protocol_(protocol), zero_copy_(zero_copy) {}

  void Reserve(size_t bytes) override {
    // With the slack, a second call for the same reply finds room.
    if (out_.room() < bytes + 2 * kNumberLineBytes) out_.Room(bytes + kReserveSlackBytes);
  }

  void Status(std::string_view text) override { Line('+', text); }
  void Error(std::string_view text) override { Line('-', text); }
  void Integer(int64_t number) override { Number(':', number); }
  void Nil() override { out_.Append(resp3() ? "_\r\n" : "$-1\r\n"); }
  void NilArray() override { out_.Append(resp3() ? "_\r\n" : "*-1\r\n"); }
  void Array(size_t items) override { Open('*', items); }

  bool resp3() const override { return protocol_ == 3; }
  void Map(size_t pairs) override { resp3() ? Open('%', pairs) : Array(2 * pairs); }
  void Set(size_t items) override { Open(resp3() ? '~' : '*', items); }
  void Double(double number) override { Numeral(',', FormatDouble(number)); }
  void BigNumber(std::string_view digits) override { Numeral('(', digits); }
  void Truth(bool value) override { resp3() ? Line('#', value ? "t" : "f") : Boolean(value); }

  void Push(size_t items) override {
    ++pushes_;
    Open(resp3() ? '>' : '*', items);
  }
  size_t pushes() const { return pushes_; }

  void Verbatim(std::string_view text) override {
    if (!resp3()) return Bulk(text);
    constexpr std::string_view kFormat = "txt:";
    Open('=', kFormat.size() + text.size());
    for (const std::string_view part : {kFormat, text, {"\r\n"}}) out_.Append(part);
  }

  void Bulk(std::string_view bytes) override {
    char* next = out_.Room(kNumberLineBytes + bytes.size() + 2);
    next = PutNumber(next, '$', static_cast<int64_t>(bytes.size()));
    out_.CommitUpTo(EndLine(std::copy(bytes.begin(), bytes.end(), next)));
  }

  void JoinedBulk(std::span<const std::string_view> pieces, size_t bytes) override {
    out_.Room(kNumberLineBytes + bytes + 2);
    Open('$', bytes);
    for (const std::string_view piece : pieces) out_.Append(piece);
    out_.Append("\r\n");
  }

  void SharedBulk(std::string_view bytes, Object& owner) override {
    if (zero_copy_ == nullptr || *zero_copy_ || bytes.size() > ZeroCopyValue::kMaxBytes) {
      return Bulk(bytes);
    }
    Open('$', bytes.size());
    zero_copy_->Begin(bytes, owner, 2, out_);
    out_.Append("\r\n");
  }

 private:
  static constexpr uint8_t kResp2 = 2;
  static constexpr size_t kNumberLineBytes = 23;
  static constexpr size_t kReserveSlackBytes = 1024;

  static char* EndLine(char* next) { return std::copy_n("\r\n", 2, next); }

  static char* PutNumber(char* next, char type, int64_t number) {
    *next = type;
    return EndLine(std::to_chars(next + 1, next + kNumberLineBytes, number).ptr);
  }

  void Number(char type, int64_t number) {
    out_.CommitUpTo(PutNumber(out_.Room(kNumberLineBytes), type, number));
  }

  void Open(char type, size_t size) { Number(type, static_cast<int64_t>(size)); }
  void Numeral(char type, std::string_view text) { resp3() ? Line(type, text) : Bulk(text); }

  // An error may quote a client's bytes, which must not be able to end the line.
  void Line(char type, std::string_view text) {
    char* next = out_.Room(text.size() + 3);
    *next++ = type;
    for (const char byte : text) *next++ = byte == '\r' || byte == '\n' ? ' ' : byte;
    out_.CommitUpTo(EndLine(next));
  }

  ByteBuffer& out_;
  const uint8_t& protocol_;
  ZeroCopyValue* zero_copy_;
  size_t pushes_ = 0;
};

}  // namespace lapse
