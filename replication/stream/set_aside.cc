#include "replication/stream/set_aside.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/format/frame_file.h"
#include "replication/format/history.h"
#include "replication/format/manifest.h"
#include "replication/log/log_scan.h"
#include "replication/snapshot/snapshot_writer.h"

namespace lapse {
namespace {

absl::Status KeepRecords(Journal& journal, uint64_t after, const std::string& name,
                         const std::string& draft) {
  constexpr uint64_t kBlockBytes = uint64_t{1} << 20;
  const LogFiles& files = journal.log().files();
  LAPSE_ASSIGN_OR_RETURN(const LogFiles::Found first, files.FindAfter(after));
  const uint64_t begin = first.place.byte;
  const uint64_t end = files.end().byte;
  // A full sync that was cut short left a file that ends alike, and may begin earlier.
  if (const auto earlier = journal.disk().Open(name, Disk::Mode::kRead); earlier.ok()) {
    LAPSE_ASSIGN_OR_RETURN(const uint64_t bytes, (*earlier)->Size());
    if (bytes >= FileHeading("log").size() + end - begin) return journal.set_aside().Adopt(name);
  }
  const auto copy = [&](FrameFileWriter& file) -> absl::Status {
    std::string block;
    for (uint64_t byte = begin; byte < end; byte += block.size()) {
      block.resize(std::min(kBlockBytes, end - byte));
      LAPSE_RETURN_IF_ERROR(files.Read(byte, block));
      LAPSE_RETURN_IF_ERROR(file.Append(block));
    }
    return absl::OkStatus();
  };
  return journal.set_aside().Write(name, copy, draft);
}

// Nothing changes the store, so its chunks in a row are a log that makes it from nothing.
absl::Status AppendKeys(const Applier& applier, uint64_t now_unix_ms, FrameFileWriter& file) {
  SnapshotWriter snapshot(applier);
  ByteBuffer frame;
  for (uint64_t sequence = 0; !snapshot.done(); frame.Clear()) {
    snapshot.WriteFrame(frame);
    const uint32_t records = UncheckedFrameHeader(frame.view()).records;
    if (records == 0) continue;
    EndFrame(
        {.kind = FrameKind::kLog, .records = records, .sequence = sequence, .detail = now_unix_ms},
        0, frame);
    SealFrames(0, frame);
    LAPSE_RETURN_IF_ERROR(file.Append(frame.view()));
    sequence += records;
  }
  return absl::OkStatus();
}

// During a full sync the store is of no use, and the old data is in the files in force. This
// loads them again if they hold records that `history` lacks and that were not yet set aside.
absl::Status ReloadIfNotSetAside(Journal& journal, Applier& applier, const v1::History& history) {
  LAPSE_ASSIGN_OR_RETURN(const v1::Manifest in_force, ReadManifest(journal.disk()));
  const uint64_t shared = SharedRecords(in_force.history(), history);
  if (shared == UINT64_MAX) return absl::OkStatus();
  LAPSE_ASSIGN_OR_RETURN(const ScannedLog log, ScanLog(journal.disk(), in_force));
  if (journal.set_aside().HasCounted(shared, AuthorIn(in_force.history(), log.end_sequence))) {
    return absl::OkStatus();
  }
  applier.BeginReload();
  return journal.AbandonFullSync({});
}

}  // namespace

absl::Status SetAside(Journal& journal, Applier& applier, const v1::Start& start, bool elected,
                      uint64_t node_id) {
  if (journal.in_full_sync() && journal.durable()) {
    LAPSE_RETURN_IF_ERROR(ReloadIfNotSetAside(journal, applier, start.history()));
  }
  if (!journal.whole()) return absl::OkStatus();
  LogFiles& files = journal.log().files();
  LogFiles::Reader reader(files);
  reader.KeepFrom(0);
  const v1::History own = journal.lineage().history();
  const uint64_t shared = SharedRecords(own, start.history());
  const v1::Position last = AuthorIn(own, files.end().sequence);
  if (last.sequence() <= shared) return absl::OkStatus();

  if (!journal.durable() && !elected && !HasEpoch(start.history(), own.epochs(0).id())) {
    spdlog::warn("Dropping {} records for an unrelated primary's. With appendonly no none is kept",
                 last.sequence());
    journal.set_aside().Count(shared, last);
    return absl::OkStatus();
  }
  // Nodes that are not durable may share a dir, and so need drafts of their own.
  const std::string draft = journal.durable()
                                ? SetAsideFiles::kDraftName
                                : absl::StrCat("unfinished-set-aside-", node_id, ".lapse");
  const std::string dir = Printable(journal.disk().path());
  const uint64_t kept_after = std::max(shared, files.start().sequence);
  if (kept_after > shared) {
    // If the log cannot be applied, the records that are left are in the other file.
    if (!applier.loading()) applier.Drain().IgnoreError();
    const std::string name = SetAsideFiles::NameOf(last, "-all-keys");
    const auto fill = [&](FrameFileWriter& file) {
      return AppendKeys(applier, start.wall_clock_us() / 1000, file);
    };
    const bool written = journal.disk().Open(name, Disk::Mode::kRead).ok();
    LAPSE_RETURN_IF_ERROR(written ? journal.set_aside().Adopt(name)
                                  : journal.set_aside().Write(name, fill, draft));
    spdlog::warn(
        "The primary lacks records {} to {}, which the log no longer reaches, so every key is set "
        "aside. See them with --dump-log FILE, or get them back with: lapsed --restore {}/{} DIR",
        shared + 1, kept_after, dir, name);
  }
  if (kept_after < last.sequence()) {
    const std::string name = SetAsideFiles::NameOf(last, "");
    LAPSE_RETURN_IF_ERROR(KeepRecords(journal, kept_after, name, draft));
    spdlog::warn(
        "The primary lacks records {} to {}, which are set aside. {} with: lapsed --dump-log {}/{}",
        kept_after + 1, last.sequence(),
        kept_after == 0 ? "Get them back with --restore FILE DIR, or see them" : "See them", dir,
        name);
  }
  journal.set_aside().Count(shared, last);
  return absl::OkStatus();
}

}  // namespace lapse
