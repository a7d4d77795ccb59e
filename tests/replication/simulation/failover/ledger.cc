#include "tests/replication/simulation/failover/ledger.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"

namespace lapse::simulation {
namespace {

// By v1::ElectionCause.
constexpr std::array kElectionEvents{"",
                                     "first election",
                                     "election on a lapse",
                                     "election on a resignation",
                                     "election on a restart",
                                     "planned switch",
                                     "forced election"};

bool MayWin(const Roster::Member& member) {
  return !member.registration.loading() && member.member().priority() > 0 &&
         member.ballot().trouble().empty();
}

}  // namespace

size_t Ledger::OnWrite(const std::string& key, const Token& token, absl::Duration sent_at) {
  writes_.push_back({key, token.epoch_number, {token.epoch_id, token.sequence}, sent_at});
  return writes_.size() - 1;
}

void Ledger::OnAcknowledged(const Host& primary, size_t number) {
  Write& write = writes_[number];
  run_.Count(primary.name, "write acknowledged");
  write.acknowledged = true;
  first_acknowledged_at_.try_emplace(write.epoch_number, run_.now());
  for (const auto& [epoch, time] : first_acknowledged_at_) {
    run_.Require(epoch <= write.epoch_number || time > write.sent_at, primary.name, "acknowledges ",
                 write.key, ", which was sent after epoch ", epoch, " had acknowledged a write");
  }
  run_.Require(write.lost_after != write.epoch_number, primary.name, "acknowledges ", write.key,
               " after epoch ", write.lost_in, " has gone on without it");
}

void Ledger::OnWait(Host& primary, size_t number, size_t confirmed, const Roster& roster) {
  std::set<uint64_t> linked;
  for (const Links::Replica& replica : primary.node().links().replicas()) {
    linked.insert(replica.node_id);
  }
  const auto is_counted = [&](const Roster::Member& member) {
    return member.registration.node_id() == primary.node().id() ||
           linked.contains(member.registration.node_id());
  };
  if (confirmed == 0 || confirmed < linked.size()) return;
  if (!std::ranges::all_of(roster.members, is_counted)) return;
  run_.Count(primary.name, "write confirmed by every live replica");
  writes_[number].confirmers = linked;
}

void Ledger::OnBlackout(const Roster& roster, absl::Duration patience) {
  if (roster.primary() == nullptr) return;
  awaited_ = roster.primary()->address();
  awaited_until_ = run_.now() + patience;
}

Host* Ledger::HostOf(const Roster::Member& member) {
  for (Host& host : hosts_) {
    if (host.running && host.node().id() == member.registration.node_id()) return &host;
  }
  return nullptr;
}

void Ledger::OnChange(const Roster& before, const Roster& after) {
  run_.Require(after.epoch_number() >= before.epoch_number(), "etcd", "goes back an epoch");
  if (after.epoch_number() > before.epoch_number()) {
    const v1::Election& election = *after.epoch.elections().rbegin();
    run_.Count(election.winner(), kElectionEvents.at(election.cause()));
    const bool planned = election.cause() == v1::ELECTION_CAUSE_PLANNED;
    const bool forced = election.cause() == v1::ELECTION_CAUSE_FORCED;
    run_.Require(planned || !before.has_primary(), election.winner(), "is elected out of turn");
    // A winner that has died will never lead.
    if (Host* winner = HostOf(*after.primary())) {
      JudgeLosses(*winner, before, election);
      if (!planned && !forced && winner->stored_origin == 0) JudgeEmptyWinner(*winner, before);
      const Roster::Member* awaited = before.At(awaited_);
      const bool is_back = awaited != nullptr &&
                           (!awaited->registration.loading() || awaited->registration.has_ballot());
      run_.Require(forced || is_back || run_.now() >= awaited_until_, winner->name,
                   "does not wait for ", awaited_, " after a restart of all");
    }
    awaited_until_ = {};
    if (forced) listed_.clear();
  }
  for (const v1::EpochMember& member : after.epoch.members()) {
    listed_.insert(std::stol(member.address().substr(member.address().rfind(':') + 1)));
  }
}

void Ledger::JudgeLosses(Host& winner, const Roster& before, const v1::Election& election) {
  const bool forced = election.cause() == v1::ELECTION_CAUSE_FORCED;
  for (Write& write : writes_) {
    if (write.lost_in != 0 || winner.Holds(write.record)) continue;
    write.lost_in = election.epoch_number();
    write.lost_after = before.epoch_number();
    if (write.acknowledged) run_.Count(write.key, "acknowledged write lost");
    run_.Require(election.cause() != v1::ELECTION_CAUSE_PLANNED, winner.name, "lacks ", write.key,
                 " in a planned switch");
    for (const Roster::Member& member : before.members) {
      Host* rival = HostOf(member);
      if (forced || rival == nullptr || !MayWin(member)) continue;
      run_.Require(!write.confirmers.contains(member.registration.node_id()), winner.name,
                   "wins without ", write.key, ", which every live replica confirmed");
      run_.Require(!rival->Holds(write.record), winner.name, "wins without ", write.key, ", which ",
                   rival->name, " has");
    }
  }
}

void Ledger::JudgeEmptyWinner(const Host& winner, const Roster& before) {
  run_.Count(winner.name, "empty node elected");
  // Such a node has seen the cluster empty, and cannot know what an absent primary took since.
  const bool seemed_empty = std::ranges::any_of(
      hosts_, [](const Host& host) { return host.has_served && host.stored_origin == 0; });
  for (const Host& host : hosts_) {
    const uint64_t origin = before.epoch.origin();
    if (host.stored_origin == 0 || (origin != 0 && origin != host.stored_origin)) continue;
    const bool votes = std::ranges::any_of(before.members, [&](const Roster::Member& member) {
      return HostOf(member) == &host && !member.registration.loading();
    });
    const bool is_known = host.durable && listed_.contains(host.grpc_port);
    run_.Require(!votes && (seemed_empty || !is_known), winner.name,
                 "is empty, and wins over the data of ", host.name);
  }
}

std::vector<size_t> Ledger::AtStake(Host& replica) {
  std::vector<size_t> at_stake;
  const uint64_t trimmed = replica.node().log().files().start().sequence;
  for (size_t number = 0; number < writes_.size(); ++number) {
    const Authorship record = writes_[number].record;
    if (record.sequence > trimmed && replica.Holds(record) && !replica.upstream->Expects(record)) {
      at_stake.push_back(number);
    }
  }
  return at_stake;
}

void Ledger::OnFullSync(Host& replica, const std::vector<size_t>& at_stake) {
  for (const size_t number : at_stake) {
    if (replica.Holds(writes_[number].record)) continue;  // The sync did not begin.
    if (writes_[number].acknowledged) run_.Count(replica.name, "acknowledged write set aside");
    set_aside_[&replica].push_back(number);
  }
  if (!replica.durable) {
    for (Write& write : writes_) write.confirmers.erase(replica.node().id());
  }
  CheckSetAside(replica);
}

void Ledger::CheckSetAside(Host& host) {
  const std::string dump = host.DumpSetAside();
  for (const size_t number : set_aside_[&host]) {
    run_.Require(absl::StrContains(dump, writes_[number].key), host.name, "has dropped ",
                 writes_[number].key, " and has not set it aside");
  }
}

void Ledger::CheckWriters(const Roster& roster) {
  int writers = 0;
  for (Host& host : hosts_) {
    if (!host.leads()) continue;
    run_.Require(++writers == 1, host.name, "is a second writer");
    run_.Require(roster.primary() != nullptr &&
                     roster.primary()->registration.node_id() == host.node().id() &&
                     roster.epoch_number() == host.node().Header().position().epoch_number(),
                 host.name, "may write, though etcd does not name it for that epoch");
  }
}

void Ledger::CheckData(Host& primary) {
  const Keyspace data = primary.memory.Contents();
  for (const Write& write : writes_) {
    run_.Require(!write.acknowledged || write.lost_in != 0 || data.contains({0, write.key}),
                 primary.name, "leads without ", write.key);
  }
}

}  // namespace lapse::simulation
