#include "common/byte_buffer.h"

#include <algorithm>

#include "common/check.h"

namespace lapse {

void ByteBuffer::Grow(size_t bytes) {
  // Sliding down is paid for by the bytes that were consumed.
  if (begin_ > 0 && begin_ >= size() / 2) {
    std::memmove(storage_, storage_ + begin_, size());
    end_ -= begin_;
    begin_ = 0;
    if (capacity_ - end_ >= bytes) return;
  }
  capacity_ = std::max(end_ + bytes, capacity_ + capacity_ / 2);
  void* grown = std::realloc(storage_, capacity_);
  LAPSE_CHECK(grown != nullptr && "out of memory");
  storage_ = static_cast<char*>(grown);
}

}  // namespace lapse
