#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "node/failover/etcd.h"
#include "node/failover/roster.h"
#include "tests/replication/simulation/run.h"

namespace lapse::simulation {

// An etcd cluster, whose clock is the true one. Calls to it never fail, and take no time.
class EtcdModel final : public Etcd {
 public:
  using Watcher = std::function<void(const Roster& before, const Roster& after)>;

  EtcdModel(Run& run, Watcher watcher) : run_(run), watcher_(std::move(watcher)) {}

  absl::StatusOr<int64_t> GrantLease(absl::Duration ttl) override;
  absl::StatusOr<Renewal> RenewLease(int64_t lease) override;
  absl::Status RevokeLease(int64_t lease) override;
  absl::StatusOr<Contents> Read() override;
  absl::Status Commit(const Change& change) override;

  // Lets leases lapse, and makes the calls that were held up. Call it whenever time has passed.
  void Tick();
  void Delay(absl::Duration time, std::function<void()> call);
  // It has no leader for `time`. The next one starts every lease afresh.
  void LoseLeader(absl::Duration time);
  // No node can reach it for `time`, and the leases run on.
  void BecomeUnreachable(absl::Duration time);
  // Ends a lease that has time left, as etcd 3.4.30 does after its leader has stalled.
  void RevokeEarly(uint64_t node_id);
  void Heal();

  bool down() const { return run_.now() < down_until_; }
  bool reachable() const { return !down() && run_.now() >= unreachable_until_; }
  uint64_t early_revocations() const { return early_revocations_; }
  uint64_t term() const { return term_; }
  const Roster& roster() const { return roster_; }

 private:
  struct Value {
    Entry entry;
    int64_t put_at_revision;
  };
  struct Grant {
    absl::Duration ttl;
    absl::Duration ends_at;
  };

  void Publish();

  Run& run_;
  const Watcher watcher_;
  std::map<std::string, Value> keys_;
  std::map<int64_t, Grant> leases_;
  std::multimap<absl::Duration, std::function<void()>> delayed_;
  int64_t last_lease_ = 0;
  int64_t revision_ = 1;
  uint64_t term_ = 1;
  uint64_t early_revocations_ = 0;
  absl::Duration down_until_;
  absl::Duration unreachable_until_;
  Roster roster_;
};

// One node's way to etcd, on which calls take time and go wrong.
class EtcdLine final : public Etcd {
 public:
  // Each lasts until that time.
  struct Faults {
    absl::Duration cut;
    absl::Duration flaky;
    // Commits fail and are made late, while other calls work.
    absl::Duration late_commits;
    // Renewals reach a leader that does not know it is deposed.
    absl::Duration misled;
  };
  // Lets the rest of the world go on for at least that long.
  using Wait = std::function<void(absl::Duration)>;

  EtcdLine(Run& run, EtcdModel& etcd, std::string name, Wait wait)
      : run_(run), etcd_(etcd), name_(std::move(name)), wait_(std::move(wait)) {}

  absl::StatusOr<int64_t> GrantLease(absl::Duration ttl) override;
  absl::StatusOr<Renewal> RenewLease(int64_t lease) override;
  absl::Status RevokeLease(int64_t lease) override;
  absl::StatusOr<Contents> Read() override;
  absl::Status Commit(const Change& change) override;

  Faults& faults() { return faults_; }
  bool open() const { return etcd_.reachable() && run_.now() >= faults_.cut; }
  bool committing() const { return committing_; }
  // How many calls have failed.
  uint64_t failures() const { return failures_; }

 private:
  template <typename Call>
  auto Send(const Call& call) -> decltype(call());

  Run& run_;
  EtcdModel& etcd_;
  const std::string name_;
  const Wait wait_;
  Faults faults_;
  absl::Duration ttl_;
  uint64_t failures_ = 0;
  bool committing_ = false;
};

}  // namespace lapse::simulation
