#pragma once

#include "absl/status/status.h"
#include "lapse/v1/log.pb.h"
#include "replication/format/disk.h"
#include "replication/journal/set_aside_files.h"
#include "replication/log/log_scan.h"

namespace lapse {

// Cuts the torn tails of `log`, and leaves its files to be synced. Intact records that follow a
// hole cannot be applied, and are first set aside if the disk has room.
absl::Status CutTornTails(const ScannedLog& log, const v1::History& history, Disk& disk,
                          SetAsideFiles& set_aside);

}  // namespace lapse
