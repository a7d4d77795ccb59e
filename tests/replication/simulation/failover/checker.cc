#include "tests/replication/simulation/failover/checker.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace lapse::simulation {
namespace {

// By v1::ElectionCause.
constexpr std::array kElectionEvents{"",
                                     "first election",
                                     "election on a lapse",
                                     "election on a resignation",
                                     "election on a restart",
                                     "planned switch",
                                     "forced election",
                                     "election of the longest log"};

// A failure begins with the guarantee that is broken.
constexpr const char* kLoss = "Loss:";
constexpr const char* kSilentLoss = "No silent loss:";
constexpr const char* kOneWriter = "One writer:";
constexpr const char* kFreshReads = "Fresh reads:";
constexpr const char* kWhole = "Whole:";

bool HasKey(const std::vector<bool>& keys, size_t number) {
  return number < keys.size() && keys[number];
}

}  // namespace

std::string Checker::KeyOf(size_t write) { return absl::StrCat("<", write, ">"); }

std::string Checker::FirstKeyOf(size_t write) {
  return write % 16 == 5 ? absl::StrCat("<", write, "+first>") : "";
}

Checker::Keys Checker::ParseWholeKeys(const std::string& node, std::string_view text) {
  Keys keys = ParseKeys(text);
  std::vector<int> parts(keys.size());
  for (const absl::string_view key : absl::StrSplit(ToAbsl(text), '<')) {
    size_t number = 0;
    if (std::from_chars(key.begin(), key.end(), number).ec == std::errc()) ++parts.at(number);
  }
  for (size_t number = 0; number < keys.size(); ++number) {
    if (!keys[number] || FirstKeyOf(number).empty()) continue;
    run_.Count(node, "whole script seen");
    run_.Require(parts[number] == 2, kWhole, node, " has half of the script ", KeyOf(number));
  }
  return keys;
}

Checker::Keys Checker::ParseKeys(std::string_view text) const {
  Keys keys(writes_.size());
  for (size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<', at + 1)) {
    size_t number = 0;
    std::from_chars(text.data() + at + 1, text.data() + text.size(), number);
    keys.at(number) = true;
  }
  return keys;
}

size_t Checker::OnWriteSent() {
  writes_.emplace_back().sent_at = run_.now();
  return writes_.size() - 1;
}

void Checker::OnAcknowledged(const std::string& node, size_t number, const Token& token) {
  const uint64_t epoch_number = token.epoch_number;
  run_.Count(node, "write acknowledged");
  Write& write = writes_[number];
  write.token = token;
  last_acknowledged_at_ = run_.now();
  write.promised_at = write.promised_at.value_or(run_.now());
  write.holders.insert(node);

  const std::string& writer = writers_.try_emplace(epoch_number, node).first->second;
  run_.Require(writer == node, kOneWriter, node, " and ", writer, " write in epoch ", epoch_number);
  first_acknowledged_at_.try_emplace(epoch_number, run_.now());
  for (const auto& [epoch, time] : first_acknowledged_at_) {
    run_.Require(epoch <= epoch_number || time > write.sent_at, kOneWriter, node, " acknowledges ",
                 KeyOf(number), ", which was sent after epoch ", epoch,
                 " had acknowledged a write");
  }
  // A reply may come after the next primary has begun, which must then have the write.
  bool is_next = true;
  for (auto at = elections_.upper_bound(epoch_number); at != elections_.end(); ++at) {
    const bool lacks = at->second.keys && !HasKey(*at->second.keys, number);
    run_.Require(!std::exchange(is_next, false) || !lacks, kOneWriter, node, " acknowledges ",
                 KeyOf(number), " after epoch ", at->first, " has gone on without it");
    if (!lacks || write.lost_in != 0) continue;
    write.lost_in = at->first;
    write.lost_at = run_.now();
    write.was_ever_lost = true;
  }
}

void Checker::OnConfirmedByAll(size_t number) {
  run_.Count(KeyOf(number), "write confirmed by every replica");
  writes_[number].confirmed_by_all = true;
}

void Checker::OnRead(const std::string& node, const Read& read) {
  Write& write = writes_[read.write];
  const std::string key = KeyOf(read.write);
  const auto lacks_write_of = [&](absl::Duration time) {
    return !read.found && write.promised_at && *write.promised_at < time && !write.was_ever_lost;
  };
  if (read.on_primary) {
    run_.Count(node, "read on a primary");
    run_.Require(!lacks_write_of(read.sent_at), kFreshReads, node,
                 " calls itself the primary, and lacks ", key);
    run_.Require(!read.found || write.lost_in == 0 || write.lost_at >= read.sent_at, kFreshReads,
                 node, " calls itself the primary, and shows ", key, ", which epoch ",
                 write.lost_in, " lacks");
    if (read.found && settings_.max_loss == absl::ZeroDuration()) {
      write.promised_at = write.promised_at.value_or(run_.now());
    }
  }
  if (read.with_token) {
    run_.Count(node, "read with a token");
    run_.Require(read.found, kFreshReads, node, " accepts the token of ", key, ", and lacks it");
  }
  if (read.max_staleness) {
    run_.Count(node, "read with a staleness limit");
    if (lacks_write_of(read.sent_at - *read.max_staleness / settings_.slowest_clock_rate)) {
      doubtful_reads_.emplace_back(node, read);
    }
  }
  if (read.found) write.holders.insert(node);
}

void Checker::OnPrimaries(const Names& nodes) {
  run_.Require(nodes.size() <= 1, kOneWriter, absl::StrJoin(nodes, " and "),
               " call themselves the primary");
}

void Checker::OnPrimaryKeys(const std::string& node, uint64_t epoch_number, std::string_view keys) {
  const auto election = elections_.find(epoch_number);
  const bool was_elected = election != elections_.end() && election->second.winner == node;
  run_.Require(was_elected && epoch_number >= last_epoch_, kOneWriter, node, " leads epoch ",
               epoch_number, was_elected ? " after a later one" : " unelected");
  if (!run_.failure().empty()) return;

  const Keys present = ParseWholeKeys(node, keys);
  std::vector<size_t> lost;
  for (size_t number = 0; number < writes_.size(); ++number) {
    Write& write = writes_[number];
    if (present[number]) {
      write.lost_in = 0;
      write.holders.insert(node);
    } else if (write.promised_at && write.lost_in == 0) {
      lost.push_back(number);
      write.lost_in = epoch_number;
      write.lost_at = run_.now();
      write.was_ever_lost = true;
    }
  }
  JudgeLoss(node, lost);
  for (const auto& [reader, read] : std::exchange(doubtful_reads_, {})) {
    run_.Require(writes_[read.write].was_ever_lost, kFreshReads, reader, " lacked ",
                 KeyOf(read.write), " at ", absl::FormatDuration(read.sent_at),
                 " in a read with a staleness limit of ",
                 absl::FormatDuration(*read.max_staleness));
  }
  if (!election->second.keys) election->second.keys = present;
  if (epoch_number > last_epoch_) clean_stop_.reset();
  last_epoch_ = epoch_number;
  last_primary_ = node;
}

void Checker::OnReplicaKeys(const std::string& node, std::string_view keys) {
  const Keys present = ParseWholeKeys(node, keys);
  for (size_t number = 0; number < writes_.size(); ++number) {
    if (present[number]) writes_[number].holders.insert(node);
  }
}

bool Checker::AreHarmed(const Names& nodes) const {
  const auto is_harmed = [&](const std::string& node) { return harms_.contains(node); };
  return !nodes.empty() && std::ranges::all_of(nodes, is_harmed);
}

bool Checker::HaveLostFiles(const Names& nodes) const {
  return were_files_lost_ && AreHarmed(nodes);
}

bool Checker::IsGoneFrom(const std::string& node, size_t number) const {
  const auto harm = harms_.find(node);
  return harm != harms_.end() && writes_[number].sent_at <= harm->second.time &&
         !HasKey(harm->second.kept, number);
}

bool Checker::IsExcused(size_t number) const {
  const auto is_gone = [&](const std::string& node) { return IsGoneFrom(node, number); };
  return std::any_of(elections_.upper_bound(last_epoch_), elections_.end(), [&](const auto& entry) {
    const Election& election = entry.second;
    return election.cause == v1::ELECTION_CAUSE_FORCED ||
           std::ranges::all_of(election.in_sync, is_gone);
  });
}

void Checker::JudgeLoss(const std::string& node, const std::vector<size_t>& lost) {
  const auto since = elections_.upper_bound(last_epoch_);
  const bool planned = std::all_of(since, elections_.end(), [](const auto& entry) {
    return entry.second.cause == v1::ELECTION_CAUSE_PLANNED;
  });
  const bool awaited = clean_stop_ && since != elections_.end() &&
                       elections_.rbegin()->second.time < clean_stop_->awaited_until;
  absl::Duration first = absl::InfiniteDuration();
  absl::Duration last = -absl::InfiniteDuration();
  for (const size_t number : lost) {
    const Write& write = writes_[number];
    const std::string key = KeyOf(number);
    run_.Trace(node, "lacks ", key, ", promised at ", *write.promised_at);
    if (IsExcused(number)) {
      run_.Count(key, "write lost with an excuse");
      continue;
    }
    run_.Count(key, "write lost within the bound");
    run_.Require(!planned, kLoss, node, " lacks ", key,
                 since == elections_.end() ? " with no election" : " after a planned switch");
    run_.Require(settings_.max_loss > absl::ZeroDuration(), kLoss, node, " lacks ", key,
                 write.token ? ", which was acknowledged" : ", which a read has shown",
                 ", though no loss is allowed");
    // A winner that was elected and never led may have taken the wait's place.
    const bool follows_stop = awaited && std::next(since) == elections_.end();
    run_.Require(!follows_stop || IsGoneFrom(clean_stop_->node, number), kLoss, node, " lacks ",
                 key, " after a clean stop of ", last_primary_);
    run_.Require(!write.confirmed_by_all || IsGoneFrom(node, number), kLoss, node, " lacks ", key,
                 ", which every replica confirmed");
    first = std::min(first, *write.promised_at);
    last = std::max(last, *write.promised_at);
  }
  run_.Require(last - first <= settings_.max_loss / settings_.slowest_clock_rate, kLoss, node,
               " lacks writes that span ", absl::FormatDuration(last - first), ", and ",
               absl::FormatDuration(settings_.max_loss), " is allowed");
}

void Checker::OnElection(const std::string& winner, const v1::Election& election, Names in_sync) {
  run_.Count(winner, kElectionEvents.at(election.cause()));
  run_.Trace(winner, election.reason(), "; in sync were ", absl::StrJoin(in_sync, " "));
  const bool forced = election.cause() == v1::ELECTION_CAUSE_FORCED;
  run_.Require(!forced || forced_.contains(winner), kLoss, winner, " wins by force, unasked");
  // With no list, the one copy that is known is the last primary's.
  if (in_sync.empty() && last_epoch_ != 0) in_sync.insert(last_primary_);
  may_need_operator_ = may_need_operator_ || forced || AreHarmed(in_sync);
  elections_[election.epoch_number()] = {winner, election.cause(), run_.now(), std::move(in_sync)};
}

void Checker::RequireSetAside(const std::string& node, uint64_t epoch_number,
                              std::string_view set_aside, bool reported) {
  const Keys filed = ParseKeys(set_aside);
  for (size_t number = 0; number < writes_.size(); ++number) {
    Write& write = writes_[number];
    run_.Require(filed[number] || !write.keepers.contains(node), kSilentLoss, node, " had set ",
                 KeyOf(number), " aside, and has it no more");
    // Only the keys of that very primary show what it lacks.
    const bool drops = epoch_number == last_epoch_ && write.lost_in != 0;
    if (!write.token || !(drops || (filed[number] && reported)) || write.holders.erase(node) == 0) {
      continue;
    }
    run_.Count(node, "acknowledged write set aside");
    run_.Require(filed[number], kSilentLoss, node, " drops ", KeyOf(number),
                 " and has not set it aside");
    run_.Require(reported, kSilentLoss, node, " drops ", KeyOf(number), " and does not say so");
    write.keepers.insert(node);
  }
}

void Checker::OnFullSync(const std::string& node, bool durable, uint64_t epoch_number,
                         std::string_view set_aside, bool reported) {
  RequireSetAside(node, epoch_number, set_aside, reported);
  // What else it drops, the primary has. Files stay until the sync is whole.
  if (durable) return;
  for (Write& write : writes_) write.holders.erase(node);
}

void Checker::OnConverged(const std::string& node, std::string_view set_aside) {
  RequireSetAside(node, last_epoch_, set_aside, true);
}

void Checker::OnCleanStop(const std::string& node, absl::Duration began_at,
                          absl::Duration back_at) {
  if (node != last_primary_ || elections_.rbegin()->first != last_epoch_) return;
  run_.Count(node, "clean stop of the primary");
  // It also has to load its files and register.
  constexpr absl::Duration kStartTime = absl::Seconds(2);
  clean_stop_began_at_ = began_at;
  const absl::Duration deadline = began_at + settings_.election_wait / settings_.fastest_clock_rate;
  clean_stop_ = {node, back_at + kStartTime < deadline ? absl::InfiniteDuration() : deadline};
}

void Checker::OnTrouble(const std::string& node) {
  if (!clean_stop_ || clean_stop_->node != node) return;
  clean_stop_->awaited_until =
      clean_stop_began_at_ + settings_.election_wait / settings_.fastest_clock_rate;
}

void Checker::OnDataLost(const std::string& node, bool files) {
  harms_[node] = {run_.now(), {}};
  if (!files) return;
  were_files_lost_ = true;
  for (Write& write : writes_) write.keepers.erase(node);
}

void Checker::OnKeysKept(const std::string& node, std::string_view keys) {
  const Keys& kept = harms_.at(node).kept = ParseWholeKeys(node, keys);
  for (size_t number = 0; number < writes_.size(); ++number) {
    if (!kept[number]) writes_[number].holders.erase(node);
  }
}

void Checker::OnSyncing(const std::string& node) { harms_[node] = {run_.now(), {}}; }

}  // namespace lapse::simulation
