#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "lapse/v1/cache.pb.h"
#include "node/exec/reply.h"

namespace lapse {

// Writes a reply as a Value.
class ValueReply final : public Reply {
 public:
  explicit ValueReply(v1::Value& root) : root_(root) {}

  void Status(std::string_view text) override;
  void Error(std::string_view text) override { Typed({{}, text}); }
  void Typed(const TypedError& error) override;
  void Integer(int64_t number) override { Next().set_integer(number); }
  void Nil() override { Next().clear_kind(); }
  void Array(size_t items) override { Open(*Next().mutable_array(), items); }
  void Map(size_t pairs) override { Open(*Next().mutable_map(), 2 * pairs); }
  void Bulk(std::string_view bytes) override;
  void JoinedBulk(std::span<const std::string_view> pieces, size_t bytes) override;

  const absl::Status& status() const { return status_; }
  // Of strings and arrays, as Call::CheckArraySize() counts them.
  size_t bytes() const { return bytes_; }

 private:
  struct OpenList {
    v1::ValueList* list;
    size_t items_left;
  };

  v1::Value& Next();
  void Open(v1::ValueList& list, size_t items);

  v1::Value& root_;
  std::vector<OpenList> open_;
  absl::Status status_;
  size_t bytes_ = 0;
};

}  // namespace lapse
