#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "common/byte_buffer.h"
#include "storage/table/object.h"

namespace lapse {

// A large value that stands in for a gap in a connection's output, so that it can go to the socket
// without being copied. It must be ended soon, since a change to the value has to copy it
// meanwhile.
class ZeroCopyValue {
 public:
  // Dropping the last reference to a larger one would hold the thread up.
  static constexpr size_t kMaxBytes = size_t{1} << 20;

  explicit operator bool() const { return static_cast<bool>(owner_); }

  // Adds a gap to `output`, and keeps room for `bytes_after` it. Requires: there is no zero_copy.
  void Begin(std::string_view bytes, Object& owner, size_t bytes_after, ByteBuffer& output) {
    owner_ = ObjectRef::Share(&owner);
    bytes_ = bytes;
    offset_ = output.size();
    output.Room(bytes.size() + bytes_after);
    output.Commit(bytes.size());
  }

  // What a first part of the output really consists of.
  std::array<std::string_view, 3> PartsOf(std::string_view output) const {
    if (!owner_ || output.size() <= offset_) return {output};
    const std::string_view lent = bytes_.substr(0, output.size() - offset_);
    return {output.substr(0, offset_), lent, output.substr(offset_ + lent.size())};
  }

  // Fills the gap, except for what lies within the output's first `sent_bytes`.
  void End(ByteBuffer& output, size_t sent_bytes = 0) {
    if (!owner_) return;
    const size_t skipped = std::clamp(sent_bytes, offset_, offset_ + bytes_.size()) - offset_;
    std::ranges::copy(bytes_.substr(skipped), output.data() + offset_ + skipped);
    owner_ = {};
  }

 private:
  ObjectRef owner_;
  std::string_view bytes_;
  size_t offset_ = 0;
};

}  // namespace lapse
