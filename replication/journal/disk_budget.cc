#include "replication/journal/disk_budget.h"

#include <algorithm>

#include "replication/journal/reserve.h"

namespace lapse {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;
constexpr auto kLeastReserve = static_cast<int64_t>(Reserve::kLeastBytes);

uint64_t AtLeastZero(int64_t bytes) { return std::max<int64_t>(bytes, 0); }

}  // namespace

int64_t DiskBudget::margin() const { return std::clamp(capacity() / 16, 256 * kKiB, 1024 * kMiB); }

int64_t DiskBudget::unwritten() const {
  return std::max<int64_t>(snapshot + snapshot / 32 - written, 0);
}

// A compaction may have the backlog's room and the reserve's.
bool DiskBudget::SnapshotFits() const {
  return compacting || (may_compact && snapshot + kFloor < free + backlog + reserve);
}

bool DiskBudget::Gains(int64_t replaced) const { return replaced - snapshot >= margin() / 4; }

int64_t DiskBudget::reclaimable() const {
  const int64_t replaced = replaceable + unapplied;
  // After a compaction the room for the next must be kept too, so what it has written is no gain.
  const bool gains = SnapshotFits() && Gains(replaced);
  return backlog + (gains ? replaced - snapshot : 0);
}

bool DiskBudget::pressed() const { return spare() < std::max(margin() / 8, 2 * wanted); }

// It begins half way, so that writes can go on while it runs.
bool DiskBudget::WantsCompaction() const {
  return SnapshotFits() && Gains(replaceable) && (pressed() || replaceable - snapshot > spare());
}

int64_t DiskBudget::BacklogLimit() const {
  return std::max<int64_t>(capacity() - 2 * snapshot - margin(), 0) / 4;
}

int64_t DiskBudget::FileLimit() const { return std::max(capacity() / 32, 64 * kKiB); }

int64_t DiskBudget::ReserveSize() const {
  const int64_t whole =
      std::clamp(std::min(capacity() / 64, files / 8), 2 * kLeastReserve, 16 * kMiB);
  // The sizes change all the time, and the file should not.
  if (reserve < whole / 2 + kFloor && spare() > 2 * whole) return whole;
  if (reserve > 4 * whole && spare() > 0) return whole;
  if (reserve < kLeastReserve) return std::min(free + reserve, kLeastReserve);
  // Only what a waiting write needs, since whatever filled the disk may take the rest too.
  const int64_t lacking = 2 * kFloor + wanted - free;
  const bool lends = wanted > 0 && lacking > 0 && reachable() < wanted + margin() / 8;
  return lends ? std::max(reserve - lacking, kLeastReserve) : reserve;
}

Throttle::Room DiskBudget::RoomAfter(uint64_t end_byte, int64_t withheld) const {
  Throttle::Room room;
  room.measured_byte = end_byte;
  const int64_t gain = reclaimable();
  const bool full = reachable() < margin() / 8;
  // Half, since each byte of the log may also add one to the snapshot.
  int64_t granted = (spare() - withheld) / 2;
  if (granted < margin() / 16) granted = 0;
  if (gain == 0 && wanted <= spare()) granted = std::max(granted, wanted);
  room.usual = {end_byte + (full ? 0 : AtLeastZero(granted)), full ? 0 : AtLeastZero(reachable())};

  // Deletions go on into the margin, and a little at a time, so that a compaction comes first.
  const bool needs_room = compacting || (SnapshotFits() && Gains(replaceable));
  const int64_t last = free - kFloor - (needs_room ? unwritten() : 0);
  const int64_t step = std::max(margin() / 8, wanted);
  const int64_t lendable = std::max<int64_t>(reserve - kLeastReserve, 0);
  room.last = {end_byte + AtLeastZero(std::min(last, step)),
               AtLeastZero(free - kFloor + gain + lendable)};
  return room;
}

}  // namespace lapse
