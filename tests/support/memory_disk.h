#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/random.h"
#include "replication/format/disk.h"

namespace lapse {

// A directory in memory, which fails or loses power when it is told to. It must
// outlive its files. Thread-safe.
class MemoryDisk final : public Disk {
 public:
  const std::string& path() const override { return path_; }
  absl::Status Lock() override { return absl::OkStatus(); }
  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name, Mode mode) override;
  absl::StatusOr<std::unique_ptr<File>> CreateUnnamed() override;
  absl::StatusOr<std::vector<std::string>> List() override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Remove(const std::string& name) override;
  absl::Status Sync() override;
  std::optional<uint64_t> FreeBytes() const override;

  // From now on it tells its room, and a write beyond that stores what fits and then fails.
  void SetCapacity(uint64_t bytes);
  // What its files take, with those that are open and have no name.
  uint64_t used_bytes() const;
  size_t reads() const;

  // Until Mend(), each write stores the first half of its bytes and then fails.
  void FailWrites();
  // Until Mend(), no file can be synced.
  void FailSyncs();
  // Lets `count` more changes of any kind succeed, and fails the rest until Mend().
  void FailAfter(size_t count);
  void Mend();
  // How many calls it has failed.
  size_t failures() const;

  // Forgets the names that were not synced, and what was written since each file's last sync.
  void LosePower();
  // Keeps some of them: the names or not, and of each file any length and any of its unsynced
  // pages. A page that is lost reads as it was last synced, with zeros where nothing was.
  void LosePowerAndTear(Random& random);

  // The bytes of every file that has a name.
  using Image = std::map<std::string, std::string>;
  Image image() const;
  // Replaces the files, as if they were synced.
  void Restore(const Image& image);

 private:
  class MemoryFile;
  struct Contents {
    void Sync();
    void Tear(Random& random);

    std::string bytes;
    std::string synced;
    size_t same_bytes = 0;  // The two begin with at least this many that are equal.
    size_t number = 0;      // Given when its incarnation is first asked for.
  };
  using Names = std::map<std::string, std::shared_ptr<Contents>>;

  // Decides whether a change may be made. Requires: mutex_.
  absl::Status Admit(const char* action, const std::string& object, bool refused = false);
  // These require mutex_ too.
  std::shared_ptr<Contents> NewContents();
  uint64_t UsedBytes() const;
  uint64_t Room() const;
  std::string PathOf(const std::string& name) const { return path_ + "/" + name; }

  const std::string path_ = "/memory";
  mutable std::mutex mutex_;  // Guards the rest, and all Contents.
  Names names_;
  Names synced_names_;
  std::vector<std::weak_ptr<Contents>> all_contents_;
  std::optional<uint64_t> capacity_;
  size_t reads_ = 0;
  bool writes_fail_ = false;
  bool syncs_fail_ = false;
  size_t changes_left_ = SIZE_MAX;
  size_t failures_ = 0;
  size_t boots_ = 0;
  size_t numbered_files_ = 0;
};

}  // namespace lapse
