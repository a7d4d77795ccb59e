#include "storage/table/pins.h"

#include <algorithm>

namespace lapse {

size_t Pins::KeptBytes() const {
  const MutexLock lock(mutex_);
  size_t kept = 0;
  for (const auto& [object, count] : counts_) {
    if (object->references() > count) continue;
    const Object::Versions& versions = object->versions();
    const bool key_has_later_version = versions.references() > versions.pinned;
    const size_t bytes = object->memory_bytes();
    kept += key_has_later_version ? std::min(versions.left_bytes.load(), bytes) : bytes;
  }
  return kept;
}

void Pins::Add(const Object& object) {
  Object::Versions& versions = object.versions();
  const MutexLock lock(mutex_);
  if (counts_[&object]++ > 0) return;
  bytes_ += object.memory_bytes();
  if (versions.pinned++ == 0) versions.left_bytes = 0;
}

void Pins::Remove(const Object& object) {
  const MutexLock lock(mutex_);
  const auto found = counts_.find(&object);
  if (--found->second > 0) return;
  counts_.erase(found);
  bytes_ -= object.memory_bytes();
  --object.versions().pinned;
}

Pin::Pin(Pins& pins, Object* object) : object_(ObjectRef::Share(object)) {
  if (object->memory_bytes() <= Object::kLeftBytes) return;
  pins.Add(*object);
  pins_ = &pins;
}

}  // namespace lapse
