#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "storage/table/ref.h"
#include "storage/values/collection.h"

namespace lapse {

// Names with values, in the order of the names' bytes. It holds a stream.
//
// They lie in blocks of a few kilobytes, which versions share. Each is stored without the start
// that it has in common with its block's first, since neighbours in a stream differ little.
class OrderedTable final : public Collection {
 public:
  // Returns whether to go on. The member lasts only for the call.
  using Visitor = absl::FunctionRef<bool(const Member&)>;

  size_t size() const override { return size_; }
  size_t memory_bytes() const override;
  bool slow_to_free() const override {
    return blocks_.size() > kQuickFrees || block_bytes_ > kQuickFreeBytes;
  }
  ObjectRef Clone() const override { return ObjectRef::Make<OrderedTable>(*this); }
  Edited Edit(const Change& change) override;
  uint64_t PackSome(uint64_t cursor, std::string& packed) const override;

  size_t block_count() const { return blocks_.size(); }
  std::optional<std::string> Find(std::string_view name) const;
  // Upwards, from the first name that is not below `from`.
  void Walk(std::string_view from, Visitor visit) const;
  // Downwards, from the last name that is not above `from`.
  void WalkBack(std::string_view from, Visitor visit) const;

 private:
  struct Block : Counted {
    // No name in it is lower, unless it is the first block.
    std::string base_name;
    std::string base_value;
    std::string records;
    size_t last_offset = 0;
    size_t count = 0;

    size_t memory_bytes() const;
  };
  class Cursor;

  Moved MoveParts(uint64_t cursor) override;
  size_t BlockFor(std::string_view name) const;
  // Each of these two returns whether anything changed.
  bool Put(const Member& member, size_t& added);
  bool Remove(std::string_view name);
  // Puts `record`, which may be empty, in the place of the `bytes` at `offset`, which may be none.
  void Splice(size_t index, size_t offset, size_t bytes, std::string_view record);
  void AddBlock(size_t index, const Member& first);
  void Split(size_t index);

  std::deque<Ref<Block>> blocks_;
  size_t size_ = 0;
  size_t block_bytes_ = 0;
};

}  // namespace lapse
