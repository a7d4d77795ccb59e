#include "common/byte_buffer.h"

#include "common/system_memory.h"

namespace lapse {

void ByteBuffer::Grow(size_t bytes) {
  // Sliding down is paid for by the bytes that were consumed.
  if (begin_ > 0 && begin_ >= size() / 2) {
    std::memmove(storage_, storage_ + begin_, size());
    end_ -= begin_;
    begin_ = 0;
    if (capacity_ - end_ >= bytes) return;
  }
  const size_t capacity = CapacityWithRoom(bytes);
  void* grown = nullptr;
  while ((grown = std::realloc(storage_, capacity)) == nullptr) ReleaseSpareMemory();
  capacity_ = capacity;
  storage_ = static_cast<char*>(grown);
}

}  // namespace lapse
