#include "storage/values/ordered_table.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace lapse {
namespace {

constexpr size_t kBlockRecords = 128;
constexpr size_t kBlockBytes = 4000;
// A record gives each shared length in one byte.
constexpr size_t kMostSharedBytes = 255;

size_t SharedBytes(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a.substr(0, kMostSharedBytes), b).in2 - b.begin();
}

void PackRest(std::string& record, std::string_view bytes, std::string_view base) {
  const size_t shared = SharedBytes(bytes, base);
  record.push_back(static_cast<char>(shared));
  PackItem(record, bytes.substr(shared));
}

// What a string has allocated, after the allocator's rounding.
size_t HeapBytesOf(const std::string& text) {
  return text.capacity() == std::string().capacity() ? 0
                                                     : text.capacity() + text.capacity() / 8 + 8;
}

}  // namespace

// Reads the records of one block.
class OrderedTable::Cursor {
 public:
  static std::string RecordOf(const Block& block, const Member& member) {
    std::string record;
    PackRest(record, member.name, block.base_name);
    PackRest(record, member.value, block.base_value);
    return record;
  }

  explicit Cursor(const Block& block, size_t offset = 0) : block_(block) { MoveTo(offset); }

  bool done() const { return offset_ == block_.records.size(); }
  size_t offset() const { return offset_; }
  size_t bytes() const { return end_ - offset_; }
  void Next() { MoveTo(end_); }

  void MoveTo(size_t offset) {
    offset_ = end_ = offset;
    if (done()) return;
    name_ = Read();
    value_ = Read();
  }

  // Goes to the first record whose name is not below `name`, and says whether it is equal.
  bool Seek(std::string_view name) {
    const size_t shared = SharedBytes(name, block_.base_name);
    const auto compare = [&] {
      if (name_.shared <= shared) return name_.rest.compare(name.substr(name_.shared));
      return std::string_view(block_.base_name).compare(name);
    };
    if (done()) return false;
    // Most are added at the end.
    MoveTo(block_.last_offset);
    if (compare() > 0) MoveTo(0);
    for (; !done(); Next()) {
      if (const int order = compare(); order >= 0) return order == 0;
    }
    return false;
  }

  // It lasts until the next call with these buffers.
  Member Get(std::string& name, std::string& value) const {
    return {name_.Whole(block_.base_name, name), value_.Whole(block_.base_value, value)};
  }
  std::string value() const {
    return block_.base_value.substr(0, value_.shared).append(value_.rest);
  }

 private:
  struct Shortened {
    size_t shared = 0;
    std::string_view rest;

    std::string_view Whole(const std::string& base, std::string& buffer) const {
      return shared == 0 ? rest : std::string_view(buffer.assign(base, 0, shared).append(rest));
    }
  };

  Shortened Read() {
    const auto shared = static_cast<uint8_t>(block_.records[end_]);
    PackedReader reader({block_.records.data() + end_ + 1, block_.records.size() - end_ - 1});
    const std::string_view rest = reader.Item();
    end_ += 1 + reader.offset();
    return {shared, rest};
  }

  const Block& block_;
  size_t offset_ = 0;
  size_t end_ = 0;
  Shortened name_;
  Shortened value_;
};

size_t OrderedTable::Block::memory_bytes() const {
  return sizeof(*this) + sizeof(void*) + HeapBytesOf(base_name) + HeapBytesOf(base_value) +
         HeapBytesOf(records);
}

size_t OrderedTable::memory_bytes() const {
  constexpr size_t kEmptyDequeBytes = 576;
  return sizeof(*this) + kEmptyDequeBytes + block_bytes_;
}

size_t OrderedTable::BlockFor(std::string_view name) const {
  const auto starts_by = [name](const Ref<Block>& block) { return block->base_name <= name; };
  if (starts_by(blocks_.back())) return blocks_.size() - 1;
  // All but the entries lie near the front, so the range doubles from there.
  size_t end = 1;
  while (end < blocks_.size() && starts_by(blocks_[end])) end *= 2;
  const auto begin = blocks_.begin();
  return std::partition_point(begin + end / 2 + 1, begin + std::min(end, blocks_.size()),
                              starts_by) -
         begin - 1;
}

std::optional<std::string> OrderedTable::Find(std::string_view name) const {
  if (blocks_.empty()) return std::nullopt;
  Cursor cursor(*blocks_[BlockFor(name)]);
  return cursor.Seek(name) ? std::optional(cursor.value()) : std::nullopt;
}

void OrderedTable::Walk(std::string_view from, Visitor visit) const {
  if (blocks_.empty()) return;
  std::string name;
  std::string value;
  const size_t first = BlockFor(from);
  for (size_t index = first; index < blocks_.size(); ++index) {
    Cursor cursor(*blocks_[index]);
    if (index == first) cursor.Seek(from);
    for (; !cursor.done(); cursor.Next()) {
      if (!visit(cursor.Get(name, value))) return;
    }
  }
}

void OrderedTable::WalkBack(std::string_view from, Visitor visit) const {
  if (blocks_.empty()) return;
  std::string name;
  std::string value;
  const size_t last = BlockFor(from);
  for (size_t index = last + 1; index-- > 0;) {
    const Block& block = *blocks_[index];
    Cursor cursor(block);
    size_t end = block.records.size();
    if (index == last) {
      if (cursor.Seek(from)) cursor.Next();
      end = cursor.offset();
    }
    // Often only the last is wanted, which needs no list of the others.
    if (end == block.records.size()) {
      cursor.MoveTo(end = block.last_offset);
      if (!visit(cursor.Get(name, value))) return;
    }
    absl::InlinedVector<size_t, kBlockRecords> offsets;
    for (cursor.MoveTo(0); cursor.offset() < end; cursor.Next()) offsets.push_back(cursor.offset());
    for (; !offsets.empty(); offsets.pop_back()) {
      cursor.MoveTo(offsets.back());
      if (!visit(cursor.Get(name, value))) return;
    }
  }
}

Edited OrderedTable::Edit(const Change& change) {
  Edited edited;
  for (PackedReader reader(change.value); !reader.done();) {
    if (change.effect == Effect::kAdd) {
      edited.changed |= Put(reader.Next(change.type), edited.members);
    } else if (Remove(reader.Item())) {
      edited = {edited.members + 1, true};
    }
  }
  return edited;
}

bool OrderedTable::Put(const Member& member, size_t& added) {
  if (blocks_.empty()) {
    AddBlock(0, member);
    ++added;
    ++size_;
    return true;
  }
  const size_t index = BlockFor(member.name);
  const Block& block = *blocks_[index];
  Cursor cursor(block);
  const bool found = cursor.Seek(member.name);
  const std::string record = Cursor::RecordOf(block, member);
  if (found && block.records.compare(cursor.offset(), cursor.bytes(), record) == 0) return false;
  added += found ? 0 : 1;
  size_ += found ? 0 : 1;
  const bool full =
      block.count >= kBlockRecords || block.records.size() + record.size() > kBlockBytes;
  // The first byte of a name gives its kind, and one of another kind would share nothing.
  if (cursor.done() && (full || record[0] == 0)) {
    AddBlock(index + 1, member);
    return true;
  }
  Splice(index, cursor.offset(), found ? cursor.bytes() : 0, record);
  if (full && (!found || blocks_[index]->records.size() > 2 * kBlockBytes)) Split(index);
  return true;
}

bool OrderedTable::Remove(std::string_view name) {
  if (blocks_.empty()) return false;
  const size_t index = BlockFor(name);
  Cursor cursor(*blocks_[index]);
  if (!cursor.Seek(name)) return false;
  --size_;
  if (blocks_[index]->count > 1) {
    Splice(index, cursor.offset(), cursor.bytes(), "");
    return true;
  }
  block_bytes_ -= blocks_[index]->memory_bytes();
  if (blocks_[index]->shared()) NoteLeftBehind(blocks_[index]->memory_bytes());
  blocks_.erase(blocks_.begin() + index);
  return true;
}

void OrderedTable::Splice(size_t index, size_t offset, size_t bytes, std::string_view record) {
  Ref<Block>& block = blocks_[index];
  block_bytes_ -= block->memory_bytes();
  if (block->shared()) {
    NoteLeftBehind(block->memory_bytes());
    block = Ref<Block>::Make(*block);
  }
  std::string& records = block->records;
  const bool is_last = offset + bytes == records.size();
  records.replace(offset, bytes, record);
  block->count += (record.empty() ? 0 : 1) - (bytes == 0 ? 0 : 1);
  if (!is_last) {
    block->last_offset += record.size() - bytes;
  } else if (!record.empty()) {
    block->last_offset = offset;
  } else {
    for (Cursor cursor(*block); !cursor.done(); cursor.Next()) block->last_offset = cursor.offset();
  }
  const bool filled =
      bytes == 0 && is_last &&
      (block->count == kBlockRecords || records.size() + record.size() > kBlockBytes);
  if (filled || records.size() < records.capacity() / 4) records.shrink_to_fit();
  block_bytes_ += block->memory_bytes();
}

void OrderedTable::AddBlock(size_t index, const Member& first) {
  Ref<Block> block = Ref<Block>::Make();
  block->base_name = first.name;
  block->base_value = first.value.substr(0, kMostSharedBytes);
  block->records = Cursor::RecordOf(*block, first);
  block->records.shrink_to_fit();
  block->count = 1;
  block_bytes_ += block->memory_bytes();
  blocks_.insert(blocks_.begin() + index, std::move(block));
}

// Both halves are made anew, so that each has a base that suits it.
void OrderedTable::Split(size_t index) {
  const Ref<Block> whole = blocks_[index];
  if (whole->count < 2) return;
  block_bytes_ -= whole->memory_bytes();
  blocks_.erase(blocks_.begin() + index);
  std::string name;
  std::string value;
  size_t next = index;
  size_t moved = 0;
  for (Cursor cursor(*whole); !cursor.done(); cursor.Next(), ++moved) {
    const Member member = cursor.Get(name, value);
    // A large one gets a block to itself, so that no edit has to move it.
    if (moved == 0 || moved == whole->count / 2 || cursor.bytes() > kBlockBytes ||
        blocks_[next - 1]->records.size() > kBlockBytes) {
      AddBlock(next++, member);
    } else {
      const Block& block = *blocks_[next - 1];
      Splice(next - 1, block.records.size(), 0, Cursor::RecordOf(block, member));
    }
  }
}

uint64_t OrderedTable::PackSome(uint64_t cursor, std::string& packed) const {
  const size_t enough = packed.size() + kPieceBytes;
  std::string name;
  std::string value;
  for (; cursor < blocks_.size() && packed.size() < enough; ++cursor) {
    for (Cursor record(*blocks_[cursor]); !record.done(); record.Next()) {
      PackMember(packed, ValueType::kStream, record.Get(name, value));
    }
  }
  return cursor < blocks_.size() ? cursor : 0;
}

Object::Moved OrderedTable::MoveParts(uint64_t cursor) {
  size_t bytes = 0;
  for (; cursor < blocks_.size() && bytes < kMovedBytes; ++cursor) {
    Ref<Block>& block = blocks_[cursor];
    bytes += std::min(block->memory_bytes(), kMovedBytes);
    if (block->memory_bytes() >= kMovedBytes) continue;
    block_bytes_ -= block->memory_bytes();
    block = Ref<Block>::Make(*block);
    block_bytes_ += block->memory_bytes();
  }
  return {cursor < blocks_.size() ? cursor : 0, bytes};
}

}  // namespace lapse
