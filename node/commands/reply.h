#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace lapse {

// Where a command writes its one answer. Each protocol implements it.
class Reply {
 public:
  virtual ~Reply() = default;

  virtual void Status(std::string_view text) = 0;
  // `text` begins with a code such as ERR. It is never an item of an array.
  virtual void Error(std::string_view text) = 0;
  virtual void Integer(int64_t number) = 0;
  virtual void Bulk(std::string_view bytes) = 0;
  virtual void Nil() = 0;
  // The items follow.
  virtual void Array(size_t items) = 0;
  // Keys and values follow in turn.
  virtual void Map(size_t pairs) = 0;

  void Ok() { Status("OK"); }
  void Boolean(bool value) { Integer(value ? 1 : 0); }
};

}  // namespace lapse
