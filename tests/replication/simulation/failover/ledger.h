#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/replication/simulation/failover/host.h"

namespace lapse::simulation {

// Follows each write to its fate, and holds the cluster to what docs/failover.md promises.
class Ledger {
 public:
  Ledger(Run& run, std::deque<Host>& hosts) : run_(run), hosts_(hosts) {}

  // Each write makes a key of its own. Returns its number.
  size_t OnWrite(const std::string& key, const Token& token, absl::Duration sent_at);
  void OnAcknowledged(const Host& primary, size_t number);
  // WAIT has counted that many replicas.
  void OnWait(Host& primary, size_t number, size_t confirmed, const Roster& roster);
  // Every host has died, and those that return in `patience` are to be waited for.
  void OnBlackout(const Roster& roster, absl::Duration patience);
  void OnChange(const Roster& before, const Roster& after);
  void OnWiped(const Host& host) { set_aside_.erase(&host); }

  // The writes that `replica` must set aside if it now takes a full sync from its upstream.
  std::vector<size_t> AtStake(Host& replica);
  void OnFullSync(Host& replica, const std::vector<size_t>& at_stake);

  // Call it after every step.
  void CheckWriters(const Roster& roster);
  // It has every acknowledged write that no election was allowed to lose.
  void CheckData(Host& primary);
  void CheckSetAside(Host& host);

 private:
  struct Write {
    std::string key;
    uint64_t epoch_number;
    Authorship record;
    absl::Duration sent_at;
    bool acknowledged = false;
    // Ids of the nodes that confirmed it, if those were all the live replicas.
    std::set<uint64_t> confirmers;
    // The first epoch whose winner lacked it, and the one before that.
    uint64_t lost_in = 0;
    uint64_t lost_after = 0;
  };

  // Null if that run of the node is over.
  Host* HostOf(const Roster::Member& member);
  void JudgeLosses(Host& winner, const Roster& before, const v1::Election& election);
  void JudgeEmptyWinner(const Host& winner, const Roster& before);

  Run& run_;
  std::deque<Host>& hosts_;
  std::vector<Write> writes_;
  std::map<uint64_t, absl::Duration> first_acknowledged_at_;  // By epoch number.
  std::map<const Host*, std::vector<size_t>> set_aside_;
  // The gRPC ports of the nodes that etcd has listed since the last forced election.
  std::set<int64_t> listed_;
  // After a blackout: the last primary's address, and until when it is to be waited for.
  std::string awaited_;
  absl::Duration awaited_until_;
};

}  // namespace lapse::simulation
