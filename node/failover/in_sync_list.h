#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "node/failover/roster.h"
#include "replication/journal/journal.h"

namespace lapse {

// Keeps the in-sync list in etcd in step with a primary's InSyncSet. For one thread. In each call
// `roster` must be the latest, and name this node as the primary.
class InSyncList {
 public:
  explicit InSyncList(Journal& journal) : journal_(journal) {}

  // The list to commit on top of `roster`, if any. From now on it counts as sent.
  std::optional<Roster::List> Update(const Roster& roster);
  // The list to leave to the next election: the nodes that have every acknowledged write.
  // Requires: the lease has ended.
  Roster::List Final(const Roster& roster) const;
  // Whether a replica that may win has every committed record.
  bool HasHeir(const Roster& roster) const;

 private:
  Roster::List ListOf(const Roster& roster, const std::vector<InSyncSet::Copy>& copies) const;

  Journal& journal_;
  uint64_t epoch_number_ = 0;
  // A commit that failed may yet be made, until the roster shows this version.
  uint64_t sent_version_ = 0;
};

}  // namespace lapse
