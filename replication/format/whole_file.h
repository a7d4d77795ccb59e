#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/check.h"
#include "replication/format/disk.h"

namespace lapse {

// Creates or replaces a file in `dir`, durably, and whole or not at all.
inline absl::Status WriteWholeFile(Disk& disk, const std::string& name, std::string_view bytes) {
  const std::string draft = name + ".next";
  LAPSE_ASSIGN_OR_RETURN(const auto file, disk.Open(draft, Disk::Mode::kReplace));
  LAPSE_RETURN_IF_ERROR(file->WriteAt(0, bytes));
  LAPSE_RETURN_IF_ERROR(file->Sync());
  LAPSE_RETURN_IF_ERROR(disk.Rename(draft, name));
  return disk.Sync();
}

}  // namespace lapse
