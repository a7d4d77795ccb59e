#include "node/core/counters.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace lapse {

void Counters::Set::AddError(std::string_view error) {
  // These keep INFO short and well formed, whatever errors there are.
  constexpr size_t kMaxCodes = 128;
  constexpr size_t kMaxCodeBytes = 32;
  Add(Counter::kErrorReplies);
  std::string_view code = error.substr(0, error.find(' '));
  const MutexLock lock(errors_mutex_);
  if (const auto known = errors_.find(code); known != errors_.end()) {
    ++known->second;
    return;
  }
  if (code.empty() || code.size() > kMaxCodeBytes || errors_.size() >= kMaxCodes ||
      !std::ranges::all_of(code, absl::ascii_isalnum)) {
    code = "ERR";
  }
  ++errors_[std::string(code)];
}

Counters::Set& Counters::NewSet() {
  const MutexLock lock(mutex_);
  return sets_.emplace_back();
}

void Counters::Add(Counter counter) {
  const MutexLock lock(mutex_);
  sets_.front().Add(counter);
}

uint64_t Counters::TotalAt(size_t index) const {
  const MutexLock lock(mutex_);
  return SinceReset(index);
}

uint64_t Counters::Total(Tally tally) const {
  const MutexLock lock(mutex_);
  uint64_t total = 0;
  for (size_t command = 0; command < kMaxCommands; ++command) {
    total += SinceReset(Set::IndexOf(command, tally));
  }
  return total;
}

Counters::Errors Counters::errors() const {
  const MutexLock lock(mutex_);
  Errors errors;
  for (const Set& set : sets_) {
    const MutexLock errors_lock(set.errors_mutex_);
    for (const auto& [code, count] : set.errors_) errors[code] += count;
  }
  return errors;
}

Histogram Counters::command_durations() const {
  const MutexLock lock(mutex_);
  Histogram durations;
  for (const Set& set : sets_) durations += set.command_durations_.Read();
  return durations;
}

void Counters::Reset() {
  const MutexLock lock(mutex_);
  for (size_t i = 0; i < baseline_.size(); ++i) baseline_[i] += SinceReset(i);
  for (Set& set : sets_) {
    const MutexLock errors_lock(set.errors_mutex_);
    set.errors_.clear();
  }
}

uint64_t Counters::SinceReset(size_t index) const {
  uint64_t sum = 0;
  for (const Set& set : sets_) sum += set.values_[index].load(std::memory_order_relaxed);
  return sum - baseline_[index];
}

}  // namespace lapse
