#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lapse/v1/log.pb.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"

// The names of a node's files, and the one file that says which of them count.
namespace lapse {

inline constexpr const char* kManifestName = "manifest.lapse";

// What to tell a person whose snapshot or manifest is damaged or missing.
inline constexpr const char* kRemedyForLostFiles =
    "Start from a backup, or as a replica of another node in an empty dir";

// Adds `remedy` to an error that says that a file is damaged or missing.
absl::Status WithRemedy(const absl::Status& status, std::string_view remedy);

std::string LogFileName(uint64_t number);
std::string SnapshotFileName(uint64_t number);

// NotFound if the directory holds no file of Lapse's.
absl::StatusOr<v1::Manifest> ReadManifest(Disk& disk);

// Durable, and whole or not at all. Requires: the files that it names are synced.
absl::Status WriteManifest(Disk& disk, const v1::Manifest& manifest,
                           uint32_t format_version = kFormatVersion);
// The same, with the new file's incarnation in `copy`.
absl::Status WriteManifestWithIncarnation(Disk& disk, v1::Manifest manifest);
// Whether `manifest`, as read from `disk`, has the incarnation of its own file.
bool HasOwnIncarnation(Disk& disk, const v1::Manifest& manifest);

// The size of all logs and snapshots, whether or not a manifest names them.
uint64_t DataFileBytes(Disk& disk);

// Removes the logs and snapshots that `manifest` does not name.
absl::Status RemoveUnlistedFiles(Disk& disk, const v1::Manifest& manifest);

}  // namespace lapse
