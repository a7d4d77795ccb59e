#include "replication/set_aside.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/file_copy.h"
#include "replication/frame_file.h"
#include "replication/history.h"

namespace lapse {
namespace {

constexpr const char* kDraftName = "unfinished-set-aside.lapse";

absl::Status CopyLog(const LogFiles& files, uint64_t byte, Disk& disk, const std::string& name) {
  // A sync that was cut short left a file that ends with the same record, and may begin earlier.
  if (const auto earlier = disk.Open(name, Disk::Mode::kRead); earlier.ok()) {
    LAPSE_ASSIGN_OR_RETURN(const uint64_t bytes, (*earlier)->Size());
    if (bytes >= FileHeading("log").size() + files.end().byte - byte) return disk.Sync();
  }
  const auto read = [&](uint64_t at, std::span<char> bytes) { return files.Read(at, bytes); };
  LAPSE_RETURN_IF_ERROR(
      CopyToFile(read, byte, files.end().byte, disk, kDraftName, FileHeading("log")));
  LAPSE_RETURN_IF_ERROR(disk.Rename(kDraftName, name));
  return disk.Sync();
}

}  // namespace

absl::Status SetAside(Journal& journal, const v1::History& history) {
  if (!journal.whole()) return absl::OkStatus();
  LogFiles& files = journal.log().files();
  LogFiles::Hold hold(files);
  hold.From(0);
  const v1::History own = journal.lineage().history();
  const uint64_t shared = SharedRecords(own, history);
  const uint64_t last = files.end().sequence;
  if (last <= shared) return absl::OkStatus();

  const uint64_t kept_after = std::max(shared, files.start().sequence);
  if (kept_after < last) {
    LAPSE_ASSIGN_OR_RETURN(const LogFiles::Found first, files.FindAfter(kept_after));
    const std::string name = absl::StrCat("set-aside-", FormatToken(AuthorIn(own, last)), ".lapse");
    LAPSE_RETURN_IF_ERROR(WithContext(CopyLog(files, first.place.byte, journal.disk(), name),
                                      "cannot set aside the writes that the primary lacks"));
    spdlog::warn("The primary lacks records {} to {}. See them with: lapsed --dump-log {}/{}",
                 kept_after + 1, last, Printable(journal.disk().path()), name);
  }
  if (kept_after > shared) {
    spdlog::warn("The primary lacks records {} to {}, and the log no longer reaches them",
                 shared + 1, kept_after);
  }
  journal.CountSetAside(last - shared);
  return absl::OkStatus();
}

}  // namespace lapse
