#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/cpp/rpc/connection.h"
#include "client/cpp/rpc/exchange.h"
#include "client/cpp/rpc/instant.h"
#include "lapse/types.h"

namespace lapse::v1 {
class DiscoverResponse;
}  // namespace lapse::v1

namespace lapse::sdk::internal {

class Batcher;

// One address, and what was last heard from it.
struct Member {
  bool reachable() const { return probed && error.ok(); }

  std::shared_ptr<Connection> connection;
  bool probed = false;
  absl::Status error;
  // The last probe failed. A call that fails sets only `error`.
  bool probe_failed = false;

  std::string run_id;
  bool primary = false;
  uint64_t epoch_number = 0;
  uint64_t epoch_id = 0;
  bool uses_etcd = false;
  bool serving = false;
  bool linked = false;  // Of a replica: it hears from the node that it follows.
  size_t max_message_bytes = 0;
  Instant heard_at;

  // The router's.
  Batcher* reads = nullptr;
  Batcher* writes = nullptr;
  Instant behind_until;
};

// Finds a cluster's nodes by asking each for its neighbours, and keeps asking. It needs the lock
// of its queue.
class Discovery {
 public:
  using MemberPtr = std::shared_ptr<Member>;
  enum class CommandKind : uint8_t { kRead, kWrite, kOther };

  // With `only_first`, that address counts as the primary whatever it is, and no other is sought.
  Discovery(EventQueue& queue, std::shared_ptr<const Access> access,
            const std::vector<std::string>& addresses, bool only_first);
  ~Discovery();

  // Null if there is none to be reached.
  const MemberPtr& primary() const { return primary_; }
  // Those that may be read from.
  const std::vector<MemberPtr>& replicas() const { return replicas_; }
  // Why there is no primary. UNAUTHENTICATED if waiting will not help.
  const absl::Status& trouble() const { return trouble_; }
  // Whether any of the above may have changed since the last call.
  bool TakeChange() { return std::exchange(changed_, false); }

  // False until a node has listed its commands.
  bool knows_commands() const { return !command_kinds_.empty(); }
  CommandKind KindOf(const std::string& command) const;

  // What calls have shown.
  void NoteUse() { used_ = true; }
  void NoteRole(Member& member, bool primary, const Position& position);
  void NoteFailure(Member& member, const absl::Status& error);
  // Asks every node again soon, with a backoff.
  void Hurry();

  // Starts and times out probes. Returns when it is next due.
  Instant Tick(Instant now);

 private:
  class Prober;

  void Add(const std::string& address, bool given);
  void Learn(Member& member, const v1::DiscoverResponse& response);
  void Elect();
  bool StaysWithLastPrimary() const;
  absl::Status Diagnose() const;

  EventQueue& queue_;
  const std::shared_ptr<const Access> access_;
  const bool only_first_;
  std::vector<std::unique_ptr<Prober>> probers_;  // Those of the given addresses come first.
  std::map<std::string, CommandKind, std::less<>> command_kinds_;
  bool used_ = false;
  // The first primary to answer may be a deposed one, so the others get until then.
  Instant settles_at_ = kNever;
  bool settled_ = false;

  MemberPtr primary_;
  MemberPtr last_primary_;  // The last that was not null.
  std::vector<MemberPtr> replicas_;
  absl::Status trouble_;
  bool changed_ = false;
};

}  // namespace lapse::sdk::internal
