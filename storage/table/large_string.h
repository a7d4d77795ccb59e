#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/byte_buffer.h"
#include "storage/table/object.h"

namespace lapse {

class PagedString;

// Writes `bytes` at `offset`, first padding `text` with zero bytes if it is too short.
void PatchBytes(ByteBuffer& text, size_t offset, std::string_view bytes);

// Reads a key's string, whether it lies in one piece or in pages. It lasts until the key is
// changed.
class StringValue {
 public:
  StringValue() = default;
  explicit StringValue(std::string_view flat) : data_(flat.data()), size_(flat.size()) {}
  StringValue(const PagedString& paged, size_t size) : paged_(&paged), size_(size) {}

  size_t size() const { return size_; }
  bool paged() const { return paged_ != nullptr; }
  // Empty if it is paged.
  std::string_view flat() const { return {data_, paged() ? 0 : size_}; }

  // As many of the bytes from `offset` on as lie together. Requires: `offset` is below size().
  std::string_view PieceAt(size_t offset) const {
    return paged() ? PagedPieceAt(offset) : std::string_view(data_ + offset, size_ - offset);
  }
  char operator[](size_t offset) const { return PieceAt(offset).front(); }
  // Of at most `count` bytes from `offset` on.
  std::vector<std::string_view> Pieces(size_t offset = 0, size_t count = SIZE_MAX) const;
  std::string Copy(size_t offset = 0, size_t count = SIZE_MAX) const;

  bool operator==(std::string_view other) const;

 private:
  std::string_view PagedPieceAt(size_t offset) const;

  const char* data_ = nullptr;
  const PagedString* paged_ = nullptr;
  size_t size_ = 0;
};

// A string that lies outside its entry.
class LargeString : public Object {
 public:
  // A key's string is paged if it is longer, so that no change has to copy or move more.
  static constexpr size_t kMaxFlatBytes = size_t{1} << 20;

  // One that holds `bytes`, and suits growing to `final_size`.
  static ObjectRef Make(std::string_view bytes, size_t final_size = 0);

  virtual StringValue value() const = 0;
  // As PatchBytes().
  virtual void Patch(size_t offset, std::string_view bytes) = 0;
  // Requires: it is no shorter.
  virtual void Truncate(size_t size) = 0;
};

// In one piece. A hash's value is one at any size, since it is only ever replaced whole.
class FlatString final : public LargeString {
 public:
  explicit FlatString(std::string_view bytes) { bytes_.Append(bytes); }
  explicit FlatString(ByteBuffer bytes) : bytes_(std::move(bytes)) {}

  std::string_view view() const { return bytes_.view(); }
  StringValue value() const override { return StringValue(view()); }
  void Patch(size_t offset, std::string_view bytes) override { PatchBytes(bytes_, offset, bytes); }
  void Truncate(size_t size) override {
    bytes_.Truncate(size);
    bytes_.Trim(0);
  }

  size_t memory_bytes() const override;
  bool slow_to_free() const override { return bytes_.capacity() > kMaxFlatBytes; }
  ObjectRef Clone() const override { return ObjectRef::Make<FlatString>(view()); }

 private:
  Moved MoveParts(uint64_t cursor) override;

  ByteBuffer bytes_;
};

}  // namespace lapse
