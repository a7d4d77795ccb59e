#include "tests/support/memory_disk.h"

#include <algorithm>
#include <cerrno>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"

namespace lapse {

void MemoryDisk::Contents::Sync() {
  synced.resize(same_bytes);
  synced.append(bytes, same_bytes);
  same_bytes = bytes.size();
}

void MemoryDisk::Contents::Tear(Random& random) {
  // Far smaller than a real one, so that a tail of a few frames has several.
  constexpr size_t kPageBytes = 64;
  const size_t size = bytes.size();
  if (random.Below(2) == 0) bytes.resize(size - random.Below(size - synced.size() + 1));
  if (random.Below(2) == 0) bytes.resize(size);
  synced.resize(bytes.size());
  // From none of the pages to all of them.
  const uint64_t eighths_lost = random.Below(9);
  for (size_t page = same_bytes / kPageBytes * kPageBytes; page < bytes.size();
       page += kPageBytes) {
    if (random.Below(8) < eighths_lost) bytes.replace(page, kPageBytes, synced, page, kPageBytes);
  }
  Sync();
}

class MemoryDisk::MemoryFile final : public File {
 public:
  MemoryFile(MemoryDisk& disk, std::string path, std::shared_ptr<Contents> contents, Mode mode)
      : disk_(disk), path_(std::move(path)), contents_(std::move(contents)), mode_(mode) {}

  const std::string& path() const override { return path_; }

  absl::StatusOr<uint64_t> Size() const override {
    const std::lock_guard lock(disk_.mutex_);
    return contents_->bytes.size();
  }

  absl::Status ReadAt(uint64_t offset, std::span<char> bytes) const override {
    const std::lock_guard lock(disk_.mutex_);
    ++disk_.reads_;
    const std::string& stored = contents_->bytes;
    if (offset + bytes.size() > stored.size()) {
      return absl::DataLossError(absl::StrCat(path_, " ends at offset ", stored.size()));
    }
    if (!bytes.empty()) stored.copy(bytes.data(), bytes.size(), offset);
    return absl::OkStatus();
  }

  absl::Status WriteAt(uint64_t offset, std::string_view bytes) override {
    LAPSE_CHECK(mode_ != Mode::kRead);
    const std::lock_guard lock(disk_.mutex_);
    absl::Status status = disk_.Admit("write", path_, disk_.writes_fail_);
    if (!status.ok()) bytes = bytes.substr(0, bytes.size() / 2);
    std::string& stored = contents_->bytes;
    if (const uint64_t end = stored.size() + disk_.Room(); offset + bytes.size() > end) {
      status = disk_.Admit("write", path_, /*refused=*/true);
      bytes = bytes.substr(0, end - std::min(end, offset));
    }
    if (stored.size() < offset) stored.resize(offset);
    stored.replace(offset, bytes.size(), bytes);
    contents_->same_bytes = std::min(contents_->same_bytes, offset);
    return status;
  }

  absl::Status Truncate(uint64_t size) override {
    LAPSE_CHECK(mode_ != Mode::kRead);
    const std::lock_guard lock(disk_.mutex_);
    LAPSE_RETURN_IF_ERROR(disk_.Admit("truncate", path_));
    contents_->bytes.resize(size);
    if (size < contents_->synced.size()) contents_->synced.resize(size);
    contents_->same_bytes = std::min(contents_->same_bytes, size);
    return absl::OkStatus();
  }

  absl::Status Allocate(uint64_t size) override {
    LAPSE_ASSIGN_OR_RETURN(const uint64_t before, Size());
    return WriteAt(before, std::string(size - before, '\0'));
  }

  absl::Status Sync() override {
    const std::lock_guard lock(disk_.mutex_);
    LAPSE_RETURN_IF_ERROR(disk_.Admit("sync", path_, disk_.syncs_fail_));
    contents_->Sync();
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Incarnation() const override {
    const std::lock_guard lock(disk_.mutex_);
    if (contents_->number == 0) contents_->number = ++disk_.numbered_files_;
    return absl::StrCat(disk_.boots_, " ", contents_->number);
  }

 private:
  MemoryDisk& disk_;
  const std::string path_;
  const std::shared_ptr<Contents> contents_;
  const Mode mode_;
};

absl::Status MemoryDisk::Admit(const char* action, const std::string& object, bool refused) {
  if (refused || changes_left_ == 0) {
    ++failures_;
    return absl::ErrnoToStatus(ENOSPC, absl::StrCat("cannot ", action, " ", object));
  }
  --changes_left_;
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<File>> MemoryDisk::Open(const std::string& name, Mode mode) {
  const std::lock_guard lock(mutex_);
  if (mode == Mode::kReplace) {
    LAPSE_RETURN_IF_ERROR(Admit("open", PathOf(name)));
    // Like O_TRUNC, it empties the file for those who have it open too.
    *names_.try_emplace(name, NewContents()).first->second = {};
  }
  if (!names_.contains(name)) return absl::ErrnoToStatus(ENOENT, "cannot open " + PathOf(name));
  return std::make_unique<MemoryFile>(*this, PathOf(name), names_[name], mode);
}

absl::StatusOr<std::unique_ptr<File>> MemoryDisk::CreateUnnamed() {
  const std::lock_guard lock(mutex_);
  LAPSE_RETURN_IF_ERROR(Admit("create a file in", path_));
  return std::make_unique<MemoryFile>(*this, "a temporary file in " + path_, NewContents(),
                                      Mode::kWrite);
}

absl::StatusOr<std::vector<std::string>> MemoryDisk::List() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(names_.size());
  for (const auto& [name, contents] : names_) names.push_back(name);
  return names;
}

absl::Status MemoryDisk::Rename(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  LAPSE_RETURN_IF_ERROR(Admit("rename", PathOf(from)));
  const auto moved = names_.extract(from);
  if (!moved) return absl::ErrnoToStatus(ENOENT, "cannot rename " + PathOf(from));
  names_[to] = moved.mapped();
  return absl::OkStatus();
}

absl::Status MemoryDisk::Remove(const std::string& name) {
  const std::lock_guard lock(mutex_);
  LAPSE_RETURN_IF_ERROR(Admit("remove", PathOf(name)));
  if (names_.erase(name) == 0) return absl::ErrnoToStatus(ENOENT, "cannot remove " + PathOf(name));
  return absl::OkStatus();
}

absl::Status MemoryDisk::Sync() {
  const std::lock_guard lock(mutex_);
  LAPSE_RETURN_IF_ERROR(Admit("sync", path_));
  synced_names_ = names_;
  return absl::OkStatus();
}

std::shared_ptr<MemoryDisk::Contents> MemoryDisk::NewContents() {
  std::erase_if(all_contents_, [](const auto& contents) { return contents.expired(); });
  auto contents = std::make_shared<Contents>();
  all_contents_.push_back(contents);
  return contents;
}

uint64_t MemoryDisk::UsedBytes() const {
  uint64_t bytes = 0;
  for (const std::weak_ptr<Contents>& weak : all_contents_) {
    const std::shared_ptr<Contents> contents = weak.lock();
    const auto holds_it = [&](const auto& entry) { return entry.second == contents; };
    // A file that only a power cut could bring back takes no room.
    const bool gone = contents.use_count() <= 1 + std::ranges::count_if(synced_names_, holds_it);
    if (!gone) bytes += contents->bytes.size();
  }
  return bytes;
}

uint64_t MemoryDisk::Room() const {
  return capacity_ ? *capacity_ - std::min(*capacity_, UsedBytes()) : INT64_MAX;
}

std::optional<uint64_t> MemoryDisk::FreeBytes() const {
  const std::lock_guard lock(mutex_);
  return capacity_ ? std::optional(Room()) : std::nullopt;
}

void MemoryDisk::SetCapacity(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  capacity_ = bytes;
}

uint64_t MemoryDisk::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return UsedBytes();
}

size_t MemoryDisk::reads() const {
  const std::lock_guard lock(mutex_);
  return reads_;
}

void MemoryDisk::FailWrites() {
  const std::lock_guard lock(mutex_);
  writes_fail_ = true;
}

void MemoryDisk::FailSyncs() {
  const std::lock_guard lock(mutex_);
  syncs_fail_ = true;
}

void MemoryDisk::FailAfter(size_t count) {
  const std::lock_guard lock(mutex_);
  changes_left_ = count;
}

void MemoryDisk::Mend() {
  const std::lock_guard lock(mutex_);
  writes_fail_ = syncs_fail_ = false;
  changes_left_ = SIZE_MAX;
}

size_t MemoryDisk::failures() const {
  const std::lock_guard lock(mutex_);
  return failures_;
}

void MemoryDisk::LosePower() {
  const std::lock_guard lock(mutex_);
  ++boots_;
  names_ = synced_names_;
  for (const auto& [name, contents] : names_) contents->bytes = contents->synced;
}

void MemoryDisk::LosePowerAndTear(Random& random) {
  const std::lock_guard lock(mutex_);
  ++boots_;
  if (random.Below(2) == 0) names_ = synced_names_;
  synced_names_ = names_;
  for (const auto& [name, contents] : names_) contents->Tear(random);
}

MemoryDisk::Image MemoryDisk::image() const {
  const std::lock_guard lock(mutex_);
  Image image;
  for (const auto& [name, contents] : names_) image[name] = contents->bytes;
  return image;
}

void MemoryDisk::Restore(const Image& image) {
  const std::lock_guard lock(mutex_);
  names_.clear();
  for (const auto& [name, bytes] : image) {
    *(names_[name] = NewContents()) = {bytes, bytes, bytes.size()};
  }
  synced_names_ = names_;
}

}  // namespace lapse
