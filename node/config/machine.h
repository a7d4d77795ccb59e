#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What the machine, and any container around the process, let it use.
namespace lapse {

// The tightest limits of a process's cgroups and of those above them, in version 1 or 2.
struct CgroupLimits {
  std::optional<int64_t> memory_bytes;
  std::optional<int64_t> cores;  // The CPU quota, rounded up.
};

// Reads this process's, from /proc and the cgroup mounts. `root` comes before each path.
CgroupLimits ReadCgroupLimits(const std::string& root = "");

// The least of the machine's memory and of what cgroups and ulimit allow, as of the first call.
int64_t UsableMemoryBytes();

// The least of the cores that the process may run on and of its CPU quota, as of the first call.
int64_t UsableCores();

}  // namespace lapse
