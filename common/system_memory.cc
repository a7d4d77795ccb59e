#include "common/system_memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace lapse {
namespace {

constexpr size_t kSpareBytes = size_t{32} << 20;

struct Spare {
  std::atomic<void*> block = nullptr;
  std::atomic<size_t> used_bytes_at_release = 0;  // 0 until it is known.
};

Spare& TheSpare() {
  static Spare spare;
  return spare;
}

// Not malloc(), which would keep it for one thread's arena when it is freed.
void* Map(size_t bytes) {
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return block != MAP_FAILED ? block : nullptr;
}

bool MapSpare() {
  void* block = Map(kSpareBytes);
  if (block == nullptr) return false;
  SpareMemoryReleased() = false;
  TheSpare().used_bytes_at_release = 0;
  if (void* other = TheSpare().block.exchange(block)) munmap(other, kSpareBytes);
  return true;
}

}  // namespace

bool CanAllocate(size_t bytes) {
  if (void* block = Map(bytes)) return munmap(block, bytes) == 0;
  // The allocator may have kept enough. Without `volatile` the compiler would assume so.
  void* volatile block = std::malloc(bytes);
  const bool allocated = block != nullptr;
  std::free(block);
  return allocated;
}

void KeepSpareMemory() {
  MapSpare();
  std::set_new_handler(ReleaseSpareMemory);
}

void ReleaseSpareMemory() {
  void* block = TheSpare().block.exchange(nullptr);
  if (block == nullptr) throw std::bad_alloc();
  munmap(block, kSpareBytes);
  SpareMemoryReleased() = true;
}

bool RecoverSpareMemory(size_t used_bytes) {
  if (MapSpare()) return true;
  // The allocator keeps the addresses of what is freed, so the spare may never come back.
  size_t at_release = 0;
  TheSpare().used_bytes_at_release.compare_exchange_strong(at_release, used_bytes);
  return used_bytes < at_release / 4 * 3;
}

}  // namespace lapse
