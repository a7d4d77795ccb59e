#include "replication/stream/memory_shortage.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lapse {
namespace {

// The room falls with each overflow, so that the same data is not tried again and again.
constexpr double kRoomLeftAfterOverflow = 0.85;
constexpr absl::Duration kOverflowsRememberedFor = absl::Hours(1);

absl::Status TooMuchData(const std::string& needed, size_t room_bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the replica has too little memory: the primary's data needs ", needed,
                   ", and there is room for ", room_bytes >> 20,
                   " MiB. Give the replica more memory, or the primary less data"));
}

}  // namespace

absl::Status MemoryShortage::NoteOverflow() {
  const MutexLock lock(mutex_);
  if (lasts_.exchange(true)) return status_;
  const absl::Duration now = clock_.Monotonic();
  if (now - overflowed_at_ > kOverflowsRememberedFor) overflows_ = 0;
  overflowed_at_ = now;
  ++overflows_;
  status_ = TooMuchData("more", limit_.capacity());
  spdlog::error("No longer applying the log, since {}", MessageOf(status_));
  return status_;
}

absl::Status MemoryShortage::NoteRefusal(size_t needed_bytes) {
  // It is rounded up, since each message that differs from the last is logged.
  const size_t step_mib = std::bit_ceil((needed_bytes >> 24) + 1);
  const size_t needed_mib = ((needed_bytes >> 20) / step_mib + 1) * step_mib;
  const size_t room = room_bytes();
  const MutexLock lock(mutex_);
  lasts_ = true;
  return status_ = TooMuchData(absl::StrCat("about ", needed_mib, " MiB"), room);
}

void MemoryShortage::NoteFilesTooLarge(const absl::Status& why) {
  const MutexLock lock(mutex_);
  lasts_ = true;
  status_ = why;
}

void MemoryShortage::End() {
  const MutexLock lock(mutex_);
  lasts_ = false;
  status_ = absl::OkStatus();
}

absl::Status MemoryShortage::status() const {
  if (!lasts()) return absl::OkStatus();
  const MutexLock lock(mutex_);
  return status_;
}

size_t MemoryShortage::room_bytes() const {
  const MutexLock lock(mutex_);
  const double share = std::pow(kRoomLeftAfterOverflow, lasts() ? overflows_ : 0);
  return std::max<size_t>(static_cast<size_t>(static_cast<double>(limit_.capacity()) * share), 1);
}

}  // namespace lapse
