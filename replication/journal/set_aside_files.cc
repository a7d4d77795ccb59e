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

std::string SetAsideFiles::NameOf(const v1::Position& last, const char* kind) {
  return kSetAsidePrefix + FormatToken(last) + kind + kSetAsideSuffix;
}

absl::Status SetAsideFiles::Find() {
  LAPSE_ASSIGN_OR_RETURN(const std::vector<std::string> names, disk_.List());
  for (const std::string& name : names) {
    if (!name.starts_with(kSetAsidePrefix) || !name.ends_with(kSetAsideSuffix)) continue;
    spdlog::warn("Writes that this node dropped are still set aside in {}",
                 Printable(disk_.path() + "/" + name));
    const MutexLock lock(mutex_);
    names_.insert(name);
  }
  return absl::OkStatus();
}

absl::Status SetAsideFiles::Write(const std::string& name,
                                  absl::FunctionRef<absl::Status(FrameFileWriter&)> fill,
                                  const std::string& draft) {
  LAPSE_ASSIGN_OR_RETURN(FrameFileWriter file, FrameFileWriter::Create(disk_, draft, "log"));
  absl::Status written = fill(file);
  if (written.ok()) written = file.Sync();
  if (written.ok()) written = disk_.Rename(draft, name);
  if (written.ok()) return Adopt(name);
  disk_.Remove(draft).IgnoreError();
  return written;
}

absl::Status SetAsideFiles::Adopt(const std::string& name) {
  MutexLock lock(mutex_);
  names_.insert(name);
  lock.unlock();
  return disk_.Sync();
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
