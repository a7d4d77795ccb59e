#include "storage/table/allocator.h"

#include <fcntl.h>
#include <jemalloc/jemalloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

// Only programs that link jemalloc have it.
#pragma weak mallctl

namespace lapse {
namespace {

bool HasJemalloc() { return &mallctl != nullptr; }

}  // namespace

size_t ResidentHeapBytes() {
  if (!HasJemalloc()) return 0;
  static const int kFile = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 128> text{};
  if (pread(kFile, text.data(), text.size() - 1, 0) <= 0) return 0;
  const std::vector<absl::string_view> pages = absl::StrSplit(text.data(), ' ');
  size_t resident = 0;
  size_t of_files = 0;
  if (pages.size() < 3 || !absl::SimpleAtoi(pages[1], &resident) ||
      !absl::SimpleAtoi(pages[2], &of_files)) {
    return 0;
  }
  return (resident - of_files) * sysconf(_SC_PAGESIZE);
}

size_t WastedHeapBytes() {
  if (!HasJemalloc()) return 0;
  uint64_t epoch = 1;  // Writing it refreshes the figures.
  mallctl("epoch", nullptr, nullptr, &epoch, sizeof(epoch));
  const auto read = [](const char* name) {
    size_t bytes = 0;
    size_t size = sizeof(bytes);
    mallctl(name, &bytes, &size, nullptr, 0);
    return bytes;
  };
  const size_t active = read("stats.active");
  return active - std::min(active, read("stats.allocated"));
}

void SetThreadCache(bool on) {
  if (HasJemalloc()) mallctl("thread.tcache.enabled", nullptr, nullptr, &on, sizeof(on));
}

void ReleaseFreePages() {
  if (!HasJemalloc()) return;
  mallctl(absl::StrCat("arena.", MALLCTL_ARENAS_ALL, ".purge").c_str(), nullptr, nullptr, nullptr,
          0);
}

}  // namespace lapse
