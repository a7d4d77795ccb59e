#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "lapse/v1/log.pb.h"
#include "replication/disk.h"

// The names of a node's files, and the one file that says which of them count.
namespace lapse {

std::string LogFileName(uint64_t number);
std::string SnapshotFileName(uint64_t number);

// NotFound if the directory holds no file of Lapse's.
absl::StatusOr<v1::Manifest> ReadManifest(Disk& disk);

// Durable, and whole or not at all. Requires: the files that it names are synced.
absl::Status WriteManifest(Disk& disk, const v1::Manifest& manifest);

// Removes the logs and snapshots that `manifest` does not name.
absl::Status RemoveUnlistedFiles(Disk& disk, const v1::Manifest& manifest);

}  // namespace lapse
