#include "storage/table/large_string.h"

#include <malloc.h>

#include <algorithm>
#include <cstring>

namespace lapse {

void PatchBytes(ByteBuffer& text, size_t offset, std::string_view bytes) {
  const size_t old_size = text.size();
  if (const size_t end = offset + bytes.size(); end > old_size) {
    char* added = text.Room(end - old_size);
    if (offset > old_size) std::memset(added, 0, offset - old_size);
    text.Commit(end - old_size);
  }
  std::ranges::copy(bytes, text.data() + offset);
}

size_t LargeString::memory_bytes() const {
  // Pages past the end were never touched, and are not resident.
  constexpr size_t kKernelPageBytes = 4096;
  const std::string_view used = bytes_.with_consumed();
  const size_t touched = (used.size() + kKernelPageBytes - 1) / kKernelPageBytes * kKernelPageBytes;
  return sizeof(*this) + std::min(touched, malloc_usable_size(const_cast<char*>(used.data())));
}

}  // namespace lapse
