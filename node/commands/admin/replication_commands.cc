#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/commands/admin/families.h"
#include "node/commands/connection/connections.h"
#include "node/exec/call.h"
#include "node/exec/former_primary.h"
#include "node/exec/read_bounds.h"
#include "replication/format/history.h"

namespace lapse {
namespace {

void Role(Call& call) {
  Node& node = NodeOf(call);
  const auto sequence = static_cast<int64_t>(node.applied_sequence());
  if (const std::optional<PrimaryAddress> primary = node.roles().ShownPrimary()) {
    const bool connected = node.links().upstream().connected;
    call.reply.Array(5);
    call.reply.Bulk("slave");
    call.reply.Bulk(primary->host);
    call.reply.Integer(primary->resp_port.value_or(primary->grpc_port));
    const char* connected_state = node.loading() ? "sync" : "connected";
    call.reply.Bulk(connected ? connected_state : "connect");
    return call.reply.Integer(sequence);
  }
  std::vector<Links::Replica> replicas = node.links().replicas();
  std::erase_if(replicas, [](const Links::Replica& replica) { return replica.progress.loading; });
  call.reply.Array(3);
  call.reply.Bulk("master");
  call.reply.Integer(sequence);
  call.reply.Array(replicas.size());
  for (const Links::Replica& replica : replicas) {
    call.reply.Array(3);
    call.reply.Bulk(replica.host);
    call.reply.Bulk(absl::StrCat(replica.resp_port));
    call.reply.Bulk(absl::StrCat(replica.progress.applied_sequence));
  }
}

// Naming the elected primary changes no role, but lets that node's data replace this one's.
void ReplicaOfElected(const Call& call, const std::optional<PrimaryAddress>& asked) {
  const std::string elected = call.core.options().primary.value_or(PrimaryAddress()).ToString();
  if (asked && asked->ToString() == elected) {
    if (!call.core.links().upstream_connected()) call.core.roles().may_be_wiped() = true;
    return call.reply.Ok();
  }
  call.Fail(absl::StrCat("ERR etcd chooses the primary: change it with lapse promote",
                         elected.empty() ? "" : ", or accept it with REPLICAOF grpc://", elected));
}

void ReplicaOf(Call& call) {
  if (call.arguments.size() > 3) return call.FailArity();
  Node& node = NodeOf(call);
  Options asked;
  const std::string address = absl::StrCat(
      ToAbsl(call.arguments[1]), " ", call.arguments.size() == 3 ? ToAbsl(call.arguments[2]) : "");
  const absl::Status parsed = FindOption("replicaof")->value.parse(address, asked);
  if (!parsed.ok()) return call.Fail(absl::StrCat("ERR ", parsed.message()));
  // As an option, a blank value means the same as NO ONE.
  if (!asked.primary && !call.Is(1, "no")) return call.Fail(kSyntaxError);
  if (node.options().uses_etcd()) return ReplicaOfElected(call, asked.primary);
  if (!call.session.parking && asked.primary && asked.primary == node.options().primary &&
      node.links().upstream_connected()) {
    return call.reply.Status("OK Already connected to specified master");
  }
  const std::optional<absl::Status> changed =
      call.Await(node.roles().changes(),
                 [&node, primary = asked.primary] { return node.roles().Change(primary); });
  if (!changed) return;
  if (call.session.client != nullptr) call.session.client->OnOwnChangeOfRole();
  if (!changed->ok()) {
    return call.Fail({v1::ERROR_REASON_ROLE_UNCHANGED,
                      absl::StrCat("ERR the role stays: ", changed->message())});
  }
  call.reply.Ok();
}

void Wait(Call& call) {
  // A gRPC client that has gone is not noticed, so its wait must end by itself.
  constexpr absl::Duration kLongestStatelessWait = absl::Minutes(1);
  Node& node = NodeOf(call);
  if (!node.has_latest_writes()) {
    return call.Fail(call.session.parking ? kRoleChanged
                                          : "ERR WAIT cannot be used with replica instances.");
  }
  const std::optional<int64_t> wanted = call.IntegerAt(1);
  if (!wanted) return;
  const std::optional<int64_t> timeout_ms =
      call.IntegerAt(2, INT64_MIN, "ERR timeout is not an integer or out of range");
  if (!timeout_ms) return;
  if (*timeout_ms < 0) return call.Fail("ERR timeout is negative");
  Token& token = call.session.last_write;
  if (token.empty() && call.session.stateless) token = Token::Of(node.Header().position());
  if (!token.empty() &&
      node.journal().lineage().FitOf(token.As<v1::Position>()) != Lineage::Fit::kOn) {
    return FailLost(call, token);
  }
  const auto confirmed = static_cast<int64_t>(node.links().CountConfirmed(token.sequence));
  absl::Duration patience =
      *timeout_ms == 0 ? absl::InfiniteDuration() : absl::Milliseconds(*timeout_ms);
  if (call.session.stateless) patience = std::min(patience, kLongestStatelessWait);
  if (confirmed >= *wanted || !call.Wait(WaitReason::kConfirmation, patience)) {
    return call.reply.Integer(confirmed);
  }
  call.session.parking->endless = patience > kLongestStatelessWait;
}

void Position(Call& call) {
  const Token& written = call.session.last_write;
  call.reply.Bulk(FormatToken(
      written.empty() ? call.core.journal().lineage().AuthorOf(call.core.applied_sequence())
                      : written.As<v1::Position>()));
}

constexpr std::string_view kUseBound = "set `bound` in the request instead";

void After(Call& call) {
  if (!CheckStateful(call, kUseBound)) return;
  const std::optional<v1::Position> position =
      call.Is(1, "none") ? v1::Position() : ParseToken(call.arguments[1]);
  if (!position) {
    return call.Fail(
        absl::StrCat("ERR '", call.Excerpt(1), "' is not a token, as LAPSE.POSITION returns"));
  }
  call.session.bound.after = Token::Of(*position);
  call.reply.Ok();
}

void Staleness(Call& call) {
  if (!CheckStateful(call, kUseBound)) return;
  std::optional<absl::Duration> limit;
  if (call.Is(1, "none")) {
    limit = absl::InfiniteDuration();
  } else if (!call.Is(1, "default")) {
    const std::optional<int64_t> ms =
        call.IntegerAt(1, 0, "ERR the limit must be milliseconds from 0 up, NONE or DEFAULT");
    if (!ms) return;
    limit = absl::Milliseconds(*ms);
  }
  call.session.bound.max_staleness = limit;
  call.reply.Ok();
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kReplicationCommands = std::to_array<Command>({
    {"role", 1, kAlways, kNone, Role, "", "Reports the role, the position and the links.",
     kNoScript | kRunsLast | kFast | kAdmin | kWhileBusy},
    {"replicaof", -2, kAlways, kNone, ReplicaOf, "host port|grpc://host:port|NO ONE",
     "Follows another node, whose data replaces this one's if need be, or becomes a primary.",
     kNoScript | kRunsLast | kAdmin},
    {"slaveof", -2, kAlways, kNone, ReplicaOf, "host port|NO ONE", "The old name of REPLICAOF.",
     kNoScript | kRunsLast | kAdmin},
    {"wait", 3, kRead, kNone, Wait, "replicas timeout-ms",
     "Waits until that many direct replicas have applied the connection's writes, and returns how "
     "many have. A timeout of 0 is none.",
     0, Command::Group::kConnection},
    {"lapse.position", 1, kRead, kNone, Position, "",
     "Returns a token for the connection's last write, or else for the node's position.",
     kRunsLast | kFast, Command::Group::kConnection},
    {"lapse.after", 2, kAlways, kNone, After, "token|NONE",
     "Makes the connection's reads see all that was written up to the token.",
     kNoScript | kFast | kWhileBusy, Command::Group::kConnection},
    {"lapse.staleness", 2, kAlways, kNone, Staleness, "ms|NONE|DEFAULT",
     "Makes the connection's reads see all that the primary had that long before them.",
     kNoScript | kFast | kWhileBusy, Command::Group::kConnection},
});

}  // namespace

std::span<const Command> ReplicationCommands() { return kReplicationCommands; }

}  // namespace lapse
