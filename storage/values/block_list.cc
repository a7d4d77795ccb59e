#include "storage/values/block_list.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace lapse {
namespace {

bool FitsInBlock(size_t items, size_t bytes) {
  return items <= kMaxPackedMembers && bytes <= ListBlock::kMaxBytes;
}

// Into equal parts, or inserts at one place would each leave a block of one item.
std::vector<ListBlock> CutUp(std::string_view packed, size_t total_items) {
  const auto share = [](size_t total, size_t most) {
    const size_t parts = (total + most - 1) / most;
    return (total + parts - 1) / parts;
  };
  const size_t most_items = share(total_items, kMaxPackedMembers);
  const size_t most_bytes = share(packed.size(), kMaxPackedValueBytes);
  std::vector<ListBlock> parts;
  for (PackedReader reader(packed); !reader.done();) {
    const size_t start = reader.offset();
    size_t items = 1;
    for (reader.Item(); !reader.done() && items < most_items; ++items) {
      PackedReader ahead = reader;
      ahead.Item();
      if (ahead.offset() - start > most_bytes) break;
      reader = ahead;
    }
    parts.emplace_back(packed.substr(start, reader.offset() - start), items);
  }
  return parts;
}

}  // namespace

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
  return sizeof(*this) + kEmptyDequeBytes + block_bytes_;
}

Edited BlockList::Edit(const Change& change) {
  const size_t removed = change.count > 0 && change.offset < size_ ? Remove(change) : 0;
  const bool inserts = change.effect == Effect::kSplice && !change.value.empty();
  if (inserts) Insert(change.offset, change.value);
  return {removed, removed > 0 || inserts};
}

uint64_t BlockList::PackSome(uint64_t cursor, std::string& packed) const {
  const size_t enough = packed.size() + kPieceBytes;
  while (cursor < blocks_.size() && packed.size() < enough) packed += blocks_[cursor++].packed();
  return cursor < blocks_.size() ? cursor : 0;
}

Object::Moved BlockList::MoveParts(uint64_t cursor) {
  size_t bytes = 0;
  for (; cursor < blocks_.size() && bytes < kMovedBytes; ++cursor) {
    ListBlock& block = blocks_[cursor];
    if (block.memory_bytes() < kMovedBytes) block.Move();
    bytes += std::min(block.memory_bytes(), kMovedBytes);
  }
  return {cursor < blocks_.size() ? cursor : 0, bytes};
}

void BlockList::Walk(bool from_back, ListVisitor visit) const {
  size_t passed = 0;
  for (size_t step = 0; step < blocks_.size(); ++step) {
    const ListBlock& block = blocks_[from_back ? blocks_.size() - 1 - step : step];
    const size_t base = from_back ? size_ - passed - block.items() : passed;
    if (!WalkPacked(block.packed(), base, from_back, visit)) return;
    passed += block.items();
  }
}

void BlockList::AppendRange(size_t first, size_t count,
                            std::vector<std::string_view>& items) const {
  if (count == 0) return;
  for (Place place = Locate(first); count > 0; place = {place.block + 1, 0}) {
    PackedReader reader(blocks_[place.block].packed());
    for (reader.Skip(place.item); !reader.done() && count > 0; --count) {
      items.push_back(reader.Item());
    }
  }
}

BlockList::Place BlockList::Locate(size_t index) const {
  if (index <= size_ / 2) {
    auto block = blocks_.begin();
    for (; index >= block->items(); ++block) index -= block->items();
    return {static_cast<size_t>(block - blocks_.begin()), index};
  }
  auto block = blocks_.end();
  size_t base = size_;
  while (base > index) base -= (--block)->items();
  return {static_cast<size_t>(block - blocks_.begin()), index - base};
}

void BlockList::Insert(size_t index, std::string_view packed) {
  const size_t added = CountMembers(ValueType::kList, packed);
  Place place = index == size_ ? Place{blocks_.size(), 0} : Locate(index);
  size_ += added;
  // At either end, and before a large item, no full block is touched.
  if (index == 0) {
    if (blocks_.empty() || !blocks_.front().Takes(packed.size())) {
      return AddBlocks(0, packed, added);
    }
  } else if (place.block == blocks_.size() ||
             blocks_[place.block].packed().size() > ListBlock::kMaxBytes) {
    const ListBlock& previous = blocks_[place.block - 1];
    if (!previous.Takes(packed.size())) return AddBlocks(place.block, packed, added);
    place = {place.block - 1, previous.items()};
  }
  ListBlock& block = blocks_[place.block];
  const std::string_view old = block.packed();
  PackedReader reader(old);
  if (place.item < block.items()) reader.Skip(place.item);
  const size_t offset = place.item < block.items() ? reader.offset() : old.size();
  const size_t items = block.items() + added;
  if (FitsInBlock(items, old.size() + packed.size())) {
    return Replace(block, offset, 0, packed, items);
  }
  std::string whole(old);
  whole.insert(offset, packed);
  Uncount(block);
  blocks_.erase(blocks_.begin() + place.block);
  AddBlocks(place.block, whole, items);
}

size_t BlockList::Remove(const Change& change) {
  const Place first = Locate(change.offset);
  const auto begin = blocks_.begin() + first.block;
  auto block = begin;
  auto kept_end = begin;
  size_t removed = 0;
  Change part = change;
  for (part.offset = first.item; block != blocks_.end() && removed < change.count; ++block) {
    const size_t items = block->items();
    part.count = std::min(change.count - removed, items - part.offset);
    const size_t here = RemoveFrom(*block, part);
    here == items ? Uncount(*block) : std::iter_swap(kept_end++, block);
    removed += here;
    part.offset = 0;
  }
  blocks_.erase(kept_end, block);
  size_ -= removed;
  return removed;
}

size_t BlockList::RemoveFrom(ListBlock& block, const Change& part) {
  PackedReader reader(block.packed());
  reader.Skip(part.offset);
  if (part.effect == Effect::kSplice) {
    if (part.count == block.items()) return part.count;
    const size_t start = reader.offset();
    reader.Skip(part.count);
    Replace(block, start, reader.offset() - start, "", block.items() - part.count);
    return part.count;
  }
  // Only a block that changes is copied.
  const std::string_view unwanted = PackedReader(part.value).Item();
  while (reader.Item() != unwanted) {
    if (reader.done()) return 0;
  }
  if (block.items() == 1) return 1;
  std::string kept(block.packed());
  const size_t removed = EditPacked(kept, part).members;
  if (!kept.empty()) Replace(block, 0, block.packed().size(), kept, block.items() - removed);
  return removed;
}

void BlockList::AddBlocks(size_t block, std::string_view packed, size_t items) {
  if (FitsInBlock(items, packed.size())) {
    block_bytes_ += blocks_.emplace(blocks_.begin() + block, packed, items)->memory_bytes();
    return;
  }
  std::vector<ListBlock> parts = CutUp(packed, items);
  for (const ListBlock& part : parts) block_bytes_ += part.memory_bytes();
  blocks_.insert(blocks_.begin() + block, std::make_move_iterator(parts.begin()),
                 std::make_move_iterator(parts.end()));
}

void BlockList::Replace(ListBlock& block, size_t offset, size_t bytes, std::string_view with,
                        size_t items) {
  Uncount(block);
  block.Replace(offset, bytes, with, items);
  block_bytes_ += block.memory_bytes();
}

void BlockList::Uncount(const ListBlock& block) {
  block_bytes_ -= block.memory_bytes();
  if (block.shared()) NoteLeftBehind(block.memory_bytes());
}

}  // namespace lapse
