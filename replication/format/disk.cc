#include "replication/format/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/descriptor.h"

namespace lapse {
namespace {

class PosixFile final : public File {
 public:
  PosixFile(Descriptor descriptor, std::string path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  const std::string& path() const override { return path_; }

  absl::StatusOr<uint64_t> Size() const override {
    struct stat facts{};
    if (fstat(descriptor_.get(), &facts) != 0) return SystemError("measure", path_);
    return facts.st_size;
  }

  absl::Status ReadAt(uint64_t offset, std::span<char> bytes) const override {
    while (!bytes.empty()) {
      const ssize_t count =
          pread(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count < 0) return SystemError("read", path_);
      if (count == 0) return absl::DataLossError(absl::StrCat(path_, " ends at offset ", offset));
      bytes = bytes.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  absl::Status WriteAt(uint64_t offset, std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t count =
          pwrite(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count < 0) return SystemError("write", path_);
      bytes.remove_prefix(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  absl::Status Truncate(uint64_t size) override {
    if (ftruncate(descriptor_.get(), static_cast<off_t>(size)) == 0) return absl::OkStatus();
    return SystemError("truncate", path_);
  }

  absl::Status Allocate(uint64_t size) override {
    errno = posix_fallocate(descriptor_.get(), 0, static_cast<off_t>(size));
    return errno == 0 ? absl::OkStatus() : SystemError("allocate", path_);
  }

  absl::Status Sync() override {
    return fdatasync(descriptor_.get()) == 0 ? absl::OkStatus() : SystemError("sync", path_);
  }

  absl::StatusOr<std::string> Incarnation() const override {
    constexpr const char* kBootIdPath = "/proc/sys/kernel/random/boot_id";
    std::string boot_id;
    if (!(std::ifstream(kBootIdPath) >> boot_id)) return SystemError("read", kBootIdPath);
    struct statx facts{};
    if (statx(descriptor_.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &facts) != 0) {
      return SystemError("inspect", path_);
    }
    return absl::StrCat(boot_id, " ", facts.stx_ino, " ", facts.stx_btime.tv_sec, ".",
                        facts.stx_btime.tv_nsec);
  }

  void StartSync(uint64_t offset, uint64_t bytes) override {
    sync_file_range(descriptor_.get(), static_cast<off_t>(offset), static_cast<off_t>(bytes),
                    SYNC_FILE_RANGE_WRITE);
  }

 private:
  Descriptor descriptor_;
  std::string path_;
};

class PosixDisk final : public Disk {
 public:
  PosixDisk(Descriptor directory, std::string path)
      : directory_(std::move(directory)), path_(std::move(path)) {}

  const std::string& path() const override { return path_; }

  absl::Status Lock() override {
    if (flock(directory_.get(), LOCK_EX | LOCK_NB) == 0) return absl::OkStatus();
    if (errno != EWOULDBLOCK) return SystemError("lock dir", path_);
    return absl::FailedPreconditionError(absl::StrCat(
        "dir ", path_, " is in use by another lapsed: give each node a dir of its own"));
  }

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name, Mode mode) override {
    int flags = O_CLOEXEC | (mode == Mode::kRead ? O_RDONLY : O_RDWR);
    if (mode == Mode::kReplace) flags |= O_CREAT | O_TRUNC;
    std::string path = PathOf(name);
    Descriptor file(openat(directory_.get(), name.c_str(), flags, S_IRUSR | S_IWUSR | S_IRGRP));
    if (!file) return SystemError("open", path);
    return std::make_unique<PosixFile>(std::move(file), std::move(path));
  }

  absl::StatusOr<std::unique_ptr<File>> CreateUnnamed() override {
    std::string path = PathOf("lapse-spool-XXXXXX");
    Descriptor file(mkostemp(path.data(), O_CLOEXEC));
    if (!file || unlink(path.c_str()) != 0) return SystemError("create a file in", path_);
    return std::make_unique<PosixFile>(std::move(file), "a temporary file in " + path_);
  }

  absl::StatusOr<std::vector<std::string>> List() override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path_, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + path_);
    return names;
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    const int result = renameat(directory_.get(), from.c_str(), directory_.get(), to.c_str());
    return result == 0 ? absl::OkStatus() : SystemError("rename", PathOf(from));
  }

  absl::Status Remove(const std::string& name) override {
    const int result = unlinkat(directory_.get(), name.c_str(), 0);
    return result == 0 ? absl::OkStatus() : SystemError("remove", PathOf(name));
  }

  absl::Status Sync() override {
    return fsync(directory_.get()) == 0 ? absl::OkStatus() : SystemError("sync", path_);
  }

  std::optional<uint64_t> FreeBytes() const override {
    struct statvfs facts{};
    // Some filesystems, such as ramfs, have no size.
    if (fstatvfs(directory_.get(), &facts) != 0 || facts.f_blocks == 0) return std::nullopt;
    return uint64_t{facts.f_bavail} * facts.f_frsize;
  }

 private:
  std::string PathOf(const std::string& name) const { return std::filesystem::path(path_) / name; }

  Descriptor directory_;
  std::string path_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Disk>> OpenDirectory(const std::string& path) {
  Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return SystemError("open dir", path);
  std::error_code error;
  std::string absolute = std::filesystem::canonical(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot resolve dir " + path);
  return std::make_unique<PosixDisk>(std::move(directory), std::move(absolute));
}

}  // namespace lapse
