#include "node/failover/cluster_id.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/check.h"
#include "node/core/random_seed.h"

namespace lapse {
namespace {

constexpr size_t kClusterIdDigits = 32;

}  // namespace

absl::StatusOr<ClusterId> ClusterId::Load(Disk& disk, TaskQueue& writer, const Clock& clock) {
  KeptFile file(disk, kFileName, writer, clock);
  LAPSE_ASSIGN_OR_RETURN(std::string text, file.Read());
  absl::StripAsciiWhitespace(&text);
  if (text.empty() || IsWellFormed(text)) return ClusterId(std::move(file), text);
  return absl::DataLossError(
      absl::StrCat(disk.path(), "/", kFileName,
                   " is damaged: check that etcd-endpoints names one etcd, and remove the file"));
}

std::string ClusterId::Draw() { return absl::StrFormat("%016x%016x", RandomSeed(), RandomSeed()); }

bool ClusterId::IsWellFormed(std::string_view text) {
  return text.size() == kClusterIdDigits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

void ClusterId::Keep(const std::string& value) {
  value_ = value;
  file_.Keep(value + "\n");
}

}  // namespace lapse
