#include "storage/values/member_table.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#include "common/check.h"
#include "common/system_memory.h"
#include "storage/table/large_string.h"

namespace lapse {
namespace {

size_t BytesOf(Entry* entry) {
  return malloc_usable_size(entry) + (entry->boxed() ? entry->object()->memory_bytes() : 0);
}

// See Entry::KeepHash().
size_t HashBytesFor(std::string_view name) {
  return name.size() > Entry::kMaxPackedBytes ? sizeof(uint64_t) : 0;
}

void Free(Entry* entry) {
  ObjectRef::Adopt(entry->object());
  std::free(entry);
}

}  // namespace

MemberTable::~MemberTable() { table_.Release(Free); }

size_t MemberTable::memory_bytes() const {
  return sizeof(*this) + table_.memory_bytes() + entry_bytes_;
}

ObjectRef MemberTable::Clone() const {
  // Each version may come to hold an entry. The margin is for other threads that are here too. So
  // many fit in memory only if they are small, since each counts in full.
  constexpr size_t kMaxVersions = Entry::kMaxHolders - 4096;
  if (version_count() < kMaxVersions) return NewVersion();
  ObjectRef clone = Make(type_, hasher_);
  Edited ignored;
  table_.ForEach({}, [&](const Entry& entry) {
    static_cast<MemberTable*>(clone.get())->Put(MemberOf(entry), ignored);
  });
  return clone;
}

Edited MemberTable::Edit(const Change& change) {
  Edited edited;
  for (PackedReader reader(change.value); !reader.done();) {
    if (change.effect == Effect::kAdd) {
      Put(reader.Next(type_), edited);
    } else if (Remove(reader.Item())) {
      edited = {edited.members + 1, true};
    }
  }
  NoteLeftBehind(table_.TakeCopiedBytes());
  return edited;
}

uint64_t MemberTable::PackSome(uint64_t cursor, std::string& packed) const {
  const size_t count = std::max<size_t>(kPieceBytes * size() / (entry_bytes_ + 1), 1);
  return Scan(cursor, count, [&](const Member& member) { PackMember(packed, type_, member); });
}

const Entry* MemberTable::Find(std::string_view name) const {
  const Cell cell = table_.Find(name, hasher_(name));
  return cell ? cell.entry() : nullptr;
}

uint64_t MemberTable::Scan(uint64_t cursor, size_t count,
                           absl::FunctionRef<void(const Member&)> visit) const {
  return ScanEntries(cursor, count, [visit](const Entry& entry) { visit(MemberOf(entry)); });
}

uint64_t MemberTable::ScanEntries(uint64_t cursor, size_t count,
                                  absl::FunctionRef<void(const Entry&)> visit) const {
  if (cursor > ScanCursor::kMax) return 0;
  uint64_t next = ScanCursor::ToHash(cursor);
  size_t seen = 0;
  do {
    const uint64_t last = ScanCursor::RoundUp(table_.IntervalEnd(next, count - seen));
    table_.ForEach({next, last}, [&](const Entry& entry) {
      ++seen;
      visit(entry);
    });
    next = last + 1;
  } while (next != 0 && seen < count);
  return ScanCursor::FromHash(next);
}

Object::Moved MemberTable::MoveParts(uint64_t cursor) {
  std::vector<Entry*> entries;
  const size_t count = std::max<size_t>(kMovedBytes * size() / memory_bytes(), 1);
  Moved moved{.cursor = ScanEntries(cursor, count, [&](const Entry& entry) {
                entries.push_back(const_cast<Entry*>(&entry));
              })};
  for (Entry* old : entries) {
    const size_t bytes = old->size() + HashBytesFor(old->key());
    auto* entry = static_cast<Entry*>(std::malloc(bytes));
    if (entry == nullptr) continue;
    std::memcpy(static_cast<void*>(entry), old, bytes);
    OnRemoving(*old);
    table_.Move(old, entry);
    entry_bytes_ -= BytesOf(old);
    std::free(old);
    moved.bytes += entry->size() + (entry->boxed() ? entry->object()->MoveSome(0).bytes : 0);
    entry_bytes_ += BytesOf(entry);
    OnAdded(*entry);
  }
  return moved;
}

void MemberTable::Put(const Member& member, Edited& edited) {
  const uint64_t hash = hasher_(member.name);
  Cell cell = table_.Find(member.name, hash);
  if (cell && cell.entry()->member_value() == member.value) return;
  cell = Own(cell, hash);
  if (!cell) {
    cell = table_.Insert(hash, NewEntry(member, hash));
    ++edited.members;
  } else {
    Entry* old = cell.entry();
    OnRemoving(*old);
    if (!old->boxed() && old->member_value().size() == member.value.size() && !old->shared()) {
      old->Overwrite({.bytes = member.value}, kNoDeadline);
    } else {
      table_.Update(cell, NewEntry(member, hash));
      Drop(old);
    }
  }
  OnAdded(*cell.entry());
  edited.changed = true;
}

bool MemberTable::Remove(std::string_view name) {
  const uint64_t hash = hasher_(name);
  const Cell cell = table_.Find(name, hash);
  if (!cell) return false;
  Entry* entry = cell.entry();
  OnRemoving(*entry);
  table_.Erase(Own(cell, hash), hash);
  Drop(entry);
  if (table_.wants_shrinking()) table_.Shrink();
  return true;
}

inline Cell MemberTable::Own(Cell cell, uint64_t hash) {
  // This saves reading the segment, which is seldom in the CPU's cache.
  if (version_count() == 1) return cell;
  if (!cell) {
    table_.Own(hash);
    return cell;
  }
  const auto bucket = static_cast<size_t>(cell.bucket - &cell.segment->bucket(0));
  Segment& segment = table_.Own(hash);
  return {&segment, &segment.bucket(bucket), cell.index};
}

Entry* MemberTable::NewEntry(const Member& member, uint64_t hash) {
  const Payload value = Entry::FitsUnboxed(member.name, member.value.size())
                            ? Payload{.bytes = member.value}
                            : Payload{.object = new FlatString(member.value)};
  const size_t hash_bytes = HashBytesFor(member.name);
  const size_t bytes = Entry::SizeFor(member.name, value, kNoDeadline) + hash_bytes;
  void* memory = nullptr;
  while ((memory = std::malloc(bytes)) == nullptr) ReleaseSpareMemory();
  auto* entry = new (memory) Entry(member.name, value, kNoDeadline);
  if (hash_bytes > 0) entry->KeepHash(hash);
  entry_bytes_ += BytesOf(entry);
  return entry;
}

void MemberTable::Drop(Entry* entry) {
  const size_t bytes = BytesOf(entry);
  entry_bytes_ -= bytes;
  entry->DropHolder() ? Free(entry) : NoteLeftBehind(bytes);
}

}  // namespace lapse
