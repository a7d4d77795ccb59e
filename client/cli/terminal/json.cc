#include "client/cli/terminal/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "client/cli/terminal/format.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

using Json = nlohmann::ordered_json;
using Kind = sdk::Value::Kind;

constexpr const char* kBase64 = "base64";

// Escaping all but ASCII keeps a value from steering a terminal.
std::string Line(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

bool IsUtf8(const std::string& bytes) {
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return true;
  // The library has no other way to ask.
  try {
    return !Json(bytes).dump().empty();
  } catch (const Json::type_error&) {
    return false;
  }
}

Json Bytes(const std::string& bytes) {
  if (IsUtf8(bytes)) return bytes;
  return {{kBase64, absl::Base64Escape(bytes)}};
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json MillisOrNull(const std::optional<absl::Duration>& duration) {
  if (duration == absl::InfiniteDuration()) return "+Inf";
  return duration.has_value() ? Json(absl::ToDoubleMilliseconds(*duration)) : Json();
}

Json Of(const absl::Status& error) {
  return {{"code", absl::StatusCodeToString(error.code())},
          {"message", Printable(MessageOf(error))}};
}

// Whether an object would keep every key, and could not be taken for wrapped bytes.
bool FitsAnObject(const std::vector<sdk::Value>& pairs) {
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const sdk::Value& key = pairs[i];
    if ((key.kind != Kind::kBulk && key.kind != Kind::kStatus) || !IsUtf8(key.bytes)) return false;
  }
  return pairs.size() != 2 || pairs.front().bytes != kBase64;
}

Json Of(const sdk::Value& value);

Json OfMap(const std::vector<sdk::Value>& pairs) {
  if (!FitsAnObject(pairs)) {
    Json list = Json::array();
    for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
      list.push_back(Json::array({Of(pairs[i]), Of(pairs[i + 1])}));
    }
    return list;
  }
  // Inserting by key would search all the keys before it.
  Json::object_t object;
  object.reserve(pairs.size() / 2);
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    object.emplace_back(pairs[i].bytes, Of(pairs[i + 1]));
  }
  return object;
}

Json Of(const sdk::Value& value) {
  if (value.kind == Kind::kNil) return nullptr;
  if (value.kind == Kind::kInteger) return value.integer;
  if (value.kind == Kind::kError) return {{"error", {{"message", value.bytes}}}};
  if (value.kind == Kind::kMap) return OfMap(value.elements);
  if (value.kind != Kind::kArray) return Bytes(value.bytes);
  Json list = Json::array();
  for (const sdk::Value& element : value.elements) list.push_back(Of(element));
  return list;
}

const char* NameOf(sdk::LinkState state) {
  if (state == sdk::LinkState::kStreaming) return "streaming";
  if (state == sdk::LinkState::kSyncing) return "syncing";
  return state == sdk::LinkState::kDown ? "down" : "unknown";
}

const char* NameOf(sdk::Difference::Kind kind) {
  using enum sdk::Difference::Kind;
  if (kind == kMissing) return "missing";
  if (kind == kExtra) return "extra";
  if (kind == kValue) return "value";
  return kind == kDeadline ? "deadline" : "unknown";
}

Json Of(const sdk::Upstream& link, const sdk::NodeStatus& node) {
  return {{"address", link.address},
          {"state", NameOf(link.state)},
          {"error", TextOrNull(link.error)},
          {"pending", PendingRecords(node)},
          {"lag_ms", MillisOrNull(link.lag)},
          {"paused", link.paused},
          {"apply_delay_ms", absl::ToInt64Milliseconds(link.apply_delay)}};
}

Json Of(const sdk::Failover& view) {
  Json elections = Json::array();
  for (const sdk::Election& election : view.elections) {
    elections.push_back({{"epoch", election.epoch_number},
                         {"winner", election.winner},
                         {"cause", election.cause},
                         {"reason", election.reason},
                         {"time_unix_ms", absl::ToUnixMillis(election.time)}});
  }
  Json members = Json::array();
  for (const sdk::ClusterMember& member : view.members) {
    members.push_back({{"address", member.address}, {"priority", member.priority}});
  }
  return {{"cluster_name", view.cluster_name},
          {"primary", TextOrNull(view.primary_address)},
          {"obstacle", TextOrNull(view.obstacle)},
          {"members", members},
          {"in_sync", view.in_sync_addresses},
          {"awaited", view.awaited_addresses},
          {"absent", view.absent_addresses},
          {"max_loss_ms", absl::ToInt64Milliseconds(view.max_loss)},
          {"etcd_error", TextOrNull(view.etcd_error)},
          {"etcd_warning", TextOrNull(view.etcd_warning)},
          {"leads_by_promises", view.leads_by_promises},
          {"lost_lease", view.lost_lease},
          {"lease_left_ms", MillisOrNull(view.lease_left)},
          {"elections", elections}};
}

Json Of(const Member& member) {
  if (!member.status.ok()) {
    return {{"address", member.address}, {"error", Of(member.status.status())}};
  }
  const sdk::NodeStatus& node = *member.status;
  Json replicas = Json::array();
  for (const sdk::Downstream& replica : node.replicas) replicas.push_back(replica.address);
  return {{"address", member.address},
          {"role", NameOfRole(node.role)},
          {"version", node.version},
          {"run_id", node.run_id},
          {"position", sdk::FormatToken(node.position)},
          {"epoch", node.position.epoch_number},
          {"sequence", node.position.sequence},
          {"keys", node.keys},
          {"keys_with_deadline", node.keys_with_deadline},
          {"expired_keys", node.expired_keys},
          {"used_memory_bytes", node.used_memory_bytes},
          {"loading", node.loading},
          {"loaded_percent", node.loading ? Json(node.loaded_percent) : Json()},
          {"writes_paused", node.writes_paused},
          {"log_error", TextOrNull(node.log_error)},
          {"set_aside_files", node.set_aside_files},
          {"set_aside_bytes", node.set_aside_bytes},
          {"set_aside_records", node.set_aside_records},
          {"upstream", node.upstream.has_value() ? Of(*node.upstream, node) : Json()},
          {"replicas", replicas},
          {"failover", node.failover.has_value() ? Of(*node.failover) : Json()}};
}

Json Of(const NodeStats& node) {
  Json json = Of(node.member);
  json["depth"] = node.depth;
  if (!node.member.status.ok()) return json;
  const std::optional<double> hit_ratio = node.HitRatio();
  json.update({{"ready", node.activity.ready},
               {"memory_limit_bytes", node.activity.memory_limit_bytes},
               {"peak_lag_ms", MillisOrNull(node.PeakLag())},
               {"window_p99_ms", MillisOrNull(node.WindowP99())},
               {"hit_ratio", hit_ratio.has_value() ? Json(*hit_ratio) : Json()},
               {"per_second",
                {{"commands", node.Rate(&sdk::Sample::commands)},
                 {"due_reads_served", node.Rate(&sdk::Sample::due_reads_served)},
                 {"due_reads_hidden", node.Rate(&sdk::Sample::due_reads_hidden)},
                 {"stale_reads_refused", node.Rate(&sdk::Sample::stale_reads_refused)},
                 {"expired_keys", node.Rate(&sdk::Sample::expired_keys)},
                 {"evicted_keys", node.Rate(&sdk::Sample::evicted_keys)}}}});
  return json;
}

struct ScalarToJson {
  Json operator()(const sdk::Position& position) const { return sdk::FormatToken(position); }
  Json operator()(const std::string& bytes) const { return Bytes(bytes); }
  Json operator()(std::nullopt_t /*unset*/) const { return nullptr; }
  Json operator()(const auto& plain) const { return plain; }
};

}  // namespace

std::string FieldsAsJson(const Fields& fields) {
  Json object = Json::object();
  for (const auto& [name, value] : fields) object[name] = std::visit(ScalarToJson(), value);
  return Line(object);
}

std::string ErrorAsJson(const absl::Status& error, int64_t line) {
  Json details = Of(error);
  if (line != 0) details["line"] = line;
  return Line({{"error", details}});
}

std::string ReplyAsJson(const sdk::Value& reply, const std::optional<sdk::Position>& position) {
  if (!position.has_value()) return Line(Of(reply));
  return Line({{"reply", Of(reply)}, {"token", sdk::FormatToken(*position)}});
}

std::string ClusterAsJson(const std::vector<Member>& members) {
  Json nodes = Json::array();
  for (const Member& member : members) nodes.push_back(Of(member));
  return Line({{"nodes", nodes}});
}

std::string TopAsJson(absl::Time time, const std::vector<NodeStats>& nodes) {
  Json list = Json::array();
  for (const NodeStats& node : nodes) list.push_back(Of(node));
  return Line({{"time_unix_ms", absl::ToUnixMillis(time)}, {"nodes", list}});
}

std::string MembersAsJson(const std::vector<MemberStatus>& members) {
  Json list = Json::array();
  for (const MemberStatus& member : members) {
    list.push_back({{"address", member.address},
                    {"primary", member.primary},
                    {"registered", member.registered},
                    {"in_sync", member.in_sync},
                    {"awaited", member.awaited}});
  }
  return Line({{"members", list}});
}

std::string VerificationAsJson(const Member& replica,
                               const absl::StatusOr<sdk::Verification>& result) {
  if (!result.ok()) return Line({{"address", replica.address}, {"error", Of(result.status())}});
  Json differences = Json::array();
  for (const sdk::Difference& difference : result->differences) {
    differences.push_back({{"database", difference.database},
                           {"key", Bytes(difference.key)},
                           {"kind", NameOf(difference.kind)}});
  }
  return Line({{"address", replica.address},
               {"upstream", replica.status->upstream->address},
               {"equal", result->equal},
               {"compared_keys", result->compared_keys},
               {"differences", differences},
               {"more_differences", result->more_differences}});
}

std::string PromotionAsJson(const std::string& primary,
                            const std::vector<std::pair<std::string, absl::Status>>& replicas) {
  Json list = Json::array();
  for (const auto& [address, outcome] : replicas) {
    list.push_back({{"address", address}, {"follows", outcome.ok()}});
    if (!outcome.ok()) list.back()["error"] = Of(outcome);
  }
  return Line({{"primary", primary}, {"replicas", list}});
}

}  // namespace lapse::cli
