#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "common/text.h"

namespace lapse {

// Where a command writes its one answer. Each protocol implements it.
class Reply {
 public:
  // The most that a protocol adds around an item of an array.
  static constexpr size_t kItemBytes = 12;

  virtual ~Reply() = default;

  virtual void Status(std::string_view text) = 0;
  // `text` begins with a code such as ERR. It is never an item of an array.
  virtual void Error(std::string_view text) = 0;
  virtual void Integer(int64_t number) = 0;
  virtual void Bulk(std::string_view bytes) = 0;
  virtual void Nil() = 0;
  virtual void NilArray() { Nil(); }
  virtual void Double(double number) { Bulk(FormatDouble(number)); }
  // The items follow.
  virtual void Array(size_t items) = 0;
  // Keys and values follow in turn.
  virtual void Map(size_t pairs) = 0;

  void Ok() { Status("OK"); }
  void Count(size_t count) { Integer(static_cast<int64_t>(count)); }
  void Boolean(bool value) { Integer(value ? 1 : 0); }
};

}  // namespace lapse
