#include "node/core/client_memory.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <iterator>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/excess.h"
#include "node/config/options.h"
#include "node/core/counters.h"
#include "storage/keyspace/store.h"
#include "storage/table/allocator.h"

namespace lapse {
namespace {

// The program, its threads and the log's buffers.
constexpr size_t kEmptyNodeBytes = size_t{32} << 20;
constexpr size_t kLeastRoomBytes = size_t{8} << 20;
// How long a client may stall. The longer the line, the shorter the time.
constexpr absl::Duration kMostPatience = absl::Seconds(4);
constexpr absl::Duration kLeastPatience = absl::Milliseconds(500);
// Moving less than this part of what it holds is no progress, or a trickle would hold up the line.
constexpr size_t kProgressSteps = 64;
// A client that waits for the node, as during a pause, has this many times as long.
constexpr int kNodeDelayFactor = 16;
// For each such time that the client with the turn goes on, one that waits is served beside it.
constexpr int64_t kSlowTurnUs = 1'000'000;

}  // namespace

void ClientMemory::Account::NoteProgress(int64_t moved_bytes, Awaiting awaiting,
                                         absl::Duration since_last_check) {
  // While its thread was busy, the client could not have made progress.
  const int64_t time_us = absl::ToInt64Microseconds(std::min(since_last_check, 2 * kCheckInterval));
  const auto step = static_cast<int64_t>(std::max(counted_ / kProgressSteps, kStepBytes));
  if (awaiting == Awaiting::kNobody || moved_bytes >= moved_bytes_ + step) {
    moved_bytes_ = moved_bytes;
    moving_us_ += stalled_us_.exchange(0) + time_us;
    return;
  }
  moved_bytes_ = std::min(moved_bytes_, moved_bytes);
  stalled_us_ += awaiting == Awaiting::kNode ? time_us / kNodeDelayFactor : time_us;
}

void ClientMemory::Configure(const Options& options) {
  const MutexLock lock(mutex_);
  machine_bytes_ = options.machine_memory_bytes;
  const int64_t budget = options.client_memory_bytes();
  budget_ = budget > 0 ? budget : options.machine_memory_bytes;
  strict_ = options.given_client_memory.has_value() && budget > 0;
  ServeLine();
}

size_t ClientMemory::room_bytes() const {
  const size_t machine = machine_bytes_;
  const size_t data = store_.used_bytes();
  // The fractions are for the log's and the kernel's buffers, and for the allocator's waste.
  const size_t planned = kEmptyNodeBytes + machine / 10 + data + data / 4;
  // This fraction is for what the node may allocate until it measures again.
  const size_t measured = others_ + machine / 6;
  return std::max({Excess(machine, std::max(planned, measured)), machine / 16, kLeastRoomBytes});
}

void ClientMemory::Measure(size_t wanted_bytes) {
  const size_t crowded = machine_bytes_ / 4 * 3;
  size_t resident = ResidentHeapBytes();
  if (resident + wanted_bytes > crowded) {
    ReleaseFreePages();
    resident = ResidentHeapBytes();
  }
  others_ = Excess(resident, held_);
}

size_t ClientMemory::free_bytes() const { return Excess(room_bytes(), total_); }

std::string ClientMemory::NoRoomFor(size_t bytes) const {
  return absl::StrCat("OOM the request needs ", bytes, " bytes of memory, and the node has ",
                      free_bytes(), " to spare");
}

bool ClientMemory::ChangeSpare(size_t& counted, size_t bytes) {
  const bool kept = bytes < counted || spare_ + bytes - counted <= budget_bytes() / 4;
  if (!kept) bytes = 0;
  if (bytes != counted) spare_ += bytes - std::exchange(counted, bytes);
  return kept;
}

void ClientMemory::Hold(Account& account, size_t bytes, bool keeps_claim) {
  const MutexLock lock(mutex_);
  held_ += bytes - std::exchange(account.held_, bytes);
  account.claimed_ = account.claimed_ && keeps_claim;
  if (!account.claimed_) StopWaiting(account);
  const size_t before = account.counted_;
  Count(account, account.claimed_ ? std::max(before, bytes) : bytes);
  if (bytes > before) EvictForMachine();
  ServeLine();
}

ClientMemory::Grant ClientMemory::Claim(Account& account, size_t bytes) {
  if (bytes >= kLargeBytes) Measure(bytes);
  const MutexLock lock(mutex_);
  if (bytes > room_bytes()) return Grant::kRefused;
  const size_t wanted = account.held_ + bytes;
  if (wanted <= account.counted_) return Grant::kNow;
  if (wanted > room_bytes()) return Grant::kRefused;
  account.claimed_ = true;
  const bool granted = TryGrant(account, wanted);
  // It would wait for those that wait for it.
  if (!granted && !InBudget(account)) return Grant::kRefused;
  if (granted) {
    StopWaiting(account);
  } else {
    // It starts again when it is served, so it needs no earlier claim meanwhile.
    Count(account, account.held_);
    account.wanted_ = wanted;
    if (!account.waiting_.exchange(true)) line_.push_back(&account);
  }
  ServeLine();
  if (account.waiting_) return Grant::kLater;
  return wanted <= account.counted_ ? Grant::kNow : Grant::kRefused;
}

ClientMemory::Grant ClientMemory::ClaimAnew(Account& account) {
  {
    const MutexLock lock(mutex_);
    if (InBudget(account)) Count(account, account.held_);
  }
  // It may need next to nothing, so it is never refused.
  return Claim(account, kSmallBytes) == Grant::kLater ? Grant::kLater : Grant::kNow;
}

void ClientMemory::SetExempt(Account& account, bool exempt) {
  const MutexLock lock(mutex_);
  if (turn_ == &account) SetTurn(nullptr);
  const size_t bytes = account.counted_;
  Count(account, 0);
  account.exempt_ = exempt;
  Count(account, bytes);
  ServeLine();
}

void ClientMemory::Count(Account& account, size_t bytes) {
  const size_t change = bytes - account.counted_.exchange(bytes);
  total_ += change;
  if (InBudget(account)) budgeted_ += change;
  if (bytes > 0) {
    holders_.insert(&account);
  } else {
    holders_.erase(&account);
    account.stalled_us_ = 0;
  }
}

void ClientMemory::SetTurn(Account* account) {
  if (turn_ != nullptr) budgeted_ += turn_->counted_;
  turn_ = account;
  if (turn_ == nullptr) return;
  budgeted_ -= turn_->counted_;
  turn_->moving_us_ = 0;
}

bool ClientMemory::TryGrant(Account& account, size_t wanted) {
  const size_t added = Excess(wanted, account.counted_);
  if (added > free_bytes()) return false;
  if (InBudget(account) && budgeted_ + added > budget_bytes()) return false;
  Count(account, account.counted_ + added);
  return true;
}

void ClientMemory::StopWaiting(Account& account) {
  if (account.waiting_.exchange(false)) line_.remove(&account);
}

void ClientMemory::ServeLine() {
  if (turn_ != nullptr) {
    const size_t bytes = turn_->counted_;
    const bool done = bytes < kSmallBytes || budgeted_ + bytes <= budget_bytes();
    if (done) SetTurn(nullptr);
  }
  const auto served = [this](Account* account) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!TryGrant(*account, account->wanted_)) {
      if (turn_ != nullptr || account->exempt_) return false;
      // Even if the machine has no room for it now, so that it asks again and is refused.
      SetTurn(account);
      TryGrant(*account, account->wanted_);
    }
    account->stalled_us_ = 0;
    account->waiting_ = false;
    return true;
  };
  if (line_.remove_if(served) > 0) signals_.Signal(WaitReason::kMemory);
  const bool pressed = !line_.empty() || over_budget() || (strict_ && turn_ != nullptr);
  if (pressed != pressed_) pressed_ = pressed;
}

void ClientMemory::Evict() {
  Measure(0);
  const MutexLock lock(mutex_);
  EvictForMachine();
  if (!pressed()) return;
  EvictStalled();
  OvertakeSlowTurn();
}

void ClientMemory::OvertakeSlowTurn() {
  if (strict_ || line_.empty() || turn_ == nullptr || turn_->moving_us_ < kSlowTurnUs) return;
  Account& next = *line_.front();
  if (next.wanted_ > free_bytes() / 2) return;
  turn_->moving_us_ = 0;
  Count(next, std::max<size_t>(next.wanted_, next.counted_));
  next.stalled_us_ = 0;
  StopWaiting(next);
  signals_.Signal(WaitReason::kMemory);
  ServeLine();
}

void ClientMemory::Evict(Account& account, const char* cause) {
  const MutexLock lock(mutex_);
  Close(account, cause);
}

void ClientMemory::EvictForMachine() {
  // Claims do not count. They fitted, and a write's own value may be what has taken the room.
  size_t excess = Excess(held_, room_bytes());
  if (excess == 0) return;
  std::vector<Account*> accounts(holders_.begin(), holders_.end());
  // Those that are closing already come first.
  std::ranges::sort(accounts, std::greater(), [](const Account* account) {
    return std::tuple(account->evicted(), !account->exempt_, account->held_);
  });
  for (Account* account : accounts) {
    if (excess == 0) return;
    excess = Excess(excess, account->held_);
    Close(*account, "the machine has no more room for clients");
  }
}

absl::Duration ClientMemory::Patience() const {
  if (budgeted_ / 2 > budget_bytes()) return kLeastPatience;
  return std::max(kMostPatience / static_cast<int64_t>(line_.size() + 1), kLeastPatience);
}

void ClientMemory::EvictStalled() {
  constexpr const char* kCause = "it has stalled while clients need more than maxmemory-clients";
  const int64_t patience_us = absl::ToInt64Microseconds(Patience());
  const bool turn_stalled = turn_ != nullptr && turn_->stalled_us_ >= patience_us;
  if (turn_stalled && !turn_->evicted() && (strict_ || !line_.empty())) {
    Close(*turn_, kCause);
    // Those that came with it may well stall too, so the newest goes next.
    if (!line_.empty()) line_.splice(line_.begin(), line_, std::prev(line_.end()));
  }
  size_t needed = budgeted_;
  for (const Account* account : line_) {
    if (account->wanted_ <= budget_bytes()) needed += Excess(account->wanted_, account->counted_);
  }
  std::vector<Account*> stalled;
  for (Account* account : holders_) {
    if (!InBudget(*account)) continue;
    if (account->evicted()) {
      needed -= account->counted_;
    } else if (account->stalled_us_ >= patience_us) {
      stalled.push_back(account);
    }
  }
  std::ranges::sort(stalled, std::greater(), [](Account* one) { return one->counted_.load(); });
  for (Account* account : stalled) {
    if (needed <= budget_bytes()) return;
    // Small ones go only if they are the cause.
    if (account->counted_ < kSmallBytes && account->counted_ * stalled.size() < budget_ / 2) return;
    needed -= account->counted_;
    Close(*account, kCause);
  }
}

void ClientMemory::Close(Account& account, const char* cause) {
  if (account.evicted_.exchange(true)) return;
  const std::string address = account.close_();
  if (address.empty()) return;
  counters_.Add(Counter::kEvictedClients);
  spdlog::warn("Closing the client at {}, which holds {} bytes: {}", address,
               account.counted_.load(), cause);
}

}  // namespace lapse
