#include "storage/values/list_block.h"

#include <bit>
#include <cstring>
#include <utility>

namespace lapse {

// The allocator rounds up to a quarter of a power of two, or to a page. That room is put to use.
size_t ListBlock::CapacityFor(size_t bytes) {
  constexpr size_t kPageBytes = 4096;
  const size_t step = std::min(std::bit_floor(sizeof(Buffer) + bytes) / 4, kPageBytes);
  return (sizeof(Buffer) + bytes + step - 1) / step * step - sizeof(Buffer);
}

ListBlock::ListBlock(std::string_view packed, size_t items, size_t capacity)
    : buffer_(Ref<Buffer>::Adopt(new(::operator new(sizeof(Buffer) + capacity)) Buffer(capacity))),
      bytes_(packed.size()),
      items_(items) {
  packed.copy(buffer_->bytes(), packed.size());
}

void ListBlock::Replace(size_t offset, size_t bytes, std::string_view with, size_t items) {
  const std::string_view old = packed();
  const std::string_view tail = old.substr(offset + bytes);
  const size_t size = offset + with.size() + tail.size();
  size_t capacity = buffer_->capacity;
  if (size < capacity / 4 || (size > old.size() && IsFull(items, size))) {
    capacity = CapacityFor(size);
  } else if (size > capacity) {
    capacity = CapacityFor(2 * size);
  }
  Ref<Buffer> holds_tail;
  if (capacity != buffer_->capacity || shared()) {
    holds_tail = std::exchange(buffer_, ListBlock(old.substr(0, offset), 0, capacity).buffer_);
  }
  std::memmove(buffer_->bytes() + offset + with.size(), tail.data(), tail.size());
  with.copy(buffer_->bytes() + offset, with.size());
  bytes_ = size;
  items_ = items;
}

}  // namespace lapse
