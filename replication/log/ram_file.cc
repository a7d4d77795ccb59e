#include "replication/log/ram_file.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/mutex.h"

namespace lapse {
namespace {

// It grows by blocks, so that nothing is ever copied or held twice.
class RamFile final : public File {
 public:
  const std::string& path() const override { return path_; }

  absl::StatusOr<uint64_t> Size() const override {
    const MutexLock lock(mutex_);
    return size_;
  }

  absl::Status ReadAt(uint64_t offset, std::span<char> bytes) const override {
    while (!bytes.empty()) {
      const size_t count = std::min(bytes.size(), kBlockBytes - offset % kBlockBytes);
      // For one block at a time, so that a long read does not hold up the writer.
      const MutexLock lock(mutex_);
      if (offset + count > size_) {
        return absl::DataLossError(absl::StrCat(path_, " ends at offset ", size_));
      }
      std::copy_n(At(offset), count, bytes.data());
      bytes = bytes.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  absl::Status WriteAt(uint64_t offset, std::string_view bytes) override {
    const MutexLock lock(mutex_);
    Resize(std::max(size_, offset + bytes.size()));
    while (!bytes.empty()) {
      const size_t count = bytes.copy(At(offset), kBlockBytes - offset % kBlockBytes);
      bytes.remove_prefix(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  absl::Status Truncate(uint64_t size) override {
    const MutexLock lock(mutex_);
    Resize(size);
    return absl::OkStatus();
  }

  absl::Status Allocate(uint64_t size) override { return Truncate(size); }
  absl::Status Sync() override { return absl::OkStatus(); }
  absl::StatusOr<std::string> Incarnation() const override { return ""; }

 private:
  static constexpr size_t kBlockBytes = size_t{64} << 10;
  using Block = std::array<char, kBlockBytes>;

  char* At(uint64_t offset) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return blocks_[offset / kBlockBytes]->data() + offset % kBlockBytes;
  }

  void Resize(uint64_t size) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const size_t count = (size + kBlockBytes - 1) / kBlockBytes;
    while (blocks_.size() < count) blocks_.push_back(std::make_unique_for_overwrite<Block>());
    blocks_.resize(count);
    size_ = size;
  }

  const std::string path_ = "the backlog in memory";
  mutable Mutex mutex_;
  std::vector<std::unique_ptr<Block>> blocks_ ABSL_GUARDED_BY(mutex_);
  uint64_t size_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

std::unique_ptr<File> NewRamFile() { return std::make_unique<RamFile>(); }

}  // namespace lapse
