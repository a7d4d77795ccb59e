#include "client/lab/os/temp_dir.h"

#include <cstdlib>
#include <string>
#include <system_error>

#include "absl/status/status.h"
#include "common/descriptor.h"

namespace lapse::lab {

absl::StatusOr<TempDir> TempDir::Create() {
  std::error_code error;
  const std::filesystem::path parent = std::filesystem::temp_directory_path(error);
  if (error) {
    return absl::FailedPreconditionError("TMPDIR is not a usable directory: " + error.message());
  }
  std::string path = parent / "lapse-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return SystemError("create a directory in", parent.native());
  return TempDir(path);
}

TempDir::~TempDir() {
  std::error_code ignored;  // A destructor has nobody to tell.
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace lapse::lab
