#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string_view>

#include "storage/table/ref.h"
#include "storage/values/collection.h"

namespace lapse {

// A run of a long list's items, packed. Copies share the bytes until one is changed.
class ListBlock {
 public:
  // Only a block of one item is larger, so that no edit has to move a large neighbour.
  static constexpr size_t kMaxBytes = 2 * kMaxPackedValueBytes;

  ListBlock(std::string_view packed, size_t items)
      : ListBlock(packed, items, CapacityFor(packed.size())) {}

  std::string_view packed() const { return {buffer_->bytes(), bytes_}; }
  size_t items() const { return items_; }
  // Whether `bytes` more should go into it, and not into a new block.
  bool Takes(size_t bytes) const {
    if (!IsFull(items_, bytes_)) return bytes <= kMaxBytes;
    return items_ < kMaxPackedMembers && bytes_ + bytes <= std::min(buffer_->capacity, kMaxBytes);
  }
  bool shared() const { return buffer_->shared(); }
  size_t memory_bytes() const { return sizeof(*this) + sizeof(Buffer) + buffer_->capacity; }

  // Puts `with` in the place of `bytes` at `offset`, after which there are `items`.
  void Replace(size_t offset, size_t bytes, std::string_view with, size_t items);
  // Allocates it anew.
  void Move() { *this = ListBlock(packed(), items_, buffer_->capacity); }

 private:
  // The bytes follow it.
  struct Buffer : Counted {
    explicit Buffer(size_t room) : capacity(room) {}
    // It is larger than its type says.
    [[gnu::always_inline]] static void operator delete(void* memory) { ::operator delete(memory); }

    char* bytes() { return reinterpret_cast<char*>(this) + sizeof(Buffer); }

    const size_t capacity;
  };

  static bool IsFull(size_t items, size_t bytes) {
    return items >= kMaxPackedMembers || bytes >= kMaxPackedValueBytes;
  }

  static size_t CapacityFor(size_t bytes);

  ListBlock(std::string_view packed, size_t items, size_t capacity);

  Ref<Buffer> buffer_;
  uint64_t bytes_ : 48;
  uint64_t items_ : 16;
};

}  // namespace lapse
