#pragma once

#include <string>
#include <vector>

#include "node/failover/kept_file.h"
#include "node/failover/roster.h"

namespace lapse {

class Core;

// The other members of the cluster, which a node keeps in `dir`. If etcd is wiped or replaced, any
// of them may have later writes or still be the primary, and only this says so. For one thread.
class KnownMembers {
 public:
  // Reads the file. A node must not start if it cannot, since it would then wait for no one.
  static absl::StatusOr<KnownMembers> Load(Core& core);

  // Takes them from `roster`, unless that knows of no election.
  void Note(const Roster& roster);
  const std::vector<std::string>& addresses() const { return addresses_; }

 private:
  explicit KnownMembers(Core& core);

  KeptFile file_;
  std::string cluster_name_;
  std::string address_;  // The node's own.
  std::vector<std::string> addresses_;
};

}  // namespace lapse
