#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

namespace lapse {

// Bytes that are added at the back and taken from the front. Unlike a
// std::string it hands out room without zeroing it, and grows by realloc, so
// that room which is never written is never resident.
class ByteBuffer {
 public:
  ByteBuffer() = default;
  ByteBuffer(ByteBuffer&& other) noexcept { swap(other); }
  ByteBuffer& operator=(ByteBuffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~ByteBuffer() { std::free(storage_); }

  char* data() { return storage_ + begin_; }
  size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }
  size_t capacity() const { return capacity_; }
  std::string_view view() const { return {storage_ + begin_, size()}; }
  // From the start of its allocation.
  std::string_view with_consumed() const { return {storage_, end_}; }

  size_t room() const { return capacity_ - end_; }
  // The most that it is after Room(bytes).
  size_t CapacityWithRoom(size_t bytes) const {
    return room() >= bytes ? capacity_ : std::max(end_ + bytes, capacity_ + capacity_ / 2);
  }

  // Room for `bytes` at the back, which Commit() then adds. May move the contents. If it throws
  // std::bad_alloc, they are still whole.
  char* Room(size_t bytes) {
    if (capacity_ - end_ < bytes) [[unlikely]] {
      Grow(bytes);
    }
    return storage_ + end_;
  }
  void Commit(size_t bytes) { end_ += bytes; }
  void CommitUpTo(const char* end) { end_ = end - storage_; }

  void Append(std::string_view bytes) {
    if (bytes.empty()) return;
    std::memcpy(Room(bytes.size()), bytes.data(), bytes.size());
    Commit(bytes.size());
  }

  // The bytes taken stay where they are until the next Room() or Trim().
  void Consume(size_t bytes) {
    begin_ += bytes;
    if (empty()) Clear();
  }
  void Truncate(size_t size) { end_ = begin_ + size; }
  void Clear() { begin_ = end_ = 0; }

  // Gives the memory back if there is more than `keep_bytes` and little is in use.
  void Trim(size_t keep_bytes) {
    if (capacity_ > keep_bytes && size() <= capacity_ / 4) [[unlikely]] {
      ByteBuffer smaller;
      smaller.Append(view());
      swap(smaller);
    }
  }

  void swap(ByteBuffer& other) noexcept {
    std::swap(storage_, other.storage_);
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  void Grow(size_t bytes);

  char* storage_ = nullptr;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t capacity_ = 0;
};

}  // namespace lapse
