#include "replication/format/compatibility.h"

#include "absl/strings/str_cat.h"
#include "common/check.h"

namespace lapse {
namespace {

absl::Status TooFewDatabases(uint64_t used, uint32_t databases) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the primary uses database ", used, " but the replica's 'databases' is ", databases,
      ". The replica keeps its data: restart it with the primary's 'databases'"));
}

absl::Status TooOld(const char* what, uint32_t needed, uint32_t stated) {
  return absl::FailedPreconditionError(absl::StrCat("the primary writes ", what, " ", needed,
                                                    ", and the replica reads up to ", stated,
                                                    ". The replica keeps its data: upgrade it"));
}

}  // namespace

absl::Status CheckVersions(const v1::Hello& hello) {
  if (hello.format_version() < kFormatVersion) {
    return TooOld("format version", kFormatVersion, hello.format_version());
  }
  if (hello.feature_level() < kFeatureLevel) {
    return TooOld("feature level", kFeatureLevel, hello.feature_level());
  }
  return absl::OkStatus();
}

absl::Status CheckSnapshotFits(const v1::Hello& hello, Store& store) {
  if (hello.databases() >= store.databases()) return absl::OkStatus();
  const StoreStats stats = store.Stats();
  for (uint32_t database = store.databases(); database-- > hello.databases();) {
    if (stats.databases[database].keys > 0) return TooFewDatabases(database, hello.databases());
  }
  return absl::OkStatus();
}

void RecordCheck::OnStart(const v1::Start& start) {
  // Decoding each record twice is a cost that nodes with equal settings need not pay.
  needed_ = start.databases() == 0 || start.databases() > databases_;
}

absl::Status RecordCheck::Check(const Frame& frame) {
  if (!needed_) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(DecodeBatch(frame.payload(), records_));
  for (const Record& record : records_) {
    if (record.change.highest_database() < databases_) continue;
    refused_ = true;
    return TooFewDatabases(record.change.highest_database(), databases_);
  }
  return absl::OkStatus();
}

}  // namespace lapse
