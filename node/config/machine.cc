#include "node/config/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace lapse {
namespace {

using Path = std::filesystem::path;

// None if the file is missing.
std::vector<std::string> LinesIn(const Path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

// The file's word at `index`. Empty for "max" and -1, which mean no limit.
std::optional<int64_t> LimitIn(const Path& path, size_t index = 0) {
  const std::vector<std::string> lines = LinesIn(path);
  if (lines.empty()) return std::nullopt;
  const std::vector<std::string> words = absl::StrSplit(lines[0], ' ');
  int64_t number = 0;
  if (index >= words.size() || !absl::SimpleAtoi(words[index], &number) || number <= 0) {
    return std::nullopt;
  }
  return number;
}

void Tighten(std::optional<int64_t>& limit, std::optional<int64_t> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

std::optional<int64_t> CoresOf(std::optional<int64_t> quota, std::optional<int64_t> period) {
  if (!quota || !period) return std::nullopt;
  return (*quota - 1) / *period + 1;
}

// A cgroup has only the files of its own version and controllers.
void TightenBy(const Path& cgroup, CgroupLimits& limits) {
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    Tighten(limits.memory_bytes, LimitIn(cgroup / name));
  }
  // Version 1 also tells of the cgroups that a container cannot see.
  for (const std::string& line : LinesIn(cgroup / "memory.stat")) {
    const std::pair<std::string, std::string> field = absl::StrSplit(line, ' ');
    int64_t bytes = 0;
    if (field.first == "hierarchical_memory_limit" && absl::SimpleAtoi(field.second, &bytes)) {
      Tighten(limits.memory_bytes, bytes);
    }
  }
  Tighten(limits.cores, CoresOf(LimitIn(cgroup / "cpu.max"), LimitIn(cgroup / "cpu.max", 1)));
  Tighten(limits.cores,
          CoresOf(LimitIn(cgroup / "cpu.cfs_quota_us"), LimitIn(cgroup / "cpu.cfs_period_us")));
}

struct CgroupMount {
  std::string top;  // The cgroup that is mounted.
  std::string directory;
  std::vector<std::string> controllers;  // Among other options. In version 2, one empty name.
};

std::vector<CgroupMount> CgroupMounts(const std::string& root) {
  std::vector<CgroupMount> mounts;
  for (const std::string& line : LinesIn(root + "/proc/self/mountinfo")) {
    const std::pair<std::string, std::string> halves = absl::StrSplit(line, " - ");
    const std::vector<std::string> where = absl::StrSplit(halves.first, ' ');
    const std::vector<std::string> what = absl::StrSplit(halves.second, ' ');
    if (where.size() < 5 || what.size() < 3 || !what[0].starts_with("cgroup")) continue;
    CgroupMount mount{.controllers = absl::StrSplit(what[0] == "cgroup2" ? "" : what[2], ',')};
    if (absl::CUnescape(where[3], &mount.top) && absl::CUnescape(where[4], &mount.directory)) {
      mounts.push_back(mount);
    }
  }
  return mounts;
}

// Such a limit also counts address space that is only reserved, as most of each thread's stack is.
std::optional<int64_t> MemoryWithin(int resource) {
  constexpr int64_t kReservedBytes = int64_t{512} << 20;
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > rlim_t{INT64_MAX}) return std::nullopt;
  const auto bytes = static_cast<int64_t>(limit.rlim_cur);
  return bytes - std::min(bytes / 2, kReservedBytes);
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  const std::vector<CgroupMount> mounts = CgroupMounts(root);
  for (const std::string& line : LinesIn(root + "/proc/self/cgroup")) {
    // A number, the controllers, and the cgroup.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::string controller = fields[1].substr(0, fields[1].find(','));
    for (const CgroupMount& mount : mounts) {
      if (std::ranges::count(mount.controllers, controller) == 0) continue;
      const Path below = Path(fields[2]).lexically_relative(mount.top);
      if (below.empty() || *below.begin() == "..") continue;
      Path cgroup = root + mount.directory;
      TightenBy(cgroup, limits);
      for (const Path& name : below) TightenBy(cgroup /= name, limits);
    }
  }
  return limits;
}

int64_t UsableMemoryBytes() {
  static const int64_t kBytes = [] {
    std::optional<int64_t> bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    Tighten(bytes, ReadCgroupLimits().memory_bytes);
    Tighten(bytes, MemoryWithin(RLIMIT_AS));
    Tighten(bytes, MemoryWithin(RLIMIT_DATA));
    return *bytes;
  }();
  return kBytes;
}

int64_t UsableCores() {
  static const int64_t kCores = [] {
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    std::optional<int64_t> cores = known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    Tighten(cores, ReadCgroupLimits().cores);
    return *cores;
  }();
  return kCores;
}

}  // namespace lapse
