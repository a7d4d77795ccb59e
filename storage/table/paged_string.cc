#include "storage/table/paged_string.h"

#include <algorithm>
#include <cstring>

namespace lapse {

std::string_view PagedString::PieceAt(size_t offset) const {
  const size_t start = offset % kPageBytes;
  return {pages_[offset / kPageBytes]->bytes + start, std::min(kPageBytes - start, size_ - offset)};
}

void PagedString::Patch(size_t offset, std::string_view bytes) {
  if (offset > size_) PadTo(offset);
  while (!bytes.empty()) {
    const size_t page = offset / kPageBytes;
    const size_t start = offset % kPageBytes;
    const std::string_view piece = bytes.substr(0, kPageBytes - start);
    if (page == pages_.size()) {
      pages_.push_back(Ref<Page>::Make(piece));
    } else {
      piece.copy(Own(page) + start, piece.size());
    }
    bytes.remove_prefix(piece.size());
    offset += piece.size();
    size_ = std::max(size_, offset);
  }
}

char* PagedString::Own(size_t page) {
  if (pages_[page]->shared()) {
    pages_[page] = Ref<Page>::Make(PieceAt(page * kPageBytes));
    NoteLeftBehind(sizeof(Page));
  }
  return pages_[page]->bytes;
}

// One page of zeros stands for all that are added, so a far offset costs no more than a near one.
void PagedString::PadTo(size_t size) {
  if (const size_t used = size_ % kPageBytes; used > 0) {
    std::memset(Own(pages_.size() - 1) + used, 0, std::min(kPageBytes - used, size - size_));
  }
  if (const size_t pages = (size + kPageBytes - 1) / kPageBytes; pages > pages_.size()) {
    const Ref<Page> zeros = Ref<Page>::Make("");
    std::memset(zeros->bytes, 0, kPageBytes);
    pages_.resize(pages, zeros);
  }
  size_ = size;
}

}  // namespace lapse
