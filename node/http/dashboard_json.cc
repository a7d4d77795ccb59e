#include "node/http/dashboard_json.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "common/text.h"
#include "common/topology.h"

namespace lapse {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxTextBytes = 300;

std::string Text(std::string_view text) { return Printable(text.substr(0, kMaxTextBytes)); }

// An error may quote a key or a value, as that of a record which cannot be applied does.
std::string WithoutQuotes(std::string_view error) {
  const size_t quote = error.find('"');
  if (quote == std::string_view::npos) return Text(error);
  return Text(error.substr(0, quote)) + "... (lapse status shows the rest)";
}

double Millis(const google::protobuf::Duration& duration) {
  return 1e3 * duration.seconds() + duration.nanos() / 1e6;
}

const char* NameOf(Survey::Contact contact) {
  using enum Survey::Contact;
  if (contact == kAnswering) return "answering";
  if (contact == kAsking) return "asking";
  return contact == kRefused ? "refused" : "unreachable";
}

const char* NameOf(v1::LinkState state) {
  if (state == v1::LINK_STATE_STREAMING) return "streaming";
  return state == v1::LINK_STATE_SYNCING ? "syncing" : "down";
}

Json UpstreamOf(const v1::StatusResponse& status) {
  if (!status.has_upstream()) return nullptr;
  const v1::Upstream& link = status.upstream();
  const uint64_t received = link.received().sequence();
  return {{"address", Text(link.address())},
          {"state", NameOf(link.state())},
          {"error", WithoutQuotes(link.error())},
          {"lag_ms", link.has_lag() ? Json(Millis(link.lag())) : Json()},
          {"paused", link.paused()},
          {"apply_delay_ms", Millis(link.apply_delay())},
          {"pending", received - std::min(received, status.header().position().sequence())}};
}

// In columns, which spares a name for each number.
Json SamplesOf(const v1::ActivityResponse& answer, absl::Duration age) {
  const auto column = [&](const auto& value_of) {
    Json::array_t values;
    values.reserve(answer.samples_size());
    for (const v1::Sample& sample : answer.samples()) {
      values.emplace_back(std::invoke(value_of, sample));
    }
    return values;
  };
  const double uptime_ms = Millis(answer.uptime()) + absl::ToDoubleMilliseconds(age);
  const auto age_ms = [&](const v1::Sample& sample) {
    return std::round(uptime_ms - sample.uptime_ms());
  };
  const auto lag_ms = [](const v1::Sample& sample) {
    return sample.has_lag_us() ? Json(sample.lag_us() / 1e3) : Json();
  };
  return {{"age_ms", column(age_ms)},
          {"interval_ms", column(&v1::Sample::interval_ms)},
          {"lag_ms", column(lag_ms)},
          {"used_memory_bytes", column(&v1::Sample::used_memory_bytes)},
          {"commands", column(&v1::Sample::commands)},
          {"hits", column(&v1::Sample::hits)},
          {"misses", column(&v1::Sample::misses)},
          {"due_reads_served", column(&v1::Sample::due_reads_served)},
          {"due_reads_hidden", column(&v1::Sample::due_reads_hidden)},
          {"stale_reads_refused", column(&v1::Sample::stale_reads_refused)},
          {"expired_keys", column(&v1::Sample::expired_keys)},
          {"evicted_keys", column(&v1::Sample::evicted_keys)}};
}

Json OwnLeaseOf(const v1::StatusResponse& status) {
  if (!status.has_failover()) return nullptr;
  return {{"held", status.failover().has_lease_left()},
          {"lost", status.failover().lost_lease()},
          {"by_promises", status.failover().leads_by_promises()},
          {"error", Text(status.failover().etcd_error())}};
}

Json FiguresOf(const Survey::Member& member) {
  if (member.answer == nullptr) return nullptr;
  const v1::ActivityResponse& answer = *member.answer;
  const v1::StatusResponse& status = answer.status();
  Json window = Json::array();
  for (const v1::WindowBucket& bucket : answer.inconsistency_window()) {
    window.push_back({{"limit_ms", bucket.has_limit() ? Json(Millis(bucket.limit())) : Json()},
                      {"keys", bucket.keys()}});
  }
  return {{"ready", answer.ready()},
          {"loading", status.loading()},
          {"loaded_percent", status.loaded_percent()},
          {"writes_paused", status.writes_paused()},
          {"log_error", WithoutQuotes(status.log_error())},
          {"keys", status.keys()},
          {"used_memory_bytes", status.used_memory_bytes()},
          {"memory_limit_bytes", answer.memory_limit_bytes()},
          {"upstream", UpstreamOf(status)},
          {"lease", OwnLeaseOf(status)},
          {"window", std::move(window)},
          {"samples", SamplesOf(answer, member.age)}};
}

// What `above` says of its link to `member`. Null if it says nothing, or is not answering.
Json ListingOf(const Survey::Member& member, const Survey::Member& above) {
  if (above.contact != Survey::Contact::kAnswering) return nullptr;
  for (const v1::Neighbour& replica : above.answer->replicas()) {
    if (replica.address() != member.address) continue;
    return {{"gone_ms", replica.has_gone_for() ? Json(Millis(replica.gone_for())) : Json()}};
  }
  return nullptr;
}

Json AddressesOf(const google::protobuf::RepeatedPtrField<std::string>& addresses) {
  Json list = Json::array();
  for (const std::string& address : addresses) list.push_back(Text(address));
  return list;
}

// As the first node that holds a lease sees it, or else the one that serves the page.
Json FailoverOf(const std::vector<Survey::Member>& members) {
  const auto found = std::ranges::find_if(members, [](const Survey::Member& member) {
    return member.contact == Survey::Contact::kAnswering &&
           member.answer->status().failover().has_lease_left();
  });
  const v1::StatusResponse& status =
      (found == members.end() ? members[0] : *found).answer->status();
  if (!status.has_failover()) return nullptr;
  const v1::Failover& view = status.failover();
  Json elections = Json::array();
  for (const v1::Election& election : view.elections()) {
    elections.push_back({{"epoch", election.epoch_number()},
                         {"winner", Text(election.winner())},
                         {"reason", Text(election.reason())},
                         {"time_unix_ms", 1e3 * static_cast<uint32_t>(election.time().seconds())}});
  }
  Json registered = Json::array();
  for (const auto& member : view.members()) registered.push_back(Text(member.address()));
  return {{"name", Text(view.cluster_name())},
          {"current", view.has_lease_left()},
          {"registered", std::move(registered)},
          {"in_sync", AddressesOf(view.in_sync_addresses())},
          {"awaited", AddressesOf(view.awaited_addresses())},
          {"absent", AddressesOf(view.absent_addresses())},
          {"max_loss_ms", Millis(view.max_loss())},
          {"warning", Text(view.etcd_warning())},
          {"obstacle", view.has_lease_left() ? WithoutQuotes(view.obstacle()) : ""},
          {"elections", std::move(elections)}};
}

}  // namespace

std::string ClusterAsJson(const Survey::Result& cluster) {
  const std::vector<Survey::Member>& members = cluster.members;
  Json nodes = Json::array();
  for (const TreePlace& place : ArrangeTree(cluster.reports)) {
    const Survey::Member& member = members[place.index];
    const Survey::Member* above = place.parent ? &members[*place.parent] : nullptr;
    nodes.push_back({{"name", Text(member.address)},
                     {"serves_page", place.index == 0},
                     {"depth", place.depth},
                     {"follows", above != nullptr ? Json(Text(above->address)) : Json()},
                     {"listed", above != nullptr ? ListingOf(member, *above) : Json()},
                     {"contact", NameOf(member.contact)},
                     {"problem", WithoutQuotes(member.problem)},
                     {"age_ms", absl::ToInt64Milliseconds(member.age)},
                     {"report", FiguresOf(member)}});
  }
  const Json json = {{"served_by", Text(members.front().address)},
                     {"truncated", cluster.truncated},
                     {"failover", FailoverOf(members)},
                     {"nodes", std::move(nodes)}};
  return json.dump();
}

}  // namespace lapse
