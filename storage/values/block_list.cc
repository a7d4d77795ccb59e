#include "storage/values/block_list.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace lapse {

bool WalkPacked(std::string_view packed, size_t base, bool from_back, ListVisitor visit) {
  absl::InlinedVector<std::string_view, kMaxPackedMembers> items;
  for (PackedReader reader(packed); !reader.done();) items.push_back(reader.Item());
  for (size_t step = 0; step < items.size(); ++step) {
    const size_t index = from_back ? items.size() - 1 - step : step;
    if (!visit(base + index, items[index])) return false;
  }
  return true;
}

size_t BlockList::memory_bytes() const {
  constexpr size_t kEmptyDequeBytes = 576;
  return sizeof(*this) + kEmptyDequeBytes + blocks_.size() * sizeof(Block) + block_bytes_;
}

ObjectRef BlockList::Clone() const {
  ObjectRef clone = ObjectRef::Make<BlockList>();
  auto& list = *static_cast<BlockList*>(clone.get());
  list.blocks_ = blocks_;
  list.size_ = size_;
  for (const Block& block : list.blocks_) list.block_bytes_ += block.packed.capacity();
  return clone;
}

Edited BlockList::Edit(const Change& change) {
  const size_t removed = change.count > 0 && change.offset < size_ ? Remove(change) : 0;
  const bool inserts = change.effect == Effect::kSplice && !change.value.empty();
  if (inserts) Insert(change.offset, change.value);
  return {removed, removed > 0 || inserts};
}

uint64_t BlockList::PackSome(uint64_t cursor, std::string& packed) const {
  const size_t enough = packed.size() + kPieceBytes;
  while (cursor < blocks_.size() && packed.size() < enough) packed += blocks_[cursor++].packed;
  return cursor < blocks_.size() ? cursor : 0;
}

void BlockList::Walk(bool from_back, ListVisitor visit) const {
  size_t passed = 0;
  for (size_t step = 0; step < blocks_.size(); ++step) {
    const Block& block = blocks_[from_back ? blocks_.size() - 1 - step : step];
    const size_t base = from_back ? size_ - passed - block.items : passed;
    if (!WalkPacked(block.packed, base, from_back, visit)) return;
    passed += block.items;
  }
}

void BlockList::AppendRange(size_t first, size_t count,
                            std::vector<std::string_view>& items) const {
  if (count == 0) return;
  for (Place place = Locate(first); count > 0; place = {place.block + 1, 0}) {
    PackedReader reader(blocks_[place.block].packed);
    for (reader.Skip(place.item); !reader.done() && count > 0; --count) {
      items.push_back(reader.Item());
    }
  }
}

BlockList::Place BlockList::Locate(size_t index) const {
  if (index <= size_ / 2) {
    auto block = blocks_.begin();
    for (; index >= block->items; ++block) index -= block->items;
    return {static_cast<size_t>(block - blocks_.begin()), index};
  }
  auto block = blocks_.end();
  size_t base = size_;
  while (base > index) base -= (--block)->items;
  return {static_cast<size_t>(block - blocks_.begin()), index - base};
}

void BlockList::Insert(size_t index, std::string_view packed) {
  const bool at_back = index == size_;
  Place place{0, 0};
  if (size_ > 0) place = at_back ? Place{blocks_.size() - 1, blocks_.back().items} : Locate(index);
  if (size_ == 0 || ((at_back || index == 0) && blocks_[place.block].full())) {
    place = {at_back ? blocks_.size() : 0, 0};
    block_bytes_ += blocks_.emplace(blocks_.begin() + place.block)->packed.capacity();
  }
  Block& block = blocks_[place.block];
  PackedReader reader(block.packed);
  if (!at_back) reader.Skip(place.item);
  block_bytes_ -= block.packed.capacity();
  block.packed.insert(at_back ? block.packed.size() : reader.offset(), packed);
  const size_t added = CountMembers(ValueType::kList, packed);
  block.items += added;
  size_ += added;
  const bool oversized =
      block.items > kMaxPackedMembers || block.packed.size() > 2 * kMaxPackedValueBytes;
  if (oversized && block.items > 1) return CutUp(place.block);
  if (block.full()) block.packed.shrink_to_fit();
  block_bytes_ += block.packed.capacity();
}

// Into equal parts, or inserts at one place would each leave a block of one item.
void BlockList::CutUp(size_t block) {
  const Block whole = std::move(blocks_[block]);
  const auto share = [](size_t total, size_t most) {
    const size_t parts = (total + most - 1) / most;
    return (total + parts - 1) / parts;
  };
  const size_t most_items = share(whole.items, kMaxPackedMembers);
  const size_t most_bytes = share(whole.packed.size(), kMaxPackedValueBytes);
  std::vector<Block> parts;
  for (PackedReader reader(whole.packed); !reader.done();) {
    const size_t start = reader.offset();
    size_t items = 1;
    for (reader.Item(); !reader.done() && items < most_items; ++items) {
      PackedReader ahead = reader;
      ahead.Item();
      if (ahead.offset() - start > most_bytes) break;
      reader = ahead;
    }
    parts.emplace_back(whole.packed.substr(start, reader.offset() - start), items);
    block_bytes_ += parts.back().packed.capacity();
  }
  blocks_.insert(blocks_.erase(blocks_.begin() + block), std::make_move_iterator(parts.begin()),
                 std::make_move_iterator(parts.end()));
}

size_t BlockList::Remove(const Change& change) {
  const bool splices = change.effect == Effect::kSplice;
  const Place first = Locate(change.offset);
  const auto begin = blocks_.begin() + first.block;
  auto block = begin;
  size_t removed = 0;
  Change part = change;
  if (splices) part.value = {};
  for (part.offset = first.item; block != blocks_.end() && removed < change.count; ++block) {
    part.count = std::min(change.count - removed, block->items - part.offset);
    const bool whole = splices && part.count == block->items;
    const size_t here = whole ? part.count : EditPacked(block->packed, part).members;
    removed += here;
    block->items -= here;
    block_bytes_ -= block->packed.capacity();
    if (block->items > 0) {
      if (block->packed.size() < block->packed.capacity() / 4) block->packed.shrink_to_fit();
      block_bytes_ += block->packed.capacity();
    }
    part.offset = 0;
  }
  const auto is_empty = [](const Block& edited) { return edited.items == 0; };
  blocks_.erase(std::remove_if(begin, block, is_empty), block);
  size_ -= removed;
  return removed;
}

}  // namespace lapse
