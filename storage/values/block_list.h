#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "storage/values/collection.h"
#include "storage/values/list_block.h"

namespace lapse {

// Gets each item with its index, and says whether to go on.
using ListVisitor = absl::FunctionRef<bool(size_t index, std::string_view item)>;

// Walks items whose indexes begin at `base`. False if `visit` stopped it.
bool WalkPacked(std::string_view packed, size_t base, bool from_back, ListVisitor visit);

// A long list, as a row of packed blocks. Work at either end takes constant
// time, and reaching an index takes a step for each block from the nearer end.
// Its versions share blocks.
class BlockList final : public Collection {
 public:
  size_t size() const override { return size_; }
  size_t memory_bytes() const override;
  bool slow_to_free() const override {
    return blocks_.size() > kQuickFrees || block_bytes_ > kQuickFreeBytes;
  }
  ObjectRef Clone() const override { return ObjectRef::Make<BlockList>(*this); }
  Edited Edit(const Change& change) override;
  uint64_t PackSome(uint64_t cursor, std::string& packed) const override;

  void Walk(bool from_back, ListVisitor visit) const;
  // Requires: there are that many from `first` on.
  void AppendRange(size_t first, size_t count, std::vector<std::string_view>& items) const;

 private:
  struct Place {
    size_t block;
    size_t item;
  };

  Moved MoveParts(uint64_t cursor) override;
  // Requires: `index` is below size().
  Place Locate(size_t index) const;
  void Insert(size_t index, std::string_view packed);
  // Makes a kSplice or kRemoveEqual change, apart from what it inserts.
  size_t Remove(const Change& change);
  // The same within one block, unless that would take all its items. Returns how many it takes.
  size_t RemoveFrom(ListBlock& block, const Change& part);

  // Adds as many blocks as the items need, before the one at `block`.
  void AddBlocks(size_t block, std::string_view packed, size_t items);
  // ListBlock::Replace(), with the accounts kept.
  void Replace(ListBlock& block, size_t offset, size_t bytes, std::string_view with, size_t items);
  // For a block that is about to be changed or removed.
  void Uncount(const ListBlock& block);

  std::deque<ListBlock> blocks_;  // None is empty.
  size_t size_ = 0;
  size_t block_bytes_ = 0;
};

}  // namespace lapse
