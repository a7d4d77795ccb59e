#include "replication/log/throttle.h"

#include <algorithm>
#include <utility>

namespace lapse {
namespace {

// With the default limits no request is larger.
constexpr uint64_t kAmpleBytes = uint64_t{1} << 30;

}  // namespace

Throttle::Hold::Hold(Throttle& throttle) : throttle_(throttle) {
  const MutexLock lock(throttle_.mutex_);
  throttle_.holds_.push_back(this);
}

Throttle::Hold::~Hold() {
  Set(UINT64_MAX);
  const MutexLock lock(throttle_.mutex_);
  std::erase(throttle_.holds_, this);
}

void Throttle::Hold::Set(uint64_t end_byte) {
  const MutexLock lock(throttle_.mutex_);
  end_byte_ = end_byte;
  set_at_ = throttle_.clock_.Monotonic();
  if (throttle_.Update()) throttle_.signals_.Signal(WaitReason::kPause);
}

Throttle::Verdict Throttle::Judge(uint64_t bytes, bool adds_data) {
  if (reached_byte() + bytes < limit_byte_.load(std::memory_order_relaxed)) return Verdict::kGo;
  return JudgeSlowly(bytes, adds_data);
}

Throttle::Verdict Throttle::JudgeSlowly(uint64_t bytes, bool adds_data) {
  bytes = std::max<uint64_t>(bytes, 1);
  const MutexLock lock(mutex_);
  const Allowance& allowance =
      bytes <= room_.usual.most_bytes || adds_data ? room_.usual : room_.last;
  const bool too_large = bytes > allowance.most_bytes;
  // What was logged on a full disk may be the deletions that make room.
  if (too_large && (!full_ || end_byte_ <= room_.measured_byte)) return Verdict::kRefuse;
  const uint64_t reached = reached_byte();
  const bool fits = !too_large && reached + bytes <= allowance.end_byte;
  // A hold takes no account of the size, so that it keeps no large write out for good.
  if (fits && reached < held_byte_) return Verdict::kGo;
  if (!fits && bytes > wanted_bytes_) {
    wanted_bytes_ = bytes;
    wakeup_.Notify();
  }
  ++waits_;
  waited_at_ = clock_.Monotonic();
  return Verdict::kWait;
}

void Throttle::NoteQueued(uint64_t bytes) {
  queued_bytes_.fetch_add(bytes, std::memory_order_relaxed);
  CheckAmple();
}

void Throttle::NoteEnd(uint64_t end_byte, uint64_t dequeued_bytes) {
  end_byte_.store(end_byte, std::memory_order_relaxed);
  if (dequeued_bytes > 0) queued_bytes_.fetch_sub(dequeued_bytes, std::memory_order_relaxed);
  CheckAmple();
}

bool Throttle::IsAmple() const {
  return reached_byte() + kAmpleBytes < limit_byte_.load(std::memory_order_relaxed);
}

void Throttle::CheckAmple() {
  if (!ample() || IsAmple()) return;
  const MutexLock lock(mutex_);
  ample_ = IsAmple();
}

void Throttle::SetRoom(const Room& room) {
  const MutexLock lock(mutex_);
  const Room before = std::exchange(room_, room);
  full_ = room.usual.most_bytes == 0;
  const uint64_t wanted = wanted_bytes_;
  const auto choose = [wanted](const Room& from) -> const Allowance& {
    return wanted <= from.usual.most_bytes ? from.usual : from.last;
  };
  const Allowance& old = choose(before);
  const Allowance& now = choose(room);
  // To wake them for nothing would have them wake the caller, without end.
  const bool changed = (full_ && room.measured_byte > before.measured_byte) ||
                       now.end_byte > old.end_byte || reached_byte() + wanted <= now.end_byte ||
                       wanted > now.most_bytes || (&old == &before.usual) != (&now == &room.usual);
  if (!Update() && !changed) return;
  wanted_bytes_ = 0;  // Those that must go on waiting will say so again.
  signals_.Signal(WaitReason::kPause);
}

bool Throttle::Update() {
  const uint64_t before = std::exchange(held_byte_, UINT64_MAX);
  for (const Hold* hold : holds_) {
    if (clock_.Monotonic() - hold->set_at_ > kSenderPatience) continue;
    held_byte_ = std::min(held_byte_, hold->end_byte_);
  }
  limit_byte_ = std::min(room_.usual.end_byte, held_byte_);
  ample_ = IsAmple();
  return held_byte_ > before;
}

uint64_t Throttle::wanted_bytes() const {
  const MutexLock lock(mutex_);
  return wanted_bytes_;
}

bool Throttle::SlowedWithin(absl::Duration time) const {
  const MutexLock lock(mutex_);
  return wanted_bytes_ > 0 || clock_.Monotonic() - waited_at_ < time;
}

uint64_t Throttle::waits() const {
  const MutexLock lock(mutex_);
  return waits_;
}

}  // namespace lapse
