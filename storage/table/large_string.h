#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

#include "common/byte_buffer.h"
#include "storage/table/object.h"

namespace lapse {

// Writes `bytes` at `offset`, first padding `text` with zero bytes if it is too short.
void PatchBytes(ByteBuffer& text, size_t offset, std::string_view bytes);

class LargeString final : public Object {
 public:
  explicit LargeString(std::string_view bytes) { bytes_.Append(bytes); }
  explicit LargeString(ByteBuffer bytes) : bytes_(std::move(bytes)) {}

  std::string_view view() const { return bytes_.view(); }
  void Patch(size_t offset, std::string_view bytes) { PatchBytes(bytes_, offset, bytes); }

  size_t memory_bytes() const override;
  bool slow_to_free() const override { return bytes_.capacity() > 1 << 20; }
  ObjectRef Clone() const override { return ObjectRef::Make<LargeString>(view()); }

 private:
  ByteBuffer bytes_;
};

}  // namespace lapse
