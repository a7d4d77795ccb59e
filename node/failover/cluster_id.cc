#include "node/failover/cluster_id.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "node/whole_file.h"

namespace lapse {
namespace {

constexpr size_t kClusterIdDigits = 32;
constexpr absl::Duration kClusterIdRetryInterval = absl::Seconds(2);

}  // namespace

absl::StatusOr<ClusterId> ClusterId::Load(Disk& disk, Errands& writer, const Clock& clock) {
  const absl::StatusOr<std::unique_ptr<File>> file = disk.Open(kFileName, Disk::Mode::kRead);
  if (absl::IsNotFound(file.status())) return ClusterId(disk, writer, clock, "");
  LAPSE_RETURN_IF_ERROR(file.status());
  LAPSE_ASSIGN_OR_RETURN(const uint64_t size, (*file)->Size());
  std::string text(std::min<uint64_t>(size, 2 * kClusterIdDigits), '\0');
  LAPSE_RETURN_IF_ERROR((*file)->ReadAt(0, text));
  absl::StripAsciiWhitespace(&text);
  if (IsWellFormed(text)) return ClusterId(disk, writer, clock, text);
  return absl::DataLossError(
      absl::StrCat((*file)->path(),
                   " is damaged: check that etcd-endpoints names one etcd, and remove the file"));
}

std::string ClusterId::Draw() {
  std::random_device device;
  std::string digits;
  while (digits.size() < kClusterIdDigits) {
    absl::StrAppend(&digits, absl::Hex(device(), absl::kZeroPad8));
  }
  return digits;
}

bool ClusterId::IsWellFormed(std::string_view text) {
  return text.size() == kClusterIdDigits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

void ClusterId::Keep(const std::string& value) {
  value_ = value;
  const bool failed = write_ != nullptr && write_->done && !write_->result.ok();
  if (value == written_ && !(failed && clock_.Monotonic() >= retry_at_)) return;
  written_ = value;
  retry_at_ = clock_.Monotonic() + kClusterIdRetryInterval;
  write_ = writer_.Post([&disk = disk_, value, failed] {
    absl::Status status = WriteWholeFile(disk, kFileName, value + "\n");
    if (!status.ok() && !failed) {
      spdlog::warn("Cannot keep the cluster's id, and retrying: {}", Printable(MessageOf(status)));
    }
    return status;
  });
}

}  // namespace lapse
