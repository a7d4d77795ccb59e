#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "common/text.h"
#include "lapse/v1/cache.pb.h"

namespace lapse {

class Object;

// An error that programs tell from others. RESP sends only the text, and gRPC all, as a v1::Error.
struct TypedError {
  v1::ErrorReason reason;
  std::string_view text;
  std::optional<absl::Duration> staleness = std::nullopt;
  const v1::Position* position = nullptr;
};

// Where a command writes its one answer. Each protocol implements it.
class Reply {
 public:
  // The most that a protocol adds around an item of an array.
  static constexpr size_t kItemBytes = 12;

  virtual ~Reply() = default;

  // About this much follows, and no more. A buffer that grew instead would be copied.
  virtual void Reserve(size_t /*bytes*/) {}

  virtual void Status(std::string_view text) = 0;
  // `text` begins with a word such as ERR. In an EXEC or a script it may be an item of an array.
  virtual void Error(std::string_view text) = 0;
  virtual void Typed(const TypedError& error) { Error(error.text); }
  virtual void Integer(int64_t number) = 0;
  virtual void Bulk(std::string_view bytes) = 0;
  // The same for bytes that lie in `owner`, of which it may keep a reference for a moment.
  virtual void SharedBulk(std::string_view bytes, Object& /*owner*/) { Bulk(bytes); }
  // One string, of `bytes` in all.
  virtual void JoinedBulk(std::span<const std::string_view> pieces, size_t bytes) {
    std::string joined;
    joined.reserve(bytes);
    for (const std::string_view piece : pieces) joined += piece;
    Bulk(joined);
  }
  virtual void Nil() = 0;
  virtual void NilArray() { Nil(); }
  virtual void Double(double number) { Bulk(FormatDouble(number)); }
  // The items follow.
  virtual void Array(size_t items) = 0;
  // Keys and values follow in turn.
  virtual void Map(size_t pairs) = 0;

  // The types that only RESP3 tells apart.
  virtual bool resp3() const { return false; }
  virtual void Set(size_t items) { Array(items); }
  virtual void Push(size_t items) { Array(items); }
  virtual void Verbatim(std::string_view text) { Bulk(text); }
  virtual void Truth(bool value) { Boolean(value); }
  virtual void BigNumber(std::string_view digits) { Bulk(digits); }

  void Ok() { Status("OK"); }
  void Count(size_t count) { Integer(static_cast<int64_t>(count)); }
  // An integer in every protocol, as commands answer yes and no.
  void Boolean(bool value) { Integer(value ? 1 : 0); }
};

}  // namespace lapse
