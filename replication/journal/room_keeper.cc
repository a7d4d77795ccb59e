#include "replication/journal/room_keeper.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

// Some filesystems take a moment to count the room of a file that was removed.
constexpr absl::Duration kFreeingTime = absl::Seconds(1);

int64_t Between(uint64_t from_byte, uint64_t to_byte) {
  return static_cast<int64_t>(std::max(from_byte, to_byte) - from_byte);
}

}  // namespace

std::optional<DiskBudget> MeasureDisk(Journal& journal, const AppliedState& applied) {
  const std::optional<uint64_t> free =
      journal.durable() ? journal.disk().FreeBytes() : std::nullopt;
  if (!free) return std::nullopt;
  const DataFiles& data = journal.data_files();
  const LogFiles& files = journal.log().files();
  const uint64_t start = files.start().byte;
  const uint64_t needed_from = files.FileStartOf(data.replay_from_byte());
  const uint64_t applied_end = applied.following() ? applied.sendable_end().byte : UINT64_MAX;
  const uint64_t end = files.end().byte;
  // A compaction ends the last file, and then frees only those that are applied whole.
  const uint64_t freed_to = applied_end >= end ? end : files.FileStartOf(applied_end);
  const auto snapshot_bytes = static_cast<int64_t>(data.snapshot_bytes());
  return DiskBudget{.free = static_cast<int64_t>(std::min<uint64_t>(*free, INT64_MAX / 8)),
                    .files = snapshot_bytes + Between(start, end),
                    .reserve = static_cast<int64_t>(data.reserve_bytes()),
                    .snapshot = static_cast<int64_t>(journal.EstimateSnapshot()),
                    .backlog = Between(start, needed_from),
                    .replaceable = snapshot_bytes + Between(needed_from, freed_to),
                    .unapplied = Between(freed_to, end),
                    .wanted = static_cast<int64_t>(journal.log().throttle().wanted_bytes())};
}

std::optional<DiskBudget> RoomKeeper::Measure() {
  end_byte_ = journal_.log().files().end().byte;
  std::optional<DiskBudget> budget = MeasureDisk(journal_, applied_);
  if (budget && !tidy_error_.ok()) budget->backlog = 0;
  return budget;
}

bool RoomKeeper::Tidy(bool may_compact) {
  if (journal_.durable() && journal_.log().lacks_room()) RescueLog();
  const absl::Status tidied = TidyFiles();
  if (std::exchange(tidy_error_, tidied).ok() && !tidied.ok()) {
    spdlog::warn("Cannot tidy the log's files: {}", MessageOf(tidied));
  }
  std::optional<DiskBudget> budget = journal_.whole() ? Measure() : std::nullopt;
  if (budget && budget->ReserveSize() != budget->reserve) {
    ResizeReserve(budget->ReserveSize());
    budget = Measure();
  }
  if (budget) budget->may_compact = may_compact;
  Publish(budget, 0);
  return budget && budget->WantsCompaction();
}

absl::Status RoomKeeper::TidyFiles() {
  DataFiles& files = journal_.data_files();
  const Log& log = journal_.log();
  const MutexLock lock(files.mutex());
  if (!journal_.durable() || !journal_.whole() || log.sync_failed()) return absl::OkStatus();
  std::optional<DiskBudget> budget = MeasureDisk(journal_, applied_);
  if (!log.failing()) {
    LAPSE_RETURN_IF_ERROR(files.Tidy(budget ? budget->FileLimit() : UINT64_MAX));
  }
  if (!budget) return absl::OkStatus();
  const absl::Duration moved_since = clock_.Monotonic() - kSenderPatience;
  if (budget->backlog > budget->BacklogLimit()) {
    LAPSE_RETURN_IF_ERROR(files.ShrinkBacklog(budget->BacklogLimit(), moved_since));
  }
  budget = MeasureDisk(journal_, applied_);
  return budget && budget->pressed() ? files.ShrinkBacklog(0, moved_since) : absl::OkStatus();
}

// The disk filled in spite of the throttle: by another program, or by one very large write.
void RoomKeeper::RescueLog() {
  Log& log = journal_.log();
  DataFiles& files = journal_.data_files();
  if (!journal_.whole() || !journal_.disk().FreeBytes()) return;
  ResizeReserve(std::min(files.reserve_bytes(), Reserve::kLeastBytes));
  TidyFiles().IgnoreError();  // Tidy() tries again, and reports it.
  if (log.Flush().ok()) return;
  // No change of role comes between the look and the act.
  const MutexLock lock(files.mutex());
  if (applied_.following()) return;
  bool snapshot_is_the_way = false;
  log.WhileNotWriting([&](uint64_t unwritten_bytes) {
    const uint64_t free = journal_.disk().FreeBytes().value_or(0);
    snapshot_is_the_way =
        unwritten_bytes + DiskBudget::kFloor > free &&
        journal_.EstimateSnapshot() + DiskBudget::kFloor < free + files.reserve_bytes();
  });
  if (snapshot_is_the_way) log.DropUnwritten();
}

void RoomKeeper::ResizeReserve(uint64_t bytes) {
  DataFiles& files = journal_.data_files();
  const MutexLock lock(files.mutex());
  files.ResizeReserve(bytes);
}

void RoomKeeper::PrepareCompaction() {
  const std::optional<DiskBudget> budget = Measure();
  if (!budget) return;
  spare_at_start_ = std::max<int64_t>(budget->spare(), 0);
  if (budget->free < budget->snapshot + budget->margin() / 2) ResizeReserve(0);
}

absl::Status RoomKeeper::CheckCompaction(uint64_t written, uint64_t bytes) {
  std::optional<DiskBudget> budget = Measure();
  if (!budget) {
    Publish(budget, 0);  // Holds lapse only then.
    return absl::OkStatus();
  }
  budget->compacting = true;
  budget->written = static_cast<int64_t>(written);
  // Writers get the room as the snapshot proceeds, and so slow down instead of stopping.
  const double done = static_cast<double>(written) / static_cast<double>(budget->snapshot + 1);
  const double share = std::max(0.75 - done, 0.0);
  Publish(budget, static_cast<int64_t>(share * static_cast<double>(spare_at_start_)));
  if (std::cmp_less_equal(bytes + DiskBudget::kFloor / 2, budget->free)) return absl::OkStatus();
  if (std::cmp_greater(written + bytes, budget->snapshot)) {
    // Or it would be tried again and again.
    journal_.snapshot_size().Learn(written + bytes + written / 8, journal_.store().used_bytes());
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("the disk of ", journal_.disk().path(), " has no room for the snapshot"));
}

void RoomKeeper::Publish(const std::optional<DiskBudget>& budget, int64_t withheld) {
  Throttle& throttle = journal_.log().throttle();
  if (!budget) {
    // Once the data is whole, the first write waits for a measurement, and so asks for one.
    const bool unmeasured = journal_.durable() && journal_.disk().FreeBytes();
    return throttle.SetRoom({.usual = {.end_byte = unmeasured ? 0 : UINT64_MAX}, .last = {}});
  }
  Throttle::Room room = budget->RoomAfter(end_byte_, withheld);
  const absl::Duration now = clock_.Monotonic();
  const int64_t freed = std::exchange(file_bytes_, budget->files) - budget->files;
  if (freed > budget->margin()) freed_at_ = now;
  const bool was_full = throttle.full();
  if (!was_full && room.usual.most_bytes == 0 && now - freed_at_ < kFreeingTime) {
    room.usual.most_bytes = UINT64_MAX;
  }
  throttle.SetRoom(room);
  if (throttle.full() == was_full) return;
  if (was_full) return spdlog::info("The disk has room for more data again");
  spdlog::error("The disk is full: {} bytes are free, and the next snapshot needs about {}",
                budget->free, budget->snapshot);
}

}  // namespace lapse
