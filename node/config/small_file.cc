#include "node/config/small_file.h"

#include <climits>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/descriptor.h"
#include "common/text.h"

namespace lapse {

absl::StatusOr<std::string> ReadSmallFile(const std::string& path, const std::string& what) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxSmallFileBytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    return SystemError("read " + what, Quoted(path, PATH_MAX));
  }
  if (file.gcount() > std::streamsize{kMaxSmallFileBytes}) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is longer than the 1 MiB that ", what, " may be"));
  }
  return text.substr(0, file.gcount());
}

}  // namespace lapse
