#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <string>
#include <utility>

#include "tests/replication/simulation/failover/checker.h"
#include "tests/replication/simulation/failover/etcd_model.h"
#include "tests/replication/simulation/failover/host.h"
#include "tests/replication/simulation/failover/network.h"
#include "tests/replication/simulation/failover/peer_stream.h"

namespace lapse::simulation {

// Two to four hosts, their clients, network and etcd, and the scheduler that gives their threads
// turns. While a host waits for etcd, further steps are taken inside its call.
class ElectedCluster {
 public:
  // It is called with null in every step, and with the caller in each call to etcd.
  using Hook = std::function<void(Host* caller)>;

  explicit ElectedCluster(Run& run);
  ElectedCluster(const ElectedCluster&) = delete;
  ElectedCluster& operator=(const ElectedCluster&) = delete;

  // Lets some milliseconds pass.
  void Step();
  // Ends every fault. From then on no thread misses its turn.
  void Calm();
  // Whether clients send writes. They always send reads.
  void SetWriting(bool writing) { writing_ = writing; }

  // These two end a run of the node, until that time. They require that it is in no call to etcd.
  void Crash(Host& host, bool loses_power, absl::Duration until);
  void Stop(Host& host, absl::Duration until);
  // Its files are replaced while it is down.
  void ReplaceFiles(Host& host, const MemoryDisk::Image& files);
  void ResetStreams(const Host& host);

  // Null if no host takes writes.
  Host* Leader();
  // The hosts that the status shows as in sync.
  Checker::Names InSync() { return InSyncAt(etcd_.roster()); }
  Host& HostAt(const std::string& address);
  void ShowKeys(Host& primary);

  const ClusterSettings& settings() const { return settings_; }
  std::deque<Host>& hosts() { return hosts_; }
  EtcdModel& etcd() { return etcd_; }
  Network& network() { return network_; }
  Checker& checker() { return checker_; }

  void SetHook(Hook hook = [](Host*) {}) { hook_ = std::move(hook); }

 private:
  Checker::Names InSyncAt(const Roster& roster);
  void OnEtcdChange(const Roster& before, const Roster& after);
  void CountChanges(const Roster& before, const Roster& after);
  void WaitInCall(Host& host, absl::Duration time);
  // Whether a thread gets its turn.
  bool Likely() { return calm_ || !run_.OneIn(4); }
  void TakeTurn(Host& host);
  void Load(Host& host);
  void Serve(Host& host);
  void Upkeep(Host& host);
  void KeepRole(Host& host);
  void StopFollowing(Host& host);
  void Drain(Host& host);
  void StepStreams();
  void AskRoles();
  void CloseStreams(const Host& host, absl::Duration noticed_at = {});
  void NoteHarm(Host& host, bool files);

  Run& run_;
  const ClusterSettings settings_;
  Checker checker_;
  EtcdModel etcd_;
  Network network_;
  std::deque<Host> hosts_;
  std::list<PeerStream> streams_;
  Hook hook_ = [](Host*) {};
  bool calm_ = false;
  bool writing_ = true;
  uint64_t steps_ = 0;
};

}  // namespace lapse::simulation
