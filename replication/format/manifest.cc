#include "replication/format/manifest.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/format/frame_file.h"

namespace lapse {
namespace {

constexpr const char* kNextManifestName = "manifest.lapse.next";

bool IsDataFile(const std::string& name) {
  const size_t dash = name.find('-');
  if (dash == std::string::npos) return false;
  const std::string_view rest = std::string_view(name).substr(dash + 1);
  const std::optional<int64_t> number = ParseInteger(rest.substr(0, rest.find('.')));
  return number && (name == LogFileName(*number) || name == SnapshotFileName(*number));
}

absl::Status ExplainMissingManifest(Disk& disk) {
  LAPSE_ASSIGN_OR_RETURN(const std::vector<std::string> names, disk.List());
  const auto stray = std::find_if(names.begin(), names.end(), IsDataFile);
  if (stray == names.end()) return absl::NotFoundError(disk.path() + " holds no Lapse data");
  return absl::DataLossError(
      absl::StrCat(disk.path(), " holds ", *stray, " but no ", kManifestName));
}

absl::Status FillAndRename(Disk& disk, File& file, const v1::Manifest& manifest,
                           uint32_t format_version) {
  ByteBuffer bytes;
  bytes.Append(FileHeading("manifest", format_version));
  const size_t offset = BeginFrame(bytes);
  bytes.Append(manifest.SerializeAsString());
  EndFrame({.kind = FrameKind::kManifest}, offset, bytes);
  SealFrames(offset, bytes);

  LAPSE_RETURN_IF_ERROR(file.WriteAt(0, bytes.view()));
  LAPSE_RETURN_IF_ERROR(file.Sync());
  // The names of new files must reach the disk before the manifest that lists them.
  LAPSE_RETURN_IF_ERROR(disk.Sync());
  LAPSE_RETURN_IF_ERROR(disk.Rename(kNextManifestName, kManifestName));
  return disk.Sync();
}

}  // namespace

absl::Status WithRemedy(const absl::Status& status, std::string_view remedy) {
  if (!absl::IsDataLoss(status) && !absl::IsNotFound(status)) return status;
  return {status.code(), absl::StrCat(status.message(), ". ", ToAbsl(remedy))};
}

std::string LogFileName(uint64_t number) { return absl::StrCat("log-", number, ".lapse"); }

std::string SnapshotFileName(uint64_t number) {
  return absl::StrCat("snapshot-", number, ".lapse");
}

absl::StatusOr<v1::Manifest> ReadManifest(Disk& disk) {
  const absl::StatusOr<std::unique_ptr<File>> file = disk.Open(kManifestName, Disk::Mode::kRead);
  if (absl::IsNotFound(file.status())) return ExplainMissingManifest(disk);
  LAPSE_RETURN_IF_ERROR(file.status());
  LAPSE_ASSIGN_OR_RETURN(FrameFileReader reader, FrameFileReader::Open(**file, "manifest"));
  const uint64_t offset = reader.offset();
  LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, reader.Next());
  v1::Manifest manifest;
  if (!frame || frame->header.kind != FrameKind::kManifest ||
      !manifest.ParseFromString(std::string(frame->payload()))) {
    return reader.Damage(offset, "it holds no manifest");
  }
  return manifest;
}

absl::Status WriteManifest(Disk& disk, const v1::Manifest& manifest, uint32_t format_version) {
  LAPSE_ASSIGN_OR_RETURN(const auto file, disk.Open(kNextManifestName, Disk::Mode::kReplace));
  return FillAndRename(disk, *file, manifest, format_version);
}

absl::Status WriteManifestWithIncarnation(Disk& disk, v1::Manifest manifest) {
  LAPSE_ASSIGN_OR_RETURN(const auto file, disk.Open(kNextManifestName, Disk::Mode::kReplace));
  // With none, the node counts as unlisted after a crash.
  manifest.mutable_copy()->set_incarnation(file->Incarnation().value_or(""));
  return FillAndRename(disk, *file, manifest, kFormatVersion);
}

bool HasOwnIncarnation(Disk& disk, const v1::Manifest& manifest) {
  const std::string& noted = manifest.copy().incarnation();
  const absl::StatusOr<std::unique_ptr<File>> file = disk.Open(kManifestName, Disk::Mode::kRead);
  return !noted.empty() && file.ok() && (*file)->Incarnation().value_or("") == noted;
}

uint64_t DataFileBytes(Disk& disk) {
  uint64_t bytes = 0;
  for (const std::string& name : disk.List().value_or(std::vector<std::string>())) {
    if (!IsDataFile(name)) continue;
    const auto file = disk.Open(name, Disk::Mode::kRead);
    if (file.ok()) bytes += (*file)->Size().value_or(0);
  }
  return bytes;
}

absl::Status RemoveUnlistedFiles(Disk& disk, const v1::Manifest& manifest) {
  LAPSE_ASSIGN_OR_RETURN(std::vector<std::string> names, disk.List());
  std::erase(names, SnapshotFileName(manifest.snapshot_number()));
  for (const v1::LogFile& log : manifest.log_files()) std::erase(names, LogFileName(log.number()));
  for (const std::string& name : names) {
    if (!IsDataFile(name)) continue;
    LAPSE_RETURN_IF_ERROR(disk.Remove(name));
  }
  return absl::OkStatus();
}

}  // namespace lapse
