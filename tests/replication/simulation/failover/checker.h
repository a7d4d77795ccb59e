#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "lapse/v1/admin.pb.h"
#include "node/core/session.h"
#include "tests/replication/simulation/run.h"

namespace lapse::simulation {

// Holds a cluster to the guarantees Loss, No silent loss, One writer, Fresh reads and Whole. It is
// told what clients and an operator saw, and which faults were injected. It never looks into a
// node, and knows no rule of elections, so it shares no mistake with them.
//
// Each write sets a key of its own, and is known by its number. Nodes are known by their names.
class Checker {
 public:
  struct Settings {
    absl::Duration max_loss;
    absl::Duration election_wait;
    // How far a node's clock may run from the true one.
    double slowest_clock_rate = 1;
    double fastest_clock_rate = 1;
  };
  // A GET of one write's key, which was answered.
  struct Read {
    size_t write = 0;
    absl::Duration sent_at;
    // The node said in ROLE that it is the primary, and the client asked for nothing else.
    bool on_primary = false;
    bool with_token = false;  // That of the write.
    std::optional<absl::Duration> max_staleness;
    bool found = false;
  };
  using Names = std::set<std::string>;

  Checker(Run& run, const Settings& settings) : run_(run), settings_(settings) {}

  static std::string KeyOf(size_t write);
  // Some writes are scripts, which set this key first. Empty for the others.
  static std::string FirstKeyOf(size_t write);
  size_t writes() const { return writes_.size(); }
  // Null unless the write was acknowledged.
  std::optional<Token> TokenOf(size_t write) const { return writes_[write].token; }

  // What clients see. Each is called when the reply arrives.
  size_t OnWriteSent();
  void OnAcknowledged(const std::string& node, size_t number, const Token& token);
  void OnConfirmedByAll(size_t number);
  void OnRead(const std::string& node, const Read& read);
  // These nodes all say in ROLE that they are the primary.
  void OnPrimaries(const Names& nodes);
  // A primary's reply to KEYS. Requires: it is called before any other reply of that epoch.
  void OnPrimaryKeys(const std::string& node, uint64_t epoch_number, std::string_view keys);
  void OnReplicaKeys(const std::string& node, std::string_view keys);

  // What an operator sees. `in_sync` is what the status showed until the election.
  void OnElection(const std::string& winner, const v1::Election& election, Names in_sync);
  // The node has begun a full sync from the primary of that epoch. `set_aside` is the dump of its
  // files, and `reported` says whether its status and metrics show any.
  void OnFullSync(const std::string& node, bool durable, uint64_t epoch_number,
                  std::string_view set_aside, bool reported);
  // The node has the same data as the primary.
  void OnConverged(const std::string& node, std::string_view set_aside);

  // The faults.
  void OnForce(const std::string& node) { forced_.insert(node); }
  // The primary has been stopped with etcd in reach.
  void OnCleanStop(const std::string& node, absl::Duration began_at, absl::Duration back_at);
  // Any fault that may keep a node from taking part in an election.
  void OnTrouble(const std::string& node);
  // Its data is gone, but for what OnKeysKept() will show. `files` means its set-aside files too.
  void OnDataLost(const std::string& node, bool files);
  void OnKeysKept(const std::string& node, std::string_view keys);
  // It is in a full sync, so that it has no whole copy of these writes.
  void OnSyncing(const std::string& node);

  // Whether an election was forced, or found every in-sync copy harmed.
  bool may_need_operator() const { return may_need_operator_; }
  // Whether each of these nodes was harmed, and more than a power cut was among the faults.
  bool HaveLostFiles(const Names& nodes) const;
  absl::Duration last_acknowledged_at() const { return last_acknowledged_at_; }

 private:
  using Keys = std::vector<bool>;  // By the write's number.
  struct Write {
    absl::Duration sent_at;
    std::optional<Token> token;  // Once it is acknowledged.
    // When it was acknowledged, or where no loss is allowed, first read on a primary.
    std::optional<absl::Duration> promised_at;
    bool confirmed_by_all = false;
    // The epoch whose primary was found to lack it, and when. 0 if the last primary has it.
    uint64_t lost_in = 0;
    absl::Duration lost_at;
    bool was_ever_lost = false;
    // The nodes that have shown it to a client, and those that have set it aside since.
    Names holders;
    Names keepers;
  };
  struct Election {
    std::string winner;
    v1::ElectionCause cause;
    absl::Duration time;
    Names in_sync;
    std::optional<Keys> keys;  // Its primary's first.
  };
  struct Harm {
    absl::Duration time;
    Keys kept;
  };
  struct CleanStop {
    std::string node;
    // No election before then may lose a write.
    absl::Duration awaited_until;
  };

  Keys ParseKeys(std::string_view text) const;
  // The same for a reply to KEYS, which must show no script in part.
  Keys ParseWholeKeys(const std::string& node, std::string_view text);
  bool AreHarmed(const Names& nodes) const;
  bool IsGoneFrom(const std::string& node, size_t number) const;
  // Whether it was in no in-sync copy at one of the elections since the last primary's.
  bool IsExcused(size_t number) const;
  void JudgeLoss(const std::string& node, const std::vector<size_t>& lost);
  void RequireSetAside(const std::string& node, uint64_t epoch_number, std::string_view set_aside,
                       bool reported);

  Run& run_;
  const Settings settings_;
  std::vector<Write> writes_;
  std::map<uint64_t, Election> elections_;  // By epoch number, as are the next two.
  std::map<uint64_t, absl::Duration> first_acknowledged_at_;
  std::map<uint64_t, std::string> writers_;
  // The last primary whose keys were seen.
  uint64_t last_epoch_ = 0;
  std::string last_primary_;
  absl::Duration last_acknowledged_at_;
  // Each missed an old write, so it was stale unless the next primary's keys lack that too.
  std::vector<std::pair<std::string, Read>> doubtful_reads_;

  Names forced_;
  std::optional<CleanStop> clean_stop_;
  absl::Duration clean_stop_began_at_;
  std::map<std::string, Harm> harms_;  // The latest of each node.
  bool were_files_lost_ = false;
  bool may_need_operator_ = false;
};

}  // namespace lapse::simulation
