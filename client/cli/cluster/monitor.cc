#include "client/cli/cluster/monitor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/clock.h"

namespace lapse::cli {
namespace {

// Bounds the walk, whatever the nodes say.
constexpr size_t kMostNodes = 256;
constexpr absl::Duration kPeakSpan = absl::Minutes(1);
constexpr absl::Duration kRateSpan = absl::Seconds(5);

Sighting SightingOf(const std::string& address, const sdk::NodeActivity& activity) {
  const sdk::NodeStatus& status = activity.status;
  Sighting sighting{address, true, status.run_id};
  if (status.upstream.has_value()) sighting.upstream = status.upstream->address;
  for (const sdk::Downstream& replica : status.replicas) {
    sighting.replicas.push_back(replica.address);
  }
  sighting.departed_replicas = activity.departed_replicas;
  return sighting;
}

std::optional<absl::Duration> P99Of(const std::vector<sdk::WindowBucket>& buckets) {
  double keys = 0;
  for (const sdk::WindowBucket& bucket : buckets) keys += bucket.keys;
  double counted = 0;
  for (const sdk::WindowBucket& bucket : buckets) {
    counted += bucket.keys;
    if (keys > 0 && counted >= 0.99 * keys) return bucket.limit;
  }
  return std::nullopt;
}

double RateOf(const std::vector<sdk::Sample>& samples, uint64_t sdk::Sample::* counter) {
  double count = 0;
  double seconds = 0;
  for (const sdk::Sample& sample : samples) {
    if (sample.age > kRateSpan) continue;
    count += sample.*counter;
    seconds += absl::ToDoubleSeconds(sample.interval);
  }
  return seconds > 0 ? count / seconds : 0;
}

NodeStats NodeStatsOf(const std::string& address, const absl::StatusOr<sdk::NodeActivity>& answer,
                      size_t depth) {
  if (!answer.ok()) return {{address, answer.status()}, depth};
  const auto rate = [&](auto counter) { return RateOf(answer->samples, counter); };
  NodeStats stats{.member = {address, answer->status},
                  .depth = depth,
                  .ready = answer->ready,
                  .memory_limit_bytes = answer->memory_limit_bytes,
                  .rates = {.commands = rate(&sdk::Sample::commands),
                            .due_reads_served = rate(&sdk::Sample::due_reads_served),
                            .due_reads_hidden = rate(&sdk::Sample::due_reads_hidden),
                            .stale_reads_refused = rate(&sdk::Sample::stale_reads_refused),
                            .expired_keys = rate(&sdk::Sample::expired_keys),
                            .evicted_keys = rate(&sdk::Sample::evicted_keys)},
                  .window_p99 = P99Of(answer->inconsistency_window)};
  const double hits = rate(&sdk::Sample::hits);
  if (const double reads = hits + rate(&sdk::Sample::misses); reads > 0) {
    stats.hit_ratio = hits / reads;
  }
  if (const auto& link = answer->status.upstream; link.has_value()) stats.peak_lag = link->lag;
  for (const sdk::Sample& sample : answer->samples) {
    stats.peak_lag = std::max(stats.peak_lag, sample.lag);
  }
  return stats;
}

}  // namespace

Monitor::Monitor(std::string address, sdk::ClientOptions options)
    : first_(std::move(address)), options_(std::move(options)) {}

absl::StatusOr<std::vector<NodeStats>> Monitor::Poll(absl::Duration patience) {
  if (nodes_.empty()) {
    Watched& first = Ask(first_);
    Await(first, absl::InfiniteDuration());
    if (!first.answer.ok()) return first.answer.status();
  }
  // Dropping a call would wait for it.
  std::erase_if(nodes_,
                [](const auto& entry) { return !entry.second.wanted && !IsPending(entry.second); });
  // All at once, so that one that is slow takes none of the others' time.
  for (const auto& [address, node] : nodes_) {
    if (node.wanted) Ask(address);
  }

  const absl::Duration deadline = SystemClock().Monotonic() + patience;
  std::vector<std::string> reached = {first_};
  const auto reach = [&](const std::string& address) {
    if (address.empty() || reached.size() == kMostNodes ||
        std::ranges::count(reached, address) > 0) {
      return;
    }
    reached.push_back(address);
    if (!nodes_.contains(address)) Ask(address);
  };
  std::vector<Sighting> sightings;
  while (sightings.size() < reached.size()) {
    Watched& node = nodes_.at(reached[sightings.size()]);
    Await(node, node.well ? deadline - SystemClock().Monotonic() : absl::ZeroDuration());
    sightings.push_back(node.sighting);
    reach(node.sighting.upstream);
    std::ranges::for_each(node.sighting.replicas, reach);
    std::ranges::for_each(node.sighting.departed_replicas, reach);
    // A node that has restarted does not know of the replicas that have yet to return.
    for (const auto& [address, other] : nodes_) {
      if (other.well && other.sighting.upstream == node.sighting.address) reach(address);
    }
    if (node.answer.ok() && node.answer->status.failover.has_value()) {
      for (const auto& member : node.answer->status.failover->members) reach(member.address);
    }
  }
  for (auto& [address, node] : nodes_) node.wanted = std::ranges::count(reached, address) > 0;

  std::vector<NodeStats> stats;
  for (const TreePlace& place : ArrangeTree(sightings)) {
    const std::string& address = reached[place.index];
    stats.push_back(NodeStatsOf(address, nodes_.at(address).answer, place.depth));
  }
  return stats;
}

Monitor::Watched& Monitor::Ask(const std::string& address) {
  const auto [entry, is_new] = nodes_.try_emplace(address);
  Watched& node = entry->second;
  if (is_new) {
    node.sighting.address = address;
    node.client = sdk::AdminClient::ConnectToNode(address, options_);
  }
  if (IsPending(node)) return node;
  // An answer that came too late for its view says only that the node is well again.
  Await(node, absl::ZeroDuration());
  node.call = std::async(std::launch::async, [client = node.client]() -> Answer {
    if (!client.ok()) return client.status();
    return client->Activity(kPeakSpan);
  });
  return node;
}

bool Monitor::IsPending(const Watched& node) {
  return node.call.valid() &&
         node.call.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

void Monitor::Await(Watched& node, absl::Duration patience) {
  if (!node.call.valid()) return;
  node.call.wait_for(absl::ToChronoMilliseconds(std::min(patience, absl::Hours(24))));
  if (!IsPending(node)) {
    node.answer = node.call.get();
  } else if (node.well) {
    node.answer = absl::DeadlineExceededError(node.sighting.address + " has not answered yet");
  }
  node.well = node.sighting.answering = node.answer.ok();
  if (node.well) node.sighting = SightingOf(node.sighting.address, *node.answer);
}

}  // namespace lapse::cli
