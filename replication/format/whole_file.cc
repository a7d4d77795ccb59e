#include "replication/format/whole_file.h"

#include <algorithm>

#include "common/check.h"

namespace lapse {
namespace {

absl::Status WriteCopy(const File& source, uint64_t begin, uint64_t end, std::string_view heading,
                       File& copy) {
  constexpr uint64_t kBlockBytes = uint64_t{1} << 20;
  LAPSE_RETURN_IF_ERROR(copy.WriteAt(0, heading));
  std::string block;
  for (uint64_t offset = begin; offset < end; offset += block.size()) {
    block.resize(std::min(kBlockBytes, end - offset));
    LAPSE_RETURN_IF_ERROR(source.ReadAt(offset, block));
    const uint64_t copy_offset = heading.size() + offset - begin;
    LAPSE_RETURN_IF_ERROR(copy.WriteAt(copy_offset, block));
    // All at once at the end would hold up the syncs of a node on the same disk.
    copy.StartSync(copy_offset, block.size());
  }
  return copy.Sync();
}

}  // namespace

absl::Status CopyToFile(const File& source, uint64_t begin, uint64_t end, Disk& disk,
                        const std::string& name, std::string_view heading) {
  LAPSE_ASSIGN_OR_RETURN(const auto copy, disk.Open(name, Disk::Mode::kReplace));
  absl::Status written = WriteCopy(source, begin, end, heading, *copy);
  if (!written.ok()) disk.Remove(name).IgnoreError();
  return written;
}

absl::Status WriteWholeFile(Disk& disk, const std::string& name, std::string_view bytes) {
  const std::string draft = name + ".next";
  LAPSE_ASSIGN_OR_RETURN(const auto file, disk.Open(draft, Disk::Mode::kReplace));
  LAPSE_RETURN_IF_ERROR(file->WriteAt(0, bytes));
  LAPSE_RETURN_IF_ERROR(file->Sync());
  LAPSE_RETURN_IF_ERROR(disk.Rename(draft, name));
  return disk.Sync();
}

}  // namespace lapse
