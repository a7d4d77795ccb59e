#include "replication/journal/journal.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/format/manifest.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

void Journal::BeginCopy(uint64_t seed) {
  const MutexLock lock(mutex_);
  if (manifest_.copy().has_end_sequence() &&
      manifest_.copy().end_sequence() != log_.last_sequence()) {
    manifest_.clear_copy();
  }
  copy_ids_.Begin(seed, manifest_.copy());
  // If the disk refuses, the node only counts as unlisted after its next start.
  if (durable_) Commit(manifest_).IgnoreError();
}

absl::Status Journal::Close() {
  LAPSE_RETURN_IF_ERROR(log_.Sync());
  const MutexLock lock(mutex_);
  if (!durable_ || syncing_ || copy_ids_.current() == 0) return absl::OkStatus();
  // Without this the stop passes for a crash, which loses nothing.
  Commit(manifest_, log_.last_sequence()).IgnoreError();
  return absl::OkStatus();
}

absl::Status Journal::BeginEpoch(uint64_t id, std::optional<uint64_t> number) {
  const MutexLock lock(mutex_);
  v1::History history = lineage_.history();
  auto& epochs = *history.mutable_epochs();
  const uint64_t next_number = epochs.empty() ? 1 : epochs.rbegin()->number() + 1;
  if (number && *number < next_number) {
    return absl::FailedPreconditionError(
        absl::StrCat("epoch ", *number, " is not after the data's own, ", next_number - 1));
  }
  if (epochs.empty()) {
    history.set_hash_seed(store_.hasher().seed());
    if (durable_ || log_.active()) {
      LAPSE_RETURN_IF_ERROR(RestartLog(0));
    }
  }
  // The epoch says that these records precede it, so they must not be lost later.
  LAPSE_RETURN_IF_ERROR(log_.Sync());
  // A replica's history may name epochs that its own log never reached.
  const uint64_t sequence = log_.last_sequence();
  while (!epochs.empty() && epochs.rbegin()->start_sequence() > sequence) epochs.RemoveLast();
  v1::Epoch& epoch = *epochs.Add();
  epoch.set_number(number.value_or(next_number));
  epoch.set_id(id);
  epoch.set_start_sequence(sequence);
  return CommitHistory(history);
}

absl::Status Journal::KeepBacklog() {
  const MutexLock lock(mutex_);
  if (durable_) {
    if (manifest_.keeps_backlog() || syncing_) return absl::OkStatus();
    manifest_.set_keeps_backlog(true);
    // A disk that is full must not keep a replica out. The next manifest will say it.
    Commit(manifest_).IgnoreError();
    return absl::OkStatus();
  }
  if (log_.active()) return absl::OkStatus();
  LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<File> file, disk_.CreateUnnamed());
  Accessor accessor = Accessor::ForReplay(store_);
  const Transaction holds_back_appends(accessor, kAllStripes);
  log_.Restart(log_.last_sequence(), std::move(file), 0);
  return absl::OkStatus();
}

absl::Status Journal::AdoptHistory(const v1::History& history) {
  const MutexLock lock(mutex_);
  // A promotion that failed may have left its epoch on disk, which would claim the next records.
  const bool same = history.SerializeAsString() == lineage_.history().SerializeAsString();
  if (same && !manifest_in_doubt_) return absl::OkStatus();
  manifest_.set_keeps_backlog(true);
  return CommitHistory(history);
}

std::vector<uint64_t> Journal::EpochsAtStake() const {
  const MutexLock lock(mutex_);
  if (syncing_) return epochs_before_sync_;
  std::vector<uint64_t> ids;
  if (!durable_ || store_.Keys(false) == 0) return ids;
  for (const v1::Epoch& epoch : manifest_.history().epochs()) ids.push_back(epoch.id());
  return ids;
}

absl::Status Journal::BeginSync(const v1::History& history, uint64_t sequence) {
  std::vector<uint64_t> at_stake = EpochsAtStake();
  const MutexLock lock(mutex_);
  epochs_before_sync_ = std::move(at_stake);
  syncing_ = true;
  ++syncs_;
  copy_ids_.Forget();
  lineage_.SetHistory({});
  log_.files().NotifyListeners();
  load_progress_.Set(0, 0);
  store_.Reset(history.hash_seed());
  if (durable_) {
    // An earlier attempt may have left files, and a failing one must not fill the disk.
    LAPSE_ASSIGN_OR_RETURN(const v1::Manifest in_force, ReadManifest(disk_));
    LAPSE_RETURN_IF_ERROR(disk_.Sync());
    LAPSE_RETURN_IF_ERROR(RemoveUnlistedFiles(disk_, in_force));
  }
  LAPSE_RETURN_IF_ERROR(RestartLog(sequence));
  if (durable_) {
    manifest_.set_keeps_backlog(true);
    manifest_.set_snapshot_number(last_file_number_);
    LAPSE_ASSIGN_OR_RETURN(sync_file_, FrameFileWriter::Create(
                                           disk_, SnapshotFileName(last_file_number_), "snapshot"));
  }
  lineage_.SetHistory(history);
  return absl::OkStatus();
}

absl::Status Journal::AddChunk(const Frame& frame) {
  const MutexLock lock(mutex_);
  if (!syncing_) return absl::DataLossError("a snapshot's frame arrived outside a full sync");
  // Hashes are spread evenly, so the last one says what share has arrived.
  const uint64_t bytes = load_progress_.loaded_bytes() + frame.bytes.size();
  const uint64_t millionths = frame.header.detail / (UINT64_MAX / 1'000'000);
  load_progress_.Set(bytes, bytes * 1'000'000 / std::max<uint64_t>(millionths, 1));
  return durable_ ? sync_file_->Append(frame.bytes) : absl::OkStatus();
}

absl::Status Journal::FinishSync() {
  const MutexLock lock(mutex_);
  if (durable_) {
    LAPSE_RETURN_IF_ERROR(sync_file_->Sync());
    LAPSE_RETURN_IF_ERROR(log_.Sync());
    *manifest_.mutable_history() = lineage_.history();
    LAPSE_RETURN_IF_ERROR(Commit(manifest_));
    LAPSE_RETURN_IF_ERROR(NoteSnapshot(sync_file_->size(), log_.files().start().sequence));
    sync_file_.reset();
  }
  syncing_ = false;
  return durable_ ? RemoveUnlistedFiles(disk_, manifest_) : absl::OkStatus();
}

absl::StatusOr<FrameFileWriter> Journal::CreateLogFile() {
  return FrameFileWriter::Create(disk_, LogFileName(++last_file_number_), "log", /*sync=*/true);
}

absl::Status Journal::RestartLog(uint64_t sequence) {
  if (!durable_) {
    LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<File> file, disk_.CreateUnnamed());
    log_.Restart(sequence, std::move(file), 0);
    return absl::OkStatus();
  }
  LAPSE_ASSIGN_OR_RETURN(const FrameFileWriter writer, CreateLogFile());
  log_.Restart(sequence, writer.file(), writer.size());
  manifest_.Clear();
  v1::LogFile& listed = *manifest_.add_log_files();
  listed.set_number(last_file_number_);
  listed.set_start_sequence(sequence);
  return NoteSnapshot(0, sequence);
}

absl::Status Journal::NoteSnapshot(uint64_t bytes, uint64_t first_sequence) {
  LAPSE_ASSIGN_OR_RETURN(const LogFiles::Found found, log_.files().FindAfter(first_sequence));
  snapshot_bytes_ = bytes;
  replay_from_byte_ = found.place.byte;
  return absl::OkStatus();
}

absl::Status Journal::Commit(v1::Manifest manifest, std::optional<uint64_t> end_sequence) {
  const std::vector<uint64_t> ids = copy_ids_.all();
  manifest.clear_copy();
  for (const uint64_t id : ids) manifest.mutable_copy()->add_ids(id);
  if (end_sequence) manifest.mutable_copy()->set_end_sequence(*end_sequence);
  manifest_in_doubt_ = true;
  LAPSE_RETURN_IF_ERROR(ids.empty() || end_sequence
                            ? WriteManifest(disk_, manifest)
                            : WriteManifestWithIncarnation(disk_, manifest));
  manifest_in_doubt_ = false;
  manifest_ = std::move(manifest);
  return absl::OkStatus();
}

absl::Status Journal::CommitHistory(const v1::History& history) {
  if (durable_) {
    v1::Manifest manifest = manifest_;
    *manifest.mutable_history() = history;
    LAPSE_RETURN_IF_ERROR(Commit(std::move(manifest)));
  }
  lineage_.SetHistory(history);
  log_.files().NotifyListeners();
  return absl::OkStatus();
}

}  // namespace lapse
