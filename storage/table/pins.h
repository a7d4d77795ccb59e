#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "common/mutex.h"
#include "storage/table/object.h"

namespace lapse {

// The large objects of one store that a Pin holds.
//
// Thread-safe. No other lock is taken while `mutex_` is held.
class Pins {
 public:
  // Of all of them in full, and so no less than KeptBytes(). Takes no lock.
  size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }
  // About the memory that would be freed if the pins were dropped, which no key counts.
  size_t KeptBytes() const;

 private:
  friend class Pin;

  void Add(const Object& object);
  void Remove(const Object& object);

  std::atomic<size_t> bytes_ = 0;
  mutable Mutex mutex_;
  std::unordered_map<const Object*, uint32_t> counts_ ABSL_GUARDED_BY(mutex_);
};

// Keeps an object as it is, so that it can be read without its stripe's lock.
// Make it under that lock, and drop it soon, since writes may be waiting.
class Pin {
 public:
  Pin(Pins& pins, Object* object);
  Pin(Pin&& other) noexcept
      : object_(std::move(other.object_)), pins_(std::exchange(other.pins_, nullptr)) {}
  Pin& operator=(Pin&& other) noexcept {
    std::swap(object_, other.object_);
    std::swap(pins_, other.pins_);
    return *this;
  }
  ~Pin() {
    if (pins_ != nullptr) pins_->Remove(*object_);
  }

  const Object* get() const { return object_.get(); }

 private:
  ObjectRef object_;
  Pins* pins_ = nullptr;  // Null if the object is too small to matter.
};

}  // namespace lapse
