#include "storage/table/object.h"

namespace lapse {

Object::Object(const Object& other)
    : Counted(other), versions_(Ref<Versions>::Share(&other.versions()).Release()) {}

Object::~Object() { Ref<Versions>::Adopt(versions_.load(std::memory_order_relaxed)); }

Object::Versions& Object::versions() const {
  Versions* versions = versions_.load(std::memory_order_acquire);
  if (versions != nullptr) return *versions;
  // Keys in several stripes may hold the object.
  Ref<Versions> made = Ref<Versions>::Make();
  return versions_.compare_exchange_strong(versions, made.get()) ? *made.Release() : *versions;
}

void Object::NoteLeftBehind(size_t bytes) {
  if (bytes > 0 && version_count() > 1) versions().left_bytes += bytes;
}

}  // namespace lapse
