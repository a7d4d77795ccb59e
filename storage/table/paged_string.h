#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "storage/table/large_string.h"
#include "storage/table/ref.h"

namespace lapse {

// A long string as a row of pages. It grows without moving, and its versions share the pages.
class PagedString final : public LargeString {
 public:
  explicit PagedString(std::string_view bytes) { Patch(0, bytes); }

  StringValue value() const override { return {*this, size_}; }
  // As StringValue's.
  std::string_view PieceAt(size_t offset) const;
  void Patch(size_t offset, std::string_view bytes) override;
  void Truncate(size_t size) override {
    pages_.resize((size + kPageBytes - 1) / kPageBytes);
    size_ = size;
  }

  size_t memory_bytes() const override {
    return sizeof(*this) + pages_.size() * (sizeof(Ref<Page>) + sizeof(Page));
  }
  bool slow_to_free() const override { return size_ > kMaxFlatBytes; }
  ObjectRef Clone() const override { return ObjectRef::Make<PagedString>(*this); }

 private:
  static constexpr size_t kPageBytes = (size_t{64} << 10) - sizeof(Counted);

  // With less alignment jemalloc starts it at a random offset, and it touches 4 KiB more.
  struct alignas(4096) Page : Counted {
    // With `start` at its start, and the rest unset.
    explicit Page(std::string_view start) { start.copy(bytes, start.size()); }

    char bytes[kPageBytes];
  };

  // The bytes of a page that no other version or place shares.
  char* Own(size_t page);
  void PadTo(size_t size);

  std::vector<Ref<Page>> pages_;
  size_t size_ = 0;
};

}  // namespace lapse
