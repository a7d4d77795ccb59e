#pragma once

#include <cstddef>

// What jemalloc tells and does beyond malloc. Thread-safe. With another allocator, as under a
// sanitizer, the sizes are 0 and the rest does nothing.
namespace lapse {

// The process's resident memory, apart from the pages of its program and libraries.
size_t ResidentHeapBytes();

// What is free in pages that are partly in use. It takes tens of microseconds.
size_t WastedHeapBytes();

// While it is off, this thread's allocations fill the oldest pages first, and not what it has just
// freed.
void SetThreadCache(bool on);

// Gives all free pages back to the system now.
void ReleaseFreePages();

}  // namespace lapse
