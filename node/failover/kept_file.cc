#include "node/failover/kept_file.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/check.h"
#include "common/text.h"
#include "replication/format/whole_file.h"

namespace lapse {

absl::StatusOr<std::string> KeptFile::Read() {
  constexpr uint64_t kMostBytes = uint64_t{1} << 20;
  const absl::StatusOr<std::unique_ptr<File>> file = disk_.Open(name_, Disk::Mode::kRead);
  if (absl::IsNotFound(file.status())) return "";
  LAPSE_RETURN_IF_ERROR(file.status());
  LAPSE_ASSIGN_OR_RETURN(const uint64_t size, (*file)->Size());
  written_.resize(std::min(size, kMostBytes));
  LAPSE_RETURN_IF_ERROR((*file)->ReadAt(0, written_));
  return written_;
}

void KeptFile::Keep(const std::string& text) {
  constexpr absl::Duration kWriteRetryInterval = absl::Seconds(2);
  const bool failed = write_ != nullptr && write_->done && !write_->result.ok();
  if (text == written_ && !(failed && clock_.Monotonic() >= retry_at_)) return;
  written_ = text;
  retry_at_ = clock_.Monotonic() + kWriteRetryInterval;
  write_ = writer_.Post([&disk = disk_, name = name_, text, failed] {
    absl::Status status = WriteWholeFile(disk, name, text);
    if (!status.ok() && !failed) {
      spdlog::warn("Cannot write {}, and retrying: {}", name, Printable(MessageOf(status)));
    }
    return status;
  });
}

}  // namespace lapse
