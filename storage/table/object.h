#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "storage/table/ref.h"

namespace lapse {

class Object;
using ObjectRef = Ref<Object>;

// A value that is too large to lie inside its entry.
//
// It may change only under its stripe's lock, and only while it is not shared.
// So a snapshot can take a reference under the lock and read it afterwards.
//
// To change one that is shared, make another *version* with Clone(). Versions share their parts,
// and a change copies only the parts that it touches.
class Object : public Counted {
 public:
  Object() = default;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  // What it adds to `used_memory`, with its shared parts in full. Takes constant time.
  virtual size_t memory_bytes() const = 0;
  // Whether freeing it is worth handing to another thread.
  virtual bool slow_to_free() const = 0;
  // Several threads may call it at once.
  virtual ObjectRef Clone() const = 0;

  struct Moved {
    uint64_t cursor = 0;
    size_t bytes = 0;
  };
  // Allocates its next few small parts anew, so that the allocator can pack them more closely. It
  // moves nothing that is shared. `cursor` is 0 at the start, and so is the result's at the end.
  Moved MoveSome(uint64_t cursor) {
    return shared() || version_count() > 1 ? Moved() : MoveParts(cursor);
  }

  // Whether a change that can wait should: the parts that only a Pin keeps count for no key, and
  // changes have left as many of those behind as is safe.
  bool pinned() const {
    const Versions* versions = versions_.load(std::memory_order_acquire);
    return versions != nullptr && versions->pinned > 0 &&
           versions->left_bytes > kLeftBytes + memory_bytes() / kLeftShare;
  }

 protected:
  // Another version of `other`.
  Object(const Object& other);

  // What MoveSome() takes at a time. A larger part has pages of its own, and is not worth moving.
  static constexpr size_t kMovedBytes = size_t{16} << 10;
  virtual Moved MoveParts(uint64_t /*cursor*/) { return {}; }

  // This one included. While it is 1, no part is shared.
  uint32_t version_count() const {
    const Versions* versions = versions_.load(std::memory_order_acquire);
    return versions != nullptr ? versions->references() : 1;
  }
  // Call it when a change lets go of parts that another version keeps.
  void NoteLeftBehind(size_t bytes);

 private:
  friend class Pin;
  friend class Pins;

  // What changes may leave behind for a Pin: these bytes, and an eighth of the value.
  static constexpr size_t kLeftBytes = size_t{128} << 10;
  static constexpr size_t kLeftShare = 8;

  // What the versions of one value have in common. Each holds a reference.
  struct Versions : Counted {
    std::atomic<uint32_t> pinned = 0;    // How many of them a Pin holds.
    std::atomic<size_t> left_bytes = 0;  // Since there were no pins.
  };

  // Made when it is first needed.
  Versions& versions() const;

  mutable std::atomic<Versions*> versions_ = nullptr;
};

}  // namespace lapse
