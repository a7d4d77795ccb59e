#include "node/options/options.h"

#include <sched.h>

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace lapse {

std::string JoinHostPort(const std::string& host, int64_t port) {
  const bool ipv6 = host.find(':') != std::string::npos;
  return ipv6 ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

int64_t UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return std::min<int64_t>(CPU_COUNT(&cores), Store::kMaxStripes);
}

}  // namespace lapse
