#include "replication/journal/journal.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/format/manifest.h"
#include "replication/journal/disk_budget.h"
#include "replication/log/ram_file.h"
#include "storage/keyspace/locked_stripes.h"

namespace lapse {
namespace {

std::vector<uint64_t> EpochIdsOf(const v1::History& history) {
  std::vector<uint64_t> ids;
  for (const v1::Epoch& epoch : history.epochs()) ids.push_back(epoch.id());
  return ids;
}

}  // namespace

absl::Status Journal::Open() {
  const MutexLock lock(files_.mutex());
  LAPSE_RETURN_IF_ERROR(set_aside_.Find());
  return durable_ ? files_.Open() : absl::OkStatus();
}

absl::Status Journal::Load(const std::stop_token& stop, KeyDropper::Bound bound) {
  const MutexLock lock(files_.mutex());
  return durable_ ? LoadFiles(stop, bound) : absl::OkStatus();
}

absl::Status Journal::LogDroppedKeys() {
  const MutexLock lock(files_.mutex());
  if (shortage_.dropper == nullptr) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(shortage_.dropper->LogEvictions());
  ForgetDroppedKeys();
  return absl::OkStatus();
}

void Journal::ForgetDroppedKeys() {
  shortage_.dropper = nullptr;
  lacks_keys_ = false;
}

void Journal::BeginCopy(uint64_t seed) {
  const MutexLock lock(files_.mutex());
  // The files keep their ids, for a start with more memory.
  if (files_too_large_) return copy_ids_.Begin(seed, {});
  if (files_.manifest().copy().has_end_sequence() &&
      files_.manifest().copy().end_sequence() != log_.last_sequence()) {
    files_.manifest().clear_copy();
  }
  copy_ids_.Begin(seed, files_.manifest().copy());
  // If the disk refuses, the node only counts as unlisted after its next start.
  if (durable_) files_.Commit(files_.manifest()).IgnoreError();
}

absl::Status Journal::Close() {
  LAPSE_RETURN_IF_ERROR(log_.Sync());
  const MutexLock lock(files_.mutex());
  if (!durable_ || in_full_sync_ || copy_ids_.current() == 0) return absl::OkStatus();
  // Without this the stop passes for a crash, which loses nothing.
  files_.Commit(files_.manifest(), log_.last_sequence()).IgnoreError();
  return absl::OkStatus();
}

absl::Status Journal::BeginEpoch(uint64_t id, std::optional<uint64_t> number) {
  const MutexLock lock(files_.mutex());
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
      LAPSE_RETURN_IF_ERROR(RestartLog(0, durable_));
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
  const MutexLock lock(files_.mutex());
  if (durable_) {
    if (files_.manifest().keeps_backlog() || in_full_sync_) return absl::OkStatus();
    files_.manifest().set_keeps_backlog(true);
    // A disk that is full must not keep a replica out. The next manifest will say it.
    files_.Commit(files_.manifest()).IgnoreError();
    return absl::OkStatus();
  }
  if (log_.active()) return absl::OkStatus();
  const LockedStripes holds_back_appends(store_, kAllStripes);
  log_.Restart(log_.last_sequence(), NewRamFile(), 0);
  return absl::OkStatus();
}

absl::Status Journal::AdoptHistory(const v1::History& history) {
  const MutexLock lock(files_.mutex());
  // A promotion that failed may have left its epoch on disk, which would claim the next records.
  const bool same = history.SerializeAsString() == lineage_.history().SerializeAsString();
  if (same && !files_.commit_failed()) return absl::OkStatus();
  files_.manifest().set_keeps_backlog(true);
  return CommitHistory(history);
}

std::vector<uint64_t> Journal::GuardedEpochs() {
  const MutexLock lock(files_.mutex());
  if (in_full_sync_) return replaced_epochs_;
  if (!durable_ || (store_.Keys(false) == 0 && !lacks_keys_)) return {};
  return EpochIdsOf(files_.manifest().history());
}

absl::Status Journal::BeginFullSync(const v1::History& history, uint64_t sequence) {
  std::vector<uint64_t> guarded = GuardedEpochs();
  const MutexLock lock(files_.mutex());
  replaced_epochs_ = std::move(guarded);
  in_full_sync_ = true;
  ++full_syncs_begun_;
  copy_ids_.Forget();
  ForgetDroppedKeys();
  lineage_.SetHistory({});
  log_.files().WakeReaders();
  load_progress_.Set(0, 0);
  store_.Reset(history.hash_seed());
  if (durable_) {
    // An earlier attempt may have left files, and a failing one must not fill the disk.
    LAPSE_ASSIGN_OR_RETURN(const v1::Manifest in_force, ReadManifest(disk_));
    LAPSE_RETURN_IF_ERROR(disk_.Sync());
    LAPSE_RETURN_IF_ERROR(RemoveUnlistedFiles(disk_, in_force));
    // Files that are open keep their room, though they be removed.
    incoming_snapshot_.reset();
    LAPSE_RETURN_IF_ERROR(RestartLog(sequence, /*named=*/false));
    files_.manifest().Clear();
    LAPSE_RETURN_IF_ERROR(EnsureRoom(0));
  }
  LAPSE_RETURN_IF_ERROR(RestartLog(sequence, durable_));
  if (durable_) {
    files_.manifest().set_keeps_backlog(true);
    const uint64_t number = files_.manifest().log_files(0).number();
    files_.manifest().set_snapshot_number(number);
    LAPSE_ASSIGN_OR_RETURN(incoming_snapshot_,
                           FrameFileWriter::Create(disk_, SnapshotFileName(number), "snapshot"));
  }
  lineage_.SetHistory(history);
  return absl::OkStatus();
}

absl::Status Journal::MakeRoomInFullSync(uint64_t bytes) {
  const MutexLock lock(files_.mutex());
  return durable_ && in_full_sync_ ? EnsureRoom(bytes) : absl::OkStatus();
}

absl::Status Journal::EnsureRoom(uint64_t bytes) {
  const auto fits = [&] {
    return disk_.FreeBytes().value_or(UINT64_MAX) >= bytes + DiskBudget::kFloor;
  };
  if (fits()) return absl::OkStatus();
  files_.ResizeReserve(std::min(files_.reserve_bytes(), Reserve::kLeastBytes));
  if (fits()) return absl::OkStatus();
  LAPSE_ASSIGN_OR_RETURN(const v1::Manifest in_force, ReadManifest(disk_));
  // The other node has all that they hold, but for what has been set aside.
  if (!in_force.log_files().empty()) {
    spdlog::warn("Removing the old files, since the disk has no room for a full sync beside them");
    LAPSE_RETURN_IF_ERROR(files_.DropFilesInForce());
  }
  if (fits()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the disk of ", disk_.path(), " has no room for the full sync"));
}

absl::Status Journal::AddChunk(const Frame& frame) {
  const MutexLock lock(files_.mutex());
  if (!in_full_sync_) return absl::DataLossError("a snapshot's frame arrived outside a full sync");
  // Hashes are spread evenly, so the last one says what share has arrived.
  const uint64_t bytes = load_progress_.loaded_bytes() + frame.bytes.size();
  const uint64_t millionths = frame.header.detail / (UINT64_MAX / 1'000'000);
  load_progress_.Set(bytes, bytes * 1'000'000 / std::max<uint64_t>(millionths, 1));
  return durable_ ? incoming_snapshot_->Append(frame.bytes) : absl::OkStatus();
}

absl::Status Journal::FinishFullSync() {
  const MutexLock lock(files_.mutex());
  if (durable_) {
    LAPSE_RETURN_IF_ERROR(incoming_snapshot_->Sync());
    LAPSE_RETURN_IF_ERROR(log_.Sync());
    *files_.manifest().mutable_history() = lineage_.history();
    files_.manifest().set_snapshot_memory_bytes(store_.used_bytes());
    snapshot_size_.Learn(incoming_snapshot_->size(), store_.used_bytes());
    LAPSE_RETURN_IF_ERROR(files_.Commit(files_.manifest()));
    LAPSE_RETURN_IF_ERROR(
        files_.NoteSnapshot(incoming_snapshot_->size(), log_.files().start().sequence));
    incoming_snapshot_.reset();
  }
  shortage_ = {};
  files_too_large_ = false;
  in_full_sync_ = false;
  return durable_ ? RemoveUnlistedFiles(disk_, files_.manifest()) : absl::OkStatus();
}

absl::Status Journal::AbandonFullSync(const std::stop_token& stop) {
  const MutexLock lock(files_.mutex());
  in_full_sync_ = true;
  ++full_syncs_begun_;
  incoming_snapshot_.reset();
  lineage_.SetHistory({});
  store_.Reset(store_.hasher().seed());
  // It drops what is queued.
  LAPSE_RETURN_IF_ERROR(RestartLog(0, /*named=*/false));
  if (durable_) {
    LAPSE_ASSIGN_OR_RETURN(files_.manifest(), ReadManifest(disk_));
    LAPSE_RETURN_IF_ERROR(LoadFiles(stop, KeyDropper::Bound::kCapacity));
  }
  in_full_sync_ = false;
  return absl::OkStatus();
}

absl::Status Journal::LoadFiles(const std::stop_token& stop, KeyDropper::Bound bound) {
  if (!files_.manifest().log_files().empty()) {
    const EvictionSettings settings = LockedStripes(store_, StripeSet::Of(0)).eviction();
    if (files_too_large_ && settings == loaded_under_) return shortage_.refusal;
    loaded_under_ = settings;
    shortage_ = Shortage();
    shortage_.bound = bound;
    const absl::Status loaded =
        LoadStore(files_, store_, set_aside_, load_progress_, shortage_, stop);
    lacks_keys_ = shortage_.dropper != nullptr;
    files_too_large_ = !shortage_.refusal.ok();
    LAPSE_RETURN_IF_ERROR(files_too_large_ ? RefuseFiles() : loaded);
    snapshot_size_.Learn(files_.snapshot_bytes(), files_.manifest().snapshot_memory_bytes());
    lineage_.SetHistory(files_.manifest().history());
    log_.Activate();
  }
  // The manifest that was read may not have reached the disk, and the older one needs its files.
  LAPSE_RETURN_IF_ERROR(disk_.Sync());
  return RemoveUnlistedFiles(disk_, files_.manifest());
}

absl::Status Journal::RefuseFiles() {
  in_full_sync_ = true;
  replaced_epochs_ = EpochIdsOf(files_.manifest().history());
  store_.Reset(store_.hasher().seed());
  log_.Restart(0, NewRamFile(), 0);
  return shortage_.refusal;
}

absl::Status Journal::RestartLog(uint64_t sequence, bool named) {
  if (named) return files_.RestartLog(sequence);
  log_.Restart(sequence, NewRamFile(), 0);
  return absl::OkStatus();
}

absl::Status Journal::CommitHistory(const v1::History& history) {
  if (durable_) {
    v1::Manifest manifest = files_.manifest();
    *manifest.mutable_history() = history;
    LAPSE_RETURN_IF_ERROR(files_.Commit(std::move(manifest)));
  }
  lineage_.SetHistory(history);
  log_.files().WakeReaders();
  return absl::OkStatus();
}

}  // namespace lapse
