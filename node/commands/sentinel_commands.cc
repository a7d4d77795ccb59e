// The commands by which Redis clients ask a Sentinel where the primary is.

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "node/address.h"
#include "node/commands/call.h"
#include "node/failover/board.h"
#include "node/node.h"

namespace lapse {
namespace {

using Fields = std::vector<std::pair<const char*, std::string>>;

Fields Describe(const v1::ClusterMember& member, const std::string& name, const char* role,
                bool down) {
  return {{"name", name},
          {"ip", member.host()},
          {"port", absl::StrCat(member.resp_port())},
          {"runid", member.run_id()},
          {"flags", absl::StrCat(down ? "s_down," : "", role)}};
}

void ReplyFields(const Call& call, const Fields& fields) {
  call.reply.Map(fields.size());
  for (const auto& [name, value] : fields) {
    call.reply.Bulk(name);
    call.reply.Bulk(value);
  }
}

void ReplyList(const Call& call, const std::vector<Fields>& list) {
  call.reply.Array(list.size());
  for (const Fields& fields : list) ReplyFields(call, fields);
}

// Null also if the node has lost touch with etcd, so that a client asks another.
const v1::ClusterMember* PrimaryIn(const v1::Failover& cluster) {
  const auto& members = cluster.members();
  const auto found =
      std::ranges::find(members, cluster.primary_address(), &v1::ClusterMember::address);
  return found == members.end() || !cluster.has_lease_left() ? nullptr : &*found;
}

Fields DescribePrimary(const v1::Failover& cluster, const v1::ClusterMember& primary) {
  Fields fields = Describe(primary, cluster.cluster_name(), "master", false);
  const std::string others = absl::StrCat(cluster.members_size() - 1);
  const auto& elections = cluster.elections();
  fields.insert(
      fields.end(),
      {{"role-reported", "master"},
       {"config-epoch", absl::StrCat(elections.empty() ? 0 : elections.rbegin()->epoch_number())},
       {"num-slaves", others},
       {"num-other-sentinels", others},
       {"quorum", "1"}});
  return fields;
}

bool CheckName(const Call& call, const v1::Failover& cluster) {
  return call.arguments[2] == cluster.cluster_name() ||
         call.Deny("ERR No such master with that name");
}

void FailUnknown(const Call& call, const v1::Failover& cluster) {
  call.Fail(cluster.has_lease_left() ? "IDONTKNOW the cluster has no primary: " + cluster.obstacle()
                                     : "IDONTKNOW this node is out of touch with etcd");
}

void Masters(const Call& call) {
  const v1::Failover cluster = call.node.failover().Read();
  const v1::ClusterMember* primary = PrimaryIn(cluster);
  call.reply.Array(primary == nullptr ? 0 : 1);
  if (primary != nullptr) ReplyFields(call, DescribePrimary(cluster, *primary));
}

void Master(const Call& call) {
  const v1::Failover cluster = call.node.failover().Read();
  if (!CheckName(call, cluster)) return;
  const v1::ClusterMember* primary = PrimaryIn(cluster);
  if (primary == nullptr) return FailUnknown(call, cluster);
  ReplyFields(call, DescribePrimary(cluster, *primary));
}

void MasterAddress(const Call& call) {
  const v1::Failover cluster = call.node.failover().Read();
  if (call.arguments[2] != cluster.cluster_name()) return call.reply.NilArray();
  const v1::ClusterMember* primary = PrimaryIn(cluster);
  if (primary == nullptr) return FailUnknown(call, cluster);
  call.reply.Array(2);
  call.reply.Bulk(primary->host());
  call.reply.Bulk(absl::StrCat(primary->resp_port()));
}

void Replicas(const Call& call) {
  const v1::Failover cluster = call.node.failover().Read();
  if (!CheckName(call, cluster)) return;
  const v1::ClusterMember* primary = PrimaryIn(cluster);
  std::vector<Fields> replicas;
  for (const v1::ClusterMember& member : cluster.members()) {
    if (member.address() == cluster.primary_address()) continue;
    Fields& fields = replicas.emplace_back(Describe(
        member, JoinHostPort(member.host(), member.resp_port()), "slave", !member.serving()));
    fields.insert(fields.end(),
                  {{"role-reported", "slave"},
                   {"master-host", primary == nullptr ? "?" : primary->host()},
                   {"master-port", absl::StrCat(primary == nullptr ? 0 : primary->resp_port())},
                   {"slave-priority", absl::StrCat(member.priority())}});
  }
  ReplyList(call, replicas);
}

void Sentinels(const Call& call) {
  const v1::Failover cluster = call.node.failover().Read();
  if (!CheckName(call, cluster)) return;
  std::vector<Fields> others;
  for (const v1::ClusterMember& member : cluster.members()) {
    if (member.run_id() == call.node.run_id()) continue;
    others.push_back(Describe(member, member.run_id(), "sentinel", false));
  }
  ReplyList(call, others);
}

void MyId(const Call& call) { call.reply.Bulk(call.node.run_id()); }

void Sentinel(Call& call) {
  if (!call.node.failover().enabled()) {
    return call.Fail(absl::StrCat("ERR unknown command '", call.Excerpt(0),
                                  "', as this node has no etcd-endpoints"));
  }
  constexpr auto kSubcommands = std::to_array<Subcommand>({
      {"get-master-addr-by-name", 3, 3, MasterAddress,
       "name: returns the primary's host and port."},
      {"master", 3, 3, Master, "name: describes the primary."},
      {"masters", 2, 2, Masters, "lists the primary, if one is known."},
      {"myid", 2, 2, MyId, "returns this node's run id."},
      {"replicas", 3, 3, Replicas, "name: lists the replicas."},
      {"sentinels", 3, 3, Sentinels, "name: lists the other nodes."},
      {"slaves", 3, 3, Replicas, "name: the old name of REPLICAS."},
  });
  call.RunSubcommand(kSubcommands);
}

constexpr auto kSentinelCommands = std::to_array<Command>({
    {"sentinel", -2, Command::Access::kAlways, Command::Keys::kNone, Sentinel,
     "MASTERS|MASTER name|GET-MASTER-ADDR-BY-NAME name|REPLICAS name|SLAVES name|SENTINELS name|"
     "MYID|HELP",
     "Tells a client where the elected primary and its replicas are. It needs etcd-endpoints.",
     Command::kNoScript},
});

}  // namespace

std::span<const Command> SentinelCommands() { return kSentinelCommands; }

}  // namespace lapse
