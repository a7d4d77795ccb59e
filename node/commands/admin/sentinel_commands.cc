// The commands by which Redis clients ask a Sentinel where the primary is.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "node/assembly/node.h"
#include "node/commands/admin/families.h"
#include "node/exec/call.h"
#include "node/sentinel/sentinel.h"

namespace lapse {
namespace {

// They are in Redis's order, since Predis goes by their places.
class InstanceFields {
 public:
  InstanceFields(const Call& call, const Topology::Instance& instance, const char* role,
                 bool objectively_down = false)
      : now_(call.core.clock().Monotonic()) {
    Add("name", instance.name);
    Add("ip", instance.host);
    Add("port", instance.port);
    Add("runid", instance.run_id);
    Add("flags", absl::StrCat(instance.down() ? "s_down," : "", objectively_down ? "o_down," : "",
                              role, instance.absent ? ",disconnected" : ""));
    AddUnmeasured("link-pending-commands");
    Add("link-refcount", 1);
    AddUnmeasured("last-ping-sent");
    AddUnmeasured("last-ok-ping-reply");
    AddUnmeasured("last-ping-reply");
    if (instance.down()) AddAge("s-down-time", instance.down_since);
    if (objectively_down) AddAge("o-down-time", instance.down_since);
    Add("down-after-milliseconds", absl::ToInt64Milliseconds(NodeOf(call).sentinel().down_after()));
  }

  void Add(const char* name, const absl::AlphaNum& value) {
    fields_.emplace_back(name, absl::StrCat(value));
  }
  // Some clients fail on an answer that lacks a field.
  void AddUnmeasured(const char* name) { Add(name, 0); }
  void AddAge(const char* name, std::optional<absl::Duration> since) {
    Add(name, absl::ToInt64Milliseconds(now_ - since.value_or(now_)));
  }
  void AddRole(const char* role) {
    AddUnmeasured("info-refresh");
    Add("role-reported", role);
    AddUnmeasured("role-reported-time");
  }

  void Write(Reply& reply) const {
    reply.Map(fields_.size());
    for (const auto& [name, value] : fields_) {
      reply.Bulk(name);
      reply.Bulk(value);
    }
  }

 private:
  const absl::Duration now_;
  std::vector<std::pair<const char*, std::string>> fields_;
};

void ReplyPrimary(const Call& call, const Topology& cluster, const Topology::Instance& primary) {
  InstanceFields fields(call, primary, "master", cluster.awaiting_election);
  fields.AddRole("master");
  fields.Add("config-epoch", cluster.epoch_number);
  fields.Add("num-slaves", cluster.replicas.size());
  fields.Add("num-other-sentinels", cluster.sentinels.size());
  fields.Add("quorum", 1);
  fields.Add("failover-timeout",
             absl::ToInt64Milliseconds(NodeOf(call).failover().election_wait()));
  fields.Add("parallel-syncs", std::max<size_t>(cluster.replicas.size(), 1));
  fields.Write(call.reply);
}

bool NamesTheCluster(const Call& call) {
  return call.arguments[2] == NodeOf(call).sentinel().cluster_name();
}

bool CheckName(const Call& call) {
  return NamesTheCluster(call) || call.Deny("ERR No such master with that name");
}

void FailUnknown(const Call& call) {
  call.Fail(NodeOf(call).sentinel().in_touch()
                ? "IDONTKNOW the cluster has no primary: " +
                      NodeOf(call).failover().Read().obstacle()
                : "IDONTKNOW this node reaches neither etcd nor a node that knows the primary");
}

void Masters(const Call& call) {
  const Topology cluster = NodeOf(call).sentinel().topology();
  call.reply.Array(cluster.primary ? 1 : 0);
  if (cluster.primary) ReplyPrimary(call, cluster, *cluster.primary);
}

void Master(const Call& call) {
  if (!CheckName(call)) return;
  const Topology cluster = NodeOf(call).sentinel().topology();
  cluster.primary ? ReplyPrimary(call, cluster, *cluster.primary) : FailUnknown(call);
}

void MasterAddress(const Call& call) {
  if (!NamesTheCluster(call)) return call.reply.NilArray();
  const Topology cluster = NodeOf(call).sentinel().topology();
  // This answer has no flags, and only an error makes go-redis or Jedis ask another node.
  if (!cluster.primary || cluster.primary_is_cut_off) return FailUnknown(call);
  call.reply.Array(2);
  call.reply.Bulk(cluster.primary->host);
  call.reply.Bulk(absl::StrCat(cluster.primary->port));
}

void Replicas(const Call& call) {
  if (!CheckName(call)) return;
  const Topology cluster = NodeOf(call).sentinel().topology();
  call.reply.Array(cluster.replicas.size());
  for (const Topology::Instance& replica : cluster.replicas) {
    InstanceFields fields(call, replica, "slave");
    fields.AddRole("slave");
    fields.AddAge("master-link-down-time", replica.unlinked_since);
    fields.Add("master-link-status", replica.unlinked_since ? "err" : "ok");
    fields.Add("master-host", cluster.primary ? cluster.primary->host : "?");
    fields.Add("master-port", cluster.primary ? cluster.primary->port : 0);
    fields.Add("slave-priority", replica.priority);
    fields.AddUnmeasured("slave-repl-offset");
    fields.Add("replica-announced", 1);
    fields.Write(call.reply);
  }
}

void Sentinels(const Call& call) {
  if (!CheckName(call)) return;
  const Topology cluster = NodeOf(call).sentinel().topology();
  call.reply.Array(cluster.sentinels.size());
  for (const Topology::Instance& sentinel : cluster.sentinels) {
    InstanceFields fields(call, sentinel, "sentinel");
    fields.AddUnmeasured("last-hello-message");
    fields.Add("voted-leader", "?");
    fields.AddUnmeasured("voted-leader-epoch");
    fields.Write(call.reply);
  }
}

void CheckQuorum(const Call& call) {
  if (!CheckName(call)) return;
  const Sentinel& sentinel = NodeOf(call).sentinel();
  const std::string usable = absl::StrCat(
      1 + std::ranges::count(sentinel.topology().sentinels, false, &Topology::Instance::absent),
      " usable Sentinels. ");
  if (!sentinel.in_touch()) {
    return call.Fail("NOQUORUM " + usable + "This node is out of touch with etcd");
  }
  call.reply.Status("OK " + usable + "Quorum and failover authorization can be reached");
}

void ForceFailover(const Call& call) {
  if (!CheckName(call)) return;
  Node& node = NodeOf(call);
  if (node.port().password.is_set() && !node.port(call.session.sentinel).password.is_set()) {
    return call.Fail(
        "NOPERM this port has no password, so it only gives addresses: set sentinel-requirepass, "
        "or use lapse promote");
  }
  const absl::Status requested = node.sentinel().RequestSwitch();
  requested.ok() ? call.reply.Ok() : call.Fail(MessageOf(requested));
}

void MyId(const Call& call) { call.reply.Bulk(call.core.run_id()); }

constexpr auto kSentinelSubcommands = std::to_array<Subcommand>({
    {"ckquorum", 3, 3, CheckQuorum, "name: fails if this node cannot take part in elections."},
    {"failover", 3, 3, ForceFailover, "name: begins a planned switch to a replica."},
    {"get-master-addr-by-name", 3, 3, MasterAddress, "name: returns the primary's host and port."},
    {"master", 3, 3, Master, "name: describes the primary."},
    {"masters", 2, 2, Masters, "lists the primary, if one is known."},
    {"myid", 2, 2, MyId, "returns this node's run id."},
    {"replicas", 3, 3, Replicas, "name: lists the replicas."},
    {"sentinels", 3, 3, Sentinels, "name: lists the other nodes."},
    {"slaves", 3, 3, Replicas, "name: the old name of REPLICAS."},
});

void RunSentinel(Call& call) {
  const auto fail_unknown = [&](const char* reason) {
    call.Fail(absl::StrCat("ERR unknown command '", call.Excerpt(0), "', as ", reason));
  };
  if (!NodeOf(call).failover().enabled()) return fail_unknown("this node has no etcd-endpoints");
  if (NodeOf(call).sentinel().has_port() && !call.session.sentinel) {
    return fail_unknown("this node answers it on sentinel-port");
  }
  call.RunSubcommand();
}

constexpr auto kSentinelCommands = std::to_array<Command>({
    {"sentinel", -2, Command::Access::kAlways, Command::Keys::kNone, RunSentinel,
     "MASTERS|MASTER name|GET-MASTER-ADDR-BY-NAME name|REPLICAS name|SLAVES name|SENTINELS name|"
     "CKQUORUM name|FAILOVER name|MYID|HELP",
     "Tells a client where the elected primary and its replicas are. It needs etcd-endpoints, and "
     "moves to sentinel-port if that is set.",
     Command::kNoScript | Command::kAdmin, Command::Group::kServer, kSentinelSubcommands},
});

}  // namespace

std::span<const Command> SentinelCommands() { return kSentinelCommands; }

}  // namespace lapse
