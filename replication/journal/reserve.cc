#include "replication/journal/reserve.h"

namespace lapse {

void Reserve::Find() {
  const auto file = disk_.Open(kFileName, Disk::Mode::kRead);
  bytes_ = file.ok() ? (*file)->Size().value_or(0) : 0;
}

void Reserve::Resize(uint64_t bytes) {
  if (bytes == bytes_) return;
  auto file = disk_.Open(kFileName, Disk::Mode::kWrite);
  if (absl::IsNotFound(file.status())) {
    bytes_ = 0;
    file = disk_.Open(kFileName, Disk::Mode::kReplace);
  }
  if (!file.ok()) return;
  if ((bytes > bytes_ ? (*file)->Allocate(bytes) : (*file)->Truncate(bytes)).ok()) {
    bytes_ = bytes;
  } else {
    (*file)->Truncate(bytes_).IgnoreError();  // It may have taken a part.
  }
}

}  // namespace lapse
