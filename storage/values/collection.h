#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "storage/table/change.h"
#include "storage/table/key_hasher.h"
#include "storage/table/object.h"
#include "storage/values/packed.h"

namespace lapse {

// A collection stays packed in its entry up to these sizes, since an edit reads all of it.
inline constexpr size_t kMaxPackedMembers = 128;
inline constexpr size_t kMaxPackedValueBytes = 4096;

// A stream, or a hash, set, list or sorted set that has outgrown the packed form.
class Collection : public Object {
 public:
  // An empty one. `hasher` must outlive it.
  static ObjectRef Make(ValueType type, const KeyHasher& hasher);

  virtual size_t size() const = 0;
  // As EditPacked().
  virtual Edited Edit(const Change& change) = 0;

  // Appends the next few hundred kilobytes of members. `cursor` is 0 at the
  // start, and so is the result at the end.
  virtual uint64_t PackSome(uint64_t cursor, std::string& packed) const = 0;
  std::string PackAll() const;

 protected:
  static constexpr size_t kPieceBytes = size_t{256} << 10;
  // More allocations or bytes than these are freed in the background.
  static constexpr size_t kQuickFrees = 64;
  static constexpr size_t kQuickFreeBytes = size_t{1} << 20;
};

// The change that adds `members` to a collection that has `size` of them so far.
Change Extension(ValueType type, size_t size, std::string_view members);

// About what `count` more members of `bytes` in all add to a large collection's memory.
size_t EstimateGrowth(ValueType type, size_t count, size_t bytes);

}  // namespace lapse
