#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "storage/table/entry.h"

namespace lapse {

// The memory of one part's entries. Each size class is a dense array spread
// over pages. Freeing leaves a hole, which the next allocation takes or
// Compact() fills with the class's last entry. So a class has one part-filled
// page at most, and resident memory follows the data however sizes shift.
//
// With many parts and classes, even those pages would add up. So before a class
// takes a page it keeps some entries loose, in memory of the allocator's.
//
// Not thread-safe.
class Heap {
 public:
  Heap();
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  // Requires: loose entries have been freed.
  ~Heap();

  // What an entry of `size` really takes.
  static size_t AllocatedBytes(size_t size);

  Entry* Make(std::string_view key, const Payload& value, int64_t deadline_ms);
  void Free(Entry* entry);

  // Fills holes where there are many, and releases the pages that this empties.
  // Any entry may move, which `moved` is told while both copies are intact.
  bool wants_compacting() const { return !untidy_.empty(); }
  void Compact(absl::FunctionRef<void(const Entry* from, Entry* to)> moved);

  // In live entries.
  size_t used_bytes() const { return used_bytes_; }
  // In pages, whether used or not.
  size_t page_bytes() const;

 private:
  struct SizeClass;

  void MakeClasses();
  bool HasClassFor(size_t size) const {
    return size <= Entry::kMaxPackedBytes && !classes_.empty();
  }

  // None at first, since they would outweigh the entries of a small part.
  std::vector<SizeClass> classes_;
  std::vector<SizeClass*> untidy_;
  size_t used_bytes_ = 0;
};

}  // namespace lapse
