#include "replication/stream/sync_room.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/byte_buffer.h"
#include "replication/format/manifest.h"
#include "replication/journal/room_keeper.h"
#include "replication/snapshot/snapshot_writer.h"

namespace lapse {
namespace {

// While writes outrun the link, the snapshot gets one byte of it for this many of the log.
constexpr uint64_t kLogBytesPerSnapshotByte = 4;
constexpr uint64_t kMostWindowBytes = uint64_t{64} << 20;
constexpr uint64_t kLeastLogBytes = uint64_t{64} << 10;

// It takes as long as a snapshot, and so is only for when the estimate would refuse a replica.
void MeasureSnapshot(Journal& journal, const AppliedState& applied) {
  const uint64_t memory_bytes = journal.store().used_bytes();
  uint64_t bytes = 0;
  ByteBuffer frame;
  for (SnapshotWriter writer(applied); !writer.done(); frame.Clear()) {
    writer.WriteFrame(frame);
    bytes += frame.size();
  }
  journal.snapshot_size().Learn(bytes, memory_bytes);
}

}  // namespace

v1::SyncRoom DescribeRoom(Journal& journal, const AppliedState& applied) {
  v1::SyncRoom room;
  if (!journal.durable()) room.set_memory_bytes(journal.log().memory_limit_bytes());
  const std::optional<DiskBudget> budget = MeasureDisk(journal, applied);
  if (!budget) return room;
  // The budget knows nothing of the files of an unfinished sync, or of those that it would replace.
  const auto all = budget->free + static_cast<int64_t>(DataFileBytes(journal.disk()));
  const int64_t beside = journal.whole() ? budget->reachable() + budget->snapshot
                                         : budget->free + budget->files - budget->margin();
  room.set_beside_bytes(std::max<int64_t>(beside, 0));
  room.set_alone_bytes(std::max<int64_t>(all - all / 32, 0));
  return room;
}

absl::StatusOr<uint64_t> SyncPacer::Plan(const v1::SyncRoom& room) {
  if (room.memory_bytes() != 0) replica_memory_bytes_ = room.memory_bytes();
  snapshot_bytes_ = journal_.EstimateSnapshot();
  if (!room.has_beside_bytes()) return 0;
  // A replica that could not compact would fill its disk, and sync again without end.
  const auto fits = [&] { return 2 * snapshot_bytes_ + kLeastLogBytes <= room.alone_bytes(); };
  if (!fits() && journal_.snapshot_size().IsStale(journal_.store().used_bytes())) {
    MeasureSnapshot(journal_, applied_);
    snapshot_bytes_ = journal_.EstimateSnapshot();
  }
  if (!fits()) {
    constexpr int kMiBShift = 20;
    return absl::ResourceExhaustedError(
        absl::StrCat("the replica's disk is too small for a full sync, which needs twice the ",
                     "snapshot's ", (snapshot_bytes_ >> kMiBShift) + 1, " MiB"));
  }
  // Half, since the log may also add to the snapshot.
  uint64_t log_bytes = (room.alone_bytes() - 2 * snapshot_bytes_) / 2;
  if (room.beside_bytes() > snapshot_bytes_) {
    log_bytes = std::min(log_bytes, (room.beside_bytes() - snapshot_bytes_) / 2);
  }
  replica_disk_bytes_ = std::max(log_bytes, kLeastLogBytes);
  return snapshot_bytes_ + log_bytes;
}

void SyncPacer::Start(uint64_t byte) {
  start_byte_ = byte;
  earned_byte_ = byte + Window();
  PaceSnapshot(MayWriteAhead());
}

bool SyncPacer::MayWriteAhead() const {
  if (!journal_.durable() || replica_memory_bytes_) return false;
  const std::optional<DiskBudget> budget = MeasureDisk(journal_, applied_);
  return !budget || budget->spare() > 4 * budget->snapshot + int64_t{2 * kMostWindowBytes};
}

bool SyncPacer::MaySpill(uint64_t bytes) const {
  const std::optional<DiskBudget> budget = MeasureDisk(journal_, applied_);
  if (budget) return std::cmp_less(bytes, budget->spare() / 4);
  return bytes < journal_.disk().FreeBytes().value_or(UINT64_MAX) / 4;
}

uint64_t SyncPacer::Window() const {
  uint64_t window = std::min(kMostWindowBytes, replica_memory_bytes_.value_or(UINT64_MAX) / 2);
  if (!journal_.durable()) window = std::min(window, journal_.log().memory_limit_bytes() / 2);
  return window;
}

void SyncPacer::OnWritten(uint64_t bytes, uint64_t sent_byte) {
  written_bytes_ += bytes;
  earned_byte_ = std::min(earned_byte_ + kLogBytesPerSnapshotByte * bytes, sent_byte + Window());
}

void SyncPacer::PaceSnapshot(bool may_write_ahead) {
  if (may_write_ahead) earned_byte_ = journal_.log().files().end().byte + Window();
  uint64_t limit_byte = may_write_ahead ? UINT64_MAX : earned_byte_;
  if (replica_disk_bytes_) {
    const double done =
        static_cast<double>(written_bytes_) / static_cast<double>(snapshot_bytes_ + 1);
    const double bytes = static_cast<double>(*replica_disk_bytes_) * std::min(0.25 + done, 1.0);
    limit_byte = std::min(limit_byte, start_byte_ + static_cast<uint64_t>(bytes));
  }
  hold_.Set(limit_byte);
}

// A durable node's disk budget bounds what it keeps for the replica from here on.
void SyncPacer::PaceCatchUp(uint64_t sent_byte) {
  hold_.Set(journal_.durable() ? UINT64_MAX : sent_byte + Window());
}

bool SyncPacer::StillNeeded() const {
  constexpr absl::Duration kCalmTime = absl::Seconds(10);
  return !journal_.durable() && journal_.log().throttle().SlowedWithin(kCalmTime);
}

}  // namespace lapse
