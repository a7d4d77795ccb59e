#include "storage/shard.h"

namespace lapse {

Shard::~Shard() {
  table_.ForEach(table_.hashes(), [this](const Entry& entry) {
    ObjectRef::Adopt(entry.object());
    if (entry.occupancy() == Entry::Occupancy::kLoose) heap_.Free(const_cast<Entry*>(&entry));
  });
}

void Shard::Count(const Entry& entry, int sign) {
  if (entry.has_deadline()) {
    deadline_count_ += sign;
    deadline_sum_ms_ += absl::int128(entry.deadline_ms()) * sign;
  }
  if (entry.boxed()) object_bytes_ += sign * entry.object()->memory_bytes();
}

Slot Shard::Insert(std::string_view key, uint64_t hash, const Payload& value, int64_t deadline_ms) {
  Entry* entry = heap_.Make(key, value, deadline_ms);
  Count(*entry, +1);
  return table_.Insert(hash, entry);
}

ObjectRef Shard::Replace(Slot slot, const Payload& value, int64_t deadline_ms) {
  Entry* entry = slot.entry();
  Object* old_object = entry->object();
  Count(*entry, -1);
  const size_t size = Entry::SizeFor(entry->key(), value, deadline_ms);
  if (entry->HasLayoutOf(value, deadline_ms) &&
      (size == entry->size() || Heap::SlotBytes(size) == Heap::SlotBytes(entry->size()))) {
    entry->Overwrite(value, deadline_ms);
  } else {
    Entry* old = entry;
    entry = heap_.Make(old->key(), value, deadline_ms);
    entry->set_mark(old->mark());
    heap_.Free(old);
  }
  Count(*entry, +1);
  table_.Update(slot, entry);
  return ObjectRef::Adopt(old_object == value.object ? nullptr : old_object);
}

ObjectRef Shard::Erase(Slot slot, uint64_t hash) {
  Entry* entry = slot.entry();
  ObjectRef object = ObjectRef::Adopt(entry->object());
  Count(*entry, -1);
  table_.Erase(slot, hash);
  heap_.Free(entry);
  return object;
}

void Shard::CompactAndShrink() {
  heap_.Compact([this](const Entry* from, Entry* to) { table_.Move(from, to); });
  table_.Shrink();
}

}  // namespace lapse
