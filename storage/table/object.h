#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace lapse {

class ObjectRef;

// A value that is too large to lie inside its entry.
//
// It may change only under its stripe's lock, and only while it is not shared.
// So a snapshot can take a reference under the lock and read it afterwards.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  // What it adds to `used_memory`. Takes constant time.
  virtual size_t memory_bytes() const = 0;
  // Whether freeing it is worth handing to another thread.
  virtual bool slow_to_free() const = 0;
  virtual ObjectRef Clone() const = 0;

  bool shared() const { return references_.load(std::memory_order_acquire) > 1; }
  // Whether a change should wait, since it would first have to copy so much.
  bool pinned() const { return pins_ > 0 && memory_bytes() > kQuickCopyBytes; }

 private:
  friend class ObjectRef;
  friend class Pin;

  static constexpr size_t kQuickCopyBytes = size_t{128} << 10;

  std::atomic<uint32_t> references_ = 1;
  std::atomic<uint32_t> pins_ = 0;
};

// One counted reference. An entry stores it as a bare pointer, to stay small
// and movable by memcpy, which rules out std::shared_ptr.
class ObjectRef {
 public:
  ObjectRef() = default;
  ObjectRef(ObjectRef&& other) noexcept : object_(other.Release()) {}
  ObjectRef& operator=(ObjectRef&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~ObjectRef() {
    if (object_ != nullptr && object_->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      delete object_;
    }
  }

  template <typename T, typename... Arguments>
  static ObjectRef Make(Arguments&&... arguments) {
    return Adopt(new T(std::forward<Arguments>(arguments)...));
  }
  // Takes over the reference that Release() gave up.
  static ObjectRef Adopt(Object* object) { return ObjectRef(object); }
  static ObjectRef Share(Object* object) {
    object->references_.fetch_add(1, std::memory_order_relaxed);
    return ObjectRef(object);
  }
  Object* Release() { return std::exchange(object_, nullptr); }

  // Gives up the reference unless it is the last, and says whether it did.
  bool DropIfShared() {
    for (uint32_t count = object_->references_.load(std::memory_order_relaxed); count > 1;) {
      if (object_->references_.compare_exchange_weak(count, count - 1, std::memory_order_acq_rel)) {
        object_ = nullptr;
        return true;
      }
    }
    return false;
  }

  Object* get() const { return object_; }
  Object* operator->() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  explicit ObjectRef(Object* object) : object_(object) {}

  Object* object_ = nullptr;
};

// Keeps an object as it is, so that it can be read without its stripe's lock.
// Make it under that lock, and drop it soon, since writes may be waiting.
class Pin {
 public:
  explicit Pin(Object* object) : object_(ObjectRef::Share(object)) { ++object->pins_; }
  Pin(Pin&&) = default;
  Pin& operator=(Pin&&) = default;
  ~Pin() {
    if (object_) --object_->pins_;
  }

  const Object* get() const { return object_.get(); }

 private:
  ObjectRef object_;
};

}  // namespace lapse
