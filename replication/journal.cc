#include "replication/journal.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "common/check.h"
#include "common/text.h"
#include "replication/frame_file.h"
#include "replication/history.h"
#include "replication/log_scan.h"
#include "replication/manifest.h"
#include "replication/replayer.h"
#include "storage/transaction.h"

namespace lapse {
namespace {

constexpr size_t kGroupsBetweenStopChecks = 10'000;

absl::Status Stopped(const std::stop_token& stop) {
  return stop.stop_requested() ? absl::CancelledError("stopped while loading") : absl::OkStatus();
}

absl::Status LoadSnapshot(const File& file, Replayer& replayer, const std::stop_token& stop) {
  LAPSE_ASSIGN_OR_RETURN(FrameFileReader reader, FrameFileReader::Open(file, "snapshot"));
  while (replayer.loading()) {
    LAPSE_RETURN_IF_ERROR(Stopped(stop));
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, reader.Next());
    if (!frame) return reader.Damage(reader.offset(), "the snapshot ends early");
    LAPSE_RETURN_IF_ERROR(WithContext(replayer.ApplyChunk(*frame), file.path()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Journal::Open() {
  // Better to learn now than when the first replica connects.
  if (!durable_) return disk_.CreateUnnamed().status();
  LAPSE_RETURN_IF_ERROR(disk_.Lock());
  absl::StatusOr<v1::Manifest> manifest = ReadManifest(disk_);
  // An empty manifest comes before any other file, so that a missing one always means loss.
  if (absl::IsNotFound(manifest.status())) return WriteManifest(disk_, manifest_);
  LAPSE_ASSIGN_OR_RETURN(manifest_, std::move(manifest));
  last_file_number_ = manifest_.snapshot_number();
  for (const v1::LogFile& file : manifest_.log_files()) {
    last_file_number_ = std::max(last_file_number_, file.number());
  }
  return absl::OkStatus();
}

absl::Status Journal::Load(const std::stop_token& stop) {
  if (!durable_) return absl::OkStatus();
  if (manifest_.log_files().empty()) return RemoveUnlistedFiles(disk_, manifest_);
  LogFiles& files = log_.files();
  files.Reset(manifest_.log_files(0).start_sequence());
  LAPSE_ASSIGN_OR_RETURN(
      const uint64_t torn_bytes,
      ScanLog(disk_, Disk::Mode::kWrite, manifest_,
              {[&](const auto& file, uint64_t offset) { files.AddFile(file, offset); },
               [&](const Frame& frame) {
                 files.Extend({files.end().byte + frame.bytes.size(), frame.header.end_sequence()});
                 return Stopped(stop);
               }}));
  LAPSE_RETURN_IF_ERROR(Replay(stop));

  const LogFiles::Tail tail = files.tail();
  if (torn_bytes > 0) {
    spdlog::warn("Cutting a torn tail of {} bytes from {} at offset {}", torn_bytes,
                 tail.file->path(), tail.offset);
    LAPSE_RETURN_IF_ERROR(tail.file->Truncate(tail.offset));
  }
  // A new epoch will say that these records precede it, so they must not be lost later.
  LAPSE_RETURN_IF_ERROR(tail.file->Sync());
  SetHistory(manifest_.history());
  log_.Activate();
  return RemoveUnlistedFiles(disk_, manifest_);
}

absl::Status Journal::Replay(const std::stop_token& stop) {
  store_.Reset(manifest_.history().hash_seed());
  const LogFiles& files = log_.files();
  Replayer replayer(store_, files);
  if (manifest_.snapshot_number() == 0) {
    replayer.StartAt(files.start());
  } else {
    replayer.StartLoadingAt(files.start());
    const std::string name = SnapshotFileName(manifest_.snapshot_number());
    LAPSE_ASSIGN_OR_RETURN(const auto snapshot, disk_.Open(name, Disk::Mode::kRead));
    LAPSE_RETURN_IF_ERROR(LoadSnapshot(*snapshot, replayer, stop));
  }
  while (replayer.applied_sequence() < files.end().sequence) {
    LAPSE_RETURN_IF_ERROR(Stopped(stop));
    const absl::Status applied = replayer.ApplyLog(UINT64_MAX, kGroupsBetweenStopChecks).status();
    LAPSE_RETURN_IF_ERROR(WithContext(applied, "cannot replay the log in " + disk_.path()));
  }
  return absl::OkStatus();
}

absl::Status Journal::BeginEpoch(uint64_t id) {
  v1::History history = this->history();
  auto& epochs = *history.mutable_epochs();
  const uint64_t number = epochs.empty() ? 1 : epochs.rbegin()->number() + 1;
  if (epochs.empty()) {
    history.set_hash_seed(store_.hasher().seed());
    if (durable_) {
      LAPSE_RETURN_IF_ERROR(StartLogFile(0));
    }
  }
  // A replica's history may name epochs that its own log never reached.
  const uint64_t sequence = log_.last_sequence();
  while (!epochs.empty() && epochs.rbegin()->start_sequence() > sequence) epochs.RemoveLast();
  v1::Epoch& epoch = *epochs.Add();
  epoch.set_number(number);
  epoch.set_id(id);
  epoch.set_start_sequence(sequence);
  return Commit(history);
}

absl::Status Journal::ActivateLog() {
  if (log_.active()) return absl::OkStatus();
  LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<File> file, disk_.CreateUnnamed());
  Accessor accessor = Accessor::ForReplay(store_);
  const Transaction holds_back_appends(accessor, kAllStripes);
  if (!log_.active()) log_.Restart(log_.last_sequence(), std::move(file), 0);
  return absl::OkStatus();
}

absl::Status Journal::AdoptHistory(const v1::History& history) {
  const bool same = history.SerializeAsString() == this->history().SerializeAsString();
  return same ? absl::OkStatus() : Commit(history);
}

absl::Status Journal::BeginSync(const v1::History& history, uint64_t sequence) {
  syncing_ = true;
  store_.Reset(history.hash_seed());
  if (durable_) {
    // An earlier attempt may have left files, and a failing one must not fill the disk.
    LAPSE_ASSIGN_OR_RETURN(const v1::Manifest in_force, ReadManifest(disk_));
    LAPSE_RETURN_IF_ERROR(RemoveUnlistedFiles(disk_, in_force));
    LAPSE_RETURN_IF_ERROR(StartLogFile(sequence));
    manifest_.set_snapshot_number(last_file_number_);
    const std::string heading = FileHeading("snapshot");
    LAPSE_ASSIGN_OR_RETURN(snapshot_,
                           disk_.Open(SnapshotFileName(last_file_number_), Disk::Mode::kReplace));
    LAPSE_RETURN_IF_ERROR(snapshot_->WriteAt(0, heading));
    snapshot_bytes_ = heading.size();
  } else {
    LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<File> file, disk_.CreateUnnamed());
    log_.Restart(sequence, std::move(file), 0);
  }
  SetHistory(history);
  return absl::OkStatus();
}

absl::Status Journal::AddChunk(const Frame& frame) {
  if (!syncing_) return absl::DataLossError("a snapshot's frame arrived outside a full sync");
  if (!durable_) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(snapshot_->WriteAt(snapshot_bytes_, frame.bytes));
  snapshot_bytes_ += frame.bytes.size();
  return absl::OkStatus();
}

absl::Status Journal::FinishSync() {
  if (durable_) {
    LAPSE_RETURN_IF_ERROR(std::exchange(snapshot_, nullptr)->Sync());
    LAPSE_RETURN_IF_ERROR(log_.Sync());
    LAPSE_RETURN_IF_ERROR(Commit(history()));
    LAPSE_RETURN_IF_ERROR(RemoveUnlistedFiles(disk_, manifest_));
  }
  syncing_ = false;
  return absl::OkStatus();
}

absl::Status Journal::StartLogFile(uint64_t sequence) {
  const uint64_t number = ++last_file_number_;
  const std::string heading = FileHeading("log");
  LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<File> file,
                         disk_.Open(LogFileName(number), Disk::Mode::kReplace));
  LAPSE_RETURN_IF_ERROR(file->WriteAt(0, heading));
  LAPSE_RETURN_IF_ERROR(file->Sync());
  log_.Restart(sequence, std::move(file), heading.size());
  manifest_.Clear();
  v1::LogFile& listed = *manifest_.add_log_files();
  listed.set_number(number);
  listed.set_start_sequence(sequence);
  return absl::OkStatus();
}

absl::Status Journal::Commit(const v1::History& history) {
  if (durable_) {
    *manifest_.mutable_history() = history;
    LAPSE_RETURN_IF_ERROR(WriteManifest(disk_, manifest_));
  }
  SetHistory(history);
  return absl::OkStatus();
}

void Journal::SetHistory(const v1::History& history) {
  const std::lock_guard lock(history_mutex_);
  history_ = history;
}

v1::History Journal::history() const {
  const std::lock_guard lock(history_mutex_);
  return history_;
}

v1::Position Journal::PositionAt(uint64_t sequence) const {
  const std::lock_guard lock(history_mutex_);
  return PositionIn(history_, sequence);
}

}  // namespace lapse
