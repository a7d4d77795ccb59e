#include "storage/table/large_string.h"

#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "storage/table/paged_string.h"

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

std::string_view StringValue::PagedPieceAt(size_t offset) const { return paged_->PieceAt(offset); }

std::vector<std::string_view> StringValue::Pieces(size_t offset, size_t count) const {
  std::vector<std::string_view> pieces;
  while (offset < size_ && count > 0) {
    const size_t bytes = pieces.emplace_back(PieceAt(offset).substr(0, count)).size();
    offset += bytes;
    count -= bytes;
  }
  return pieces;
}

std::string StringValue::Copy(size_t offset, size_t count) const {
  std::string copy;
  copy.reserve(std::min(count, size_));
  for (const std::string_view piece : Pieces(offset, count)) copy += piece;
  return copy;
}

bool StringValue::operator==(std::string_view other) const {
  if (other.size() != size_) return false;
  for (size_t offset = 0; offset < size_;) {
    const std::string_view piece = PieceAt(offset);
    if (piece != other.substr(offset, piece.size())) return false;
    offset += piece.size();
  }
  return true;
}

ObjectRef LargeString::Make(std::string_view bytes, size_t final_size) {
  if (std::max(bytes.size(), final_size) > kMaxFlatBytes) {
    return ObjectRef::Make<PagedString>(bytes);
  }
  return ObjectRef::Make<FlatString>(bytes);
}

Object::Moved FlatString::MoveParts(uint64_t /*cursor*/) {
  if (bytes_.capacity() >= kMovedBytes) return {};
  ByteBuffer moved;
  moved.Append(view());
  bytes_ = std::move(moved);
  return {.bytes = bytes_.size()};
}

size_t FlatString::memory_bytes() const {
  // Pages past the end were never touched, and are not resident.
  constexpr size_t kKernelPageBytes = 4096;
  const std::string_view used = bytes_.with_consumed();
  const size_t touched = (used.size() + kKernelPageBytes - 1) / kKernelPageBytes * kKernelPageBytes;
  return sizeof(*this) + std::min(touched, malloc_usable_size(const_cast<char*>(used.data())));
}

}  // namespace lapse
