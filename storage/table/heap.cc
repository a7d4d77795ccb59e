#include "storage/table/heap.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <new>

#include "storage/table/prefetch.h"

namespace lapse {
namespace {

// One size for all classes, so that the allocator can give any freed page to any class.
constexpr size_t kPageBytes = 32 << 10;
// With less alignment jemalloc starts it at a random offset, and it touches 4 KiB more.
struct alignas(4096) Page {
  char bytes[kPageBytes];
};

// Fewer holes than this are left for coming writes, which saves moving entries.
constexpr size_t kToleratedHoleBytes = 2 << 10;

// Of each class. New entries fill the last page first, so this also keeps that page full.
constexpr size_t kLooseBytes = 2 * kPageBytes;

constexpr size_t kStepBytes = alignof(Entry);

struct ClassTable {
  std::array<uint16_t, 80> entry_bytes{};
  size_t count = 0;
  std::array<uint8_t, Entry::kMaxPackedBytes / kStepBytes + 1> by_steps{};
};

// Classes are 8 bytes apart while that is over 6%, and then about 6% apart,
// each stretched to use up its page.
constexpr ClassTable kClasses = [] {
  ClassTable table;
  size_t entry_bytes = 0;
  for (size_t steps = 1; steps < table.by_steps.size(); ++steps) {
    if (steps * kStepBytes > entry_bytes) {
      const size_t wanted =
          std::min(std::max(entry_bytes + kStepBytes, entry_bytes + entry_bytes / 16),
                   Entry::kMaxPackedBytes);
      entry_bytes = kPageBytes / (kPageBytes / wanted) / kStepBytes * kStepBytes;
      table.entry_bytes.at(table.count++) = entry_bytes;
    }
    table.by_steps[steps] = table.count - 1;
  }
  return table;
}();

size_t ClassOf(size_t size) { return kClasses.by_steps[(size + kStepBytes - 1) / kStepBytes]; }

}  // namespace

struct Heap::SizeClass {
  uint32_t entry_bytes = 0;
  uint32_t per_page = 0;
  size_t length = 0;  // Entries and holes.
  uint32_t loose_bytes = 0;
  bool untidy = false;
  std::vector<std::unique_ptr<Page>> pages;
  std::vector<Entry*> holes;

  Entry* At(size_t index) const {
    return reinterpret_cast<Entry*>(pages[index / per_page]->bytes +
                                    index % per_page * entry_bytes);
  }

  // Null if the entry is to be loose.
  void* Allocate() {
    if (!holes.empty()) {
      Entry* hole = holes.back();
      holes.pop_back();
      return hole;
    }
    if (length == pages.size() * per_page) {
      if (loose_bytes < kLooseBytes) {
        loose_bytes += entry_bytes;
        return nullptr;
      }
      pages.push_back(std::make_unique_for_overwrite<Page>());
    }
    Entry* memory = At(length++);
    // It is memory that nothing has touched lately.
    PrefetchLineToWrite(reinterpret_cast<char*>(memory) + 2 * entry_bytes);
    return memory;
  }

  void DropTrailingHoles() {
    while (length > 0 && At(length - 1)->occupancy() != Entry::Occupancy::kLive) {
      At(--length)->set_occupancy(Entry::Occupancy::kDropped);
    }
  }
};

Heap::Heap() = default;

void Heap::MakeClasses() {
  classes_.resize(kClasses.count);
  for (size_t index = 0; index < classes_.size(); ++index) {
    classes_[index].entry_bytes = kClasses.entry_bytes[index];
    classes_[index].per_page = kPageBytes / kClasses.entry_bytes[index];
  }
}

Heap::~Heap() = default;

size_t Heap::AllocatedBytes(size_t size) {
  return size > Entry::kMaxPackedBytes ? size : kClasses.entry_bytes[ClassOf(size)];
}

Entry* Heap::Make(std::string_view key, const Payload& value, int64_t deadline_ms) {
  const size_t size = Entry::SizeFor(key, value, deadline_ms);
  used_bytes_ += AllocatedBytes(size);
  if (classes_.empty() && used_bytes_ > kLooseBytes) MakeClasses();
  void* memory = HasClassFor(size) ? classes_[ClassOf(size)].Allocate() : nullptr;
  if (memory != nullptr) return new (memory) Entry(key, value, deadline_ms);
  auto* entry = new (::operator new(AllocatedBytes(size))) Entry(key, value, deadline_ms);
  entry->set_occupancy(Entry::Occupancy::kLoose);
  return entry;
}

void Heap::Free(Entry* entry) {
  const size_t size = entry->size();
  used_bytes_ -= AllocatedBytes(size);
  if (entry->occupancy() == Entry::Occupancy::kLoose) {
    if (HasClassFor(size)) {
      // Those that are older than the class were not counted.
      SizeClass& size_class = classes_[ClassOf(size)];
      size_class.loose_bytes -= std::min(size_class.loose_bytes, size_class.entry_bytes);
    }
    ::operator delete(entry);
    return;
  }
  SizeClass& size_class = classes_[ClassOf(size)];
  entry->set_occupancy(Entry::Occupancy::kHole);
  size_class.holes.push_back(entry);
  const size_t holes = size_class.holes.size();
  const bool many = holes > 1 && holes * size_class.entry_bytes > kToleratedHoleBytes;
  if ((many || holes == size_class.length) && !size_class.untidy) {
    size_class.untidy = true;
    untidy_.push_back(&size_class);
  }
}

void Heap::Compact(absl::FunctionRef<void(const Entry* from, Entry* to)> moved) {
  for (SizeClass* size_class : untidy_) {
    size_class->DropTrailingHoles();
    for (Entry* hole : size_class->holes) {
      if (hole->occupancy() == Entry::Occupancy::kDropped) continue;
      const Entry* last = size_class->At(--size_class->length);
      std::memcpy(static_cast<void*>(hole), last, last->size());
      moved(last, hole);
      size_class->DropTrailingHoles();
    }
    size_class->holes.clear();
    if (size_class->holes.capacity() > kToleratedHoleBytes) size_class->holes.shrink_to_fit();
    const size_t per_page = size_class->per_page;
    size_class->pages.resize((size_class->length + per_page - 1) / per_page);
    size_class->untidy = false;
  }
  untidy_.clear();
}

size_t Heap::page_bytes() const {
  size_t pages = 0;
  for (const SizeClass& size_class : classes_) pages += size_class.pages.size();
  return pages * kPageBytes;
}

}  // namespace lapse
