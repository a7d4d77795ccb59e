#include "storage/keyspace/adoptable_buffer.h"

#include <bit>
#include <cstdint>
#include <utility>

#include "storage/table/large_string.h"

namespace lapse {

bool AdoptableBuffer::Suits(size_t capacity, size_t string_bytes) {
  // jemalloc has four sizes to each doubling.
  const size_t step = std::bit_ceil(string_bytes) / 8;
  return step > 0 && capacity <= (string_bytes + step - 1) / step * step;
}

ObjectRef AdoptableBuffer::StringOf(std::string_view bytes) {
  if (offered_ != nullptr && bytes.size() <= LargeString::kMaxFlatBytes &&
      Suits(offered_->capacity(), bytes.size())) {
    const size_t offset =
        std::bit_cast<uintptr_t>(bytes.data()) - std::bit_cast<uintptr_t>(offered_->data());
    if (offset < offered_->size()) {
      offered_->Consume(offset);
      offered_->Truncate(bytes.size());
      adopter_ = ObjectRef::Make<FlatString>(std::move(*std::exchange(offered_, nullptr)));
      return ObjectRef::Share(adopter_.get());
    }
  }
  ++copies_;
  last_copy_bytes_ = bytes.size();
  return LargeString::Make(bytes);
}

}  // namespace lapse
