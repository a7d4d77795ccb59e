#include "replication/journal/set_aside_files.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/check.h"
#include "common/text.h"
#include "replication/format/history.h"

namespace lapse {
namespace {

constexpr const char* kSetAsidePrefix = "set-aside-";
constexpr const char* kSetAsideSuffix = ".lapse";

}  // namespace

std::string SetAsideFiles::RecordsName(const v1::Position& last) {
  return kSetAsidePrefix + FormatToken(last) + kSetAsideSuffix;
}

std::string SetAsideFiles::KeysName(const v1::Position& last) {
  return kSetAsidePrefix + FormatToken(last) + "-all-keys" + kSetAsideSuffix;
}

std::string SetAsideFiles::AfterHoleName(const v1::Position& last) {
  return kSetAsidePrefix + FormatToken(last) + "-after-hole" + kSetAsideSuffix;
}

absl::Status SetAsideFiles::Find() {
  LAPSE_ASSIGN_OR_RETURN(const std::vector<std::string> names, disk_.List());
  for (const std::string& name : names) {
    if (!name.starts_with(kSetAsidePrefix) || !name.ends_with(kSetAsideSuffix)) continue;
    spdlog::warn("Writes that this node dropped are still set aside in {}",
                 Printable(disk_.path() + "/" + name));
    Add(name);
  }
  return absl::OkStatus();
}

void SetAsideFiles::Add(const std::string& name) {
  const MutexLock lock(mutex_);
  names_.insert(name);
}

uint64_t SetAsideFiles::Uncounted(uint64_t shared, const v1::Position& last) const {
  const bool again =
      last.epoch_id() == counted_last_.epoch_id() && last.sequence() == counted_last_.sequence();
  const uint64_t end = again ? counted_after_ : last.sequence();
  return end - std::min(end, shared);
}

void SetAsideFiles::Count(uint64_t shared, const v1::Position& last) {
  const MutexLock lock(mutex_);
  const uint64_t records = Uncounted(shared, last);
  if (records == 0) return;
  counted_last_ = last;
  counted_after_ = shared;
  records_ += records;
}

bool SetAsideFiles::HasCounted(uint64_t shared, const v1::Position& last) const {
  const MutexLock lock(mutex_);
  return Uncounted(shared, last) == 0;
}

SetAsideFiles::Summary SetAsideFiles::Summarize() {
  MutexLock lock(mutex_);
  Summary summary{.records = records_};
  const std::set<std::string> names = names_;
  lock.unlock();
  for (const std::string& name : names) {
    const auto file = disk_.Open(name, Disk::Mode::kRead);
    if (absl::IsNotFound(file.status())) continue;
    summary.paths.push_back(disk_.path() + "/" + name);
    if (file.ok()) summary.bytes += (*file)->Size().value_or(0);
  }
  return summary;
}

}  // namespace lapse
