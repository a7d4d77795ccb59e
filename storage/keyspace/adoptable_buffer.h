#pragma once

#include <cstddef>
#include <string_view>

#include "common/byte_buffer.h"
#include "storage/table/object.h"

namespace lapse {

// Offers a buffer of input to a large string that lies in it, which saves copying the string.
class AdoptableBuffer {
 public:
  // Whether a string may keep a buffer of `capacity`: it would be allocated as much anyway.
  static bool Suits(size_t capacity, size_t string_bytes);

  void Begin(ByteBuffer* offered) {
    offered_ = offered;
    copies_ = 0;
  }
  // The size of the string that was copied since then, or 0 unless there was exactly one.
  size_t sole_copy_bytes() const { return copies_ == 1 ? last_copy_bytes_ : 0; }
  // Whether a string has left the buffer empty. All its bytes stay where they were until End().
  bool taken() const { return static_cast<bool>(adopter_); }
  void End() {
    offered_ = nullptr;
    adopter_ = {};
  }

  // A new LargeString.
  ObjectRef StringOf(std::string_view bytes);

 private:
  ByteBuffer* offered_ = nullptr;
  ObjectRef adopter_;
  size_t copies_ = 0;
  size_t last_copy_bytes_ = 0;
};

}  // namespace lapse
