#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "lapse/v1/replication.pb.h"
#include "replication/format/frame.h"
#include "replication/format/record.h"
#include "storage/keyspace/store.h"

// Keeps a replica from taking records that it could not apply, so that it keeps the data it has.
namespace lapse {

// Raise it with each new kind of stream message that a replica must understand.
inline constexpr uint32_t kMessageLevel = 2;
// Raise it with each new type of value.
inline constexpr uint32_t kValueTypeLevel = 4;
inline constexpr uint32_t kFeatureLevel =
    std::max({kMessageLevel, kValueTypeLevel,
              std::ranges::max(kEffects, {}, &EffectRow::feature_level).feature_level});

// FailedPrecondition if the replica is too old for this node's log.
absl::Status CheckVersions(const v1::Hello& hello);
// FailedPrecondition if a snapshot of `store` would hold a database which that replica lacks.
absl::Status CheckSnapshotFits(const v1::Hello& hello, Store& store);

// Looks at one stream's frames before a replica keeps them. For one thread.
class RecordCheck {
 public:
  explicit RecordCheck(const Store& store) : databases_(store.databases()) {}

  void OnStart(const v1::Start& start);
  // FailedPrecondition if the frame uses a database that the store lacks.
  absl::Status Check(const Frame& frame);
  // Whether it has said that. The same stream would bring the same record again.
  bool refused() const { return refused_; }

 private:
  const uint32_t databases_;
  bool needed_ = true;
  bool refused_ = false;
  std::vector<Record> records_;
};

}  // namespace lapse
