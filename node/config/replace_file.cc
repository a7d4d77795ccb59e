#include "node/config/replace_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "common/check.h"
#include "common/descriptor.h"

namespace lapse {
namespace {

absl::Status CopyAccess(const std::string& path, const Descriptor& copy) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) return SystemError("examine", path);
  if (fchown(copy.get(), facts.st_uid, facts.st_gid) != 0 &&
      fchown(copy.get(), geteuid(), facts.st_gid) != 0) {
    return SystemError("keep the group of", path);
  }
  // Without its access list, the mode's group bits could grant more than they did.
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(path.c_str(), kAccessList, list.data(), list.size());
  if (size <= 0) fremovexattr(copy.get(), kAccessList);  // It may have one from the directory.
  if ((size > 0 && fsetxattr(copy.get(), kAccessList, list.data(), size, 0) != 0) ||
      fchmod(copy.get(), facts.st_mode & ALLPERMS) != 0) {
    return SystemError("keep the permissions of", path);
  }
  return absl::OkStatus();
}

absl::Status WriteCopy(const std::string& path, const Descriptor& copy, std::string_view bytes) {
  LAPSE_RETURN_IF_ERROR(CopyAccess(path, copy));
  while (!bytes.empty()) {
    const ssize_t count = write(copy.get(), bytes.data(), bytes.size());
    if (count < 0) return SystemError("write a new", path);
    bytes.remove_prefix(count);
  }
  return fsync(copy.get()) == 0 ? absl::OkStatus() : SystemError("sync a new", path);
}

}  // namespace

absl::Status ReplaceFile(const std::string& path, std::string_view bytes) {
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot find " + path);
  // A rename would get round a file that was made read-only.
  if (access(target.c_str(), W_OK) != 0) return SystemError("write", path);

  const std::filesystem::path folder = target.parent_path();
  const Descriptor directory(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return SystemError("open", folder.native());
  // With a dot, so that no `include *` reads one that a crash left behind.
  std::string copy_path = folder / ".lapse-rewrite-XXXXXX";
  const Descriptor copy(mkostemp(copy_path.data(), O_CLOEXEC));
  if (!copy) return SystemError("create a file in", folder.native());

  absl::Status status = WriteCopy(target, copy, bytes);
  if (status.ok() && rename(copy_path.c_str(), target.c_str()) != 0) {
    status = SystemError("replace", path);
  }
  if (!status.ok()) {
    unlink(copy_path.c_str());
    return status;
  }
  return fsync(directory.get()) == 0 ? absl::OkStatus() : SystemError("sync", folder.native());
}

}  // namespace lapse
