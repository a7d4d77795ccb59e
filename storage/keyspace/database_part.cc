#include "storage/keyspace/database_part.h"

namespace lapse {
namespace {

inline bool FitsInPlace(const Entry& entry, const Payload& value, int64_t deadline_ms) {
  const size_t size = Entry::SizeFor(entry.key(), value, deadline_ms);
  return entry.HasLayoutOf(value, deadline_ms) &&
         (size == entry.size() || Heap::AllocatedBytes(size) == Heap::AllocatedBytes(entry.size()));
}

}  // namespace

DatabasePart::~DatabasePart() {
  table_.ForEach(table_.hashes(), [this](const Entry& entry) {
    ObjectRef::Adopt(entry.object());
    if (entry.occupancy() == Entry::Occupancy::kLoose) heap_.Free(const_cast<Entry*>(&entry));
  });
}

void DatabasePart::Count(const Entry& entry, int sign) {
  if (entry.has_deadline()) {
    deadline_count_ += sign;
    deadline_sum_ms_ += absl::int128(entry.deadline_ms()) * sign;
  }
  if (entry.boxed()) object_bytes_ += sign * entry.object()->memory_bytes();
}

Cell DatabasePart::Insert(std::string_view key, uint64_t hash, const Payload& value,
                          int64_t deadline_ms) {
  Entry* entry = heap_.Make(key, value, deadline_ms);
  Count(*entry, +1);
  return table_.Insert(hash, entry);
}

ObjectRef DatabasePart::Replace(Cell cell, const Payload& value, int64_t deadline_ms) {
  Entry* entry = cell.entry();
  Object* old_object = entry->object();
  Count(*entry, -1);
  if (FitsInPlace(*entry, value, deadline_ms)) {
    entry->Overwrite(value, deadline_ms);
  } else {
    Entry* old = entry;
    entry = heap_.Make(old->key(), value, deadline_ms);
    entry->set_mark(old->mark());
    heap_.Free(old);
  }
  Count(*entry, +1);
  table_.Update(cell, entry);
  return ObjectRef::Adopt(old_object == value.object ? nullptr : old_object);
}

bool DatabasePart::TryOverwrite(Cell cell, std::string_view value, int64_t deadline_ms) {
  Entry* entry = cell.entry();
  const Payload payload{.bytes = value};
  if (!FitsInPlace(*entry, payload, deadline_ms)) return false;
  deadline_sum_ms_ += deadline_ms - entry->deadline_ms();
  entry->Overwrite(payload, deadline_ms);
  table_.Update(cell, entry);
  return true;
}

ObjectRef DatabasePart::Erase(Cell cell, uint64_t hash) {
  Entry* entry = cell.entry();
  ObjectRef object = ObjectRef::Adopt(entry->object());
  Count(*entry, -1);
  table_.Erase(cell, hash);
  heap_.Free(entry);
  return object;
}

void DatabasePart::CompactAndShrink() {
  heap_.Compact([this](const Entry* from, Entry* to) { table_.Move(from, to); });
  table_.Shrink();
}

}  // namespace lapse
