#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace lapse {

// The base of what a Ref points to. Any thread may read it while it is shared, and none may change
// it. A copy starts with one reference of its own.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted& /*other*/) {}
  Counted& operator=(const Counted&) = delete;

  uint32_t references() const { return references_.load(std::memory_order_acquire); }
  bool shared() const { return references() > 1; }

 private:
  template <typename T>
  friend class Ref;

  std::atomic<uint32_t> references_ = 1;
};

// One counted reference. An entry stores it as a bare pointer, to stay small
// and movable by memcpy, which rules out std::shared_ptr.
template <typename T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other ? Share(other.object_).Release() : nullptr) {}
  Ref(Ref&& other) noexcept : object_(other.Release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && object_->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      delete object_;
    }
  }

  template <typename Made = T, typename... Arguments>
  static Ref Make(Arguments&&... arguments) {
    return Adopt(new Made(std::forward<Arguments>(arguments)...));
  }
  // Takes over the reference that Release() gave up.
  static Ref Adopt(T* object) { return Ref(object); }
  static Ref Share(T* object) {
    object->references_.fetch_add(1, std::memory_order_relaxed);
    return Ref(object);
  }
  T* Release() { return std::exchange(object_, nullptr); }

  // Gives up the reference unless it is the last, and says whether it did.
  bool DropIfShared() {
    for (uint32_t count = object_->references(); count > 1;) {
      if (object_->references_.compare_exchange_weak(count, count - 1, std::memory_order_acq_rel)) {
        object_ = nullptr;
        return true;
      }
    }
    return false;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  explicit Ref(T* object) : object_(object) {}

  T* object_ = nullptr;
};

}  // namespace lapse
