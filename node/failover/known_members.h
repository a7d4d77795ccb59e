#pragma once

#include <string>
#include <vector>

#include "node/failover/kept_file.h"
#include "node/failover/roster.h"

namespace lapse {

class Node;

// The other members of the cluster, which a node keeps in `dir`. If etcd is wiped or replaced, any
// of them may have later writes or still be the primary, and only this says so. For one thread.
class KnownMembers {
 public:
  // It reads the file. `address` is the node's own.
  KnownMembers(Node& node, std::string address);

  // Takes them from `roster`, unless that knows of no election.
  void Note(const Roster& roster);
  const std::vector<std::string>& addresses() const { return addresses_; }

 private:
  KeptFile file_;
  const std::string cluster_name_;
  const std::string address_;
  std::vector<std::string> addresses_;
};

}  // namespace lapse
