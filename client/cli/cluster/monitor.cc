#include "client/cli/cluster/monitor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/clock.h"

namespace lapse::cli {
namespace {

constexpr absl::Duration kPeakSpan = absl::Minutes(1);
constexpr absl::Duration kRateSpan = absl::Seconds(5);

}  // namespace

double NodeStats::Rate(uint64_t sdk::Sample::* counter) const {
  double count = 0;
  double seconds = 0;
  for (const sdk::Sample& sample : activity.samples) {
    if (sample.age > kRateSpan) continue;
    count += sample.*counter;
    seconds += absl::ToDoubleSeconds(sample.interval);
  }
  return seconds > 0 ? count / seconds : 0;
}

std::optional<double> NodeStats::HitRatio() const {
  const double hits = Rate(&sdk::Sample::hits);
  const double reads = hits + Rate(&sdk::Sample::misses);
  return reads > 0 ? std::optional(hits / reads) : std::nullopt;
}

std::optional<absl::Duration> NodeStats::PeakLag() const {
  const auto& link = activity.status.upstream;
  std::optional<absl::Duration> peak = link.has_value() ? link->lag : std::nullopt;
  for (const sdk::Sample& sample : activity.samples) peak = std::max(peak, sample.lag);
  return peak;
}

std::optional<absl::Duration> NodeStats::WindowP99() const {
  double keys = 0;
  for (const sdk::WindowBucket& bucket : activity.inconsistency_window) keys += bucket.keys;
  double counted = 0;
  for (const sdk::WindowBucket& bucket : activity.inconsistency_window) {
    counted += bucket.keys;
    if (keys > 0 && counted >= 0.99 * keys) return bucket.limit;
  }
  return std::nullopt;
}

Monitor::Monitor(std::string address, sdk::ClientOptions options)
    : first_(std::move(address)), options_(std::move(options)) {}

absl::StatusOr<std::vector<NodeStats>> Monitor::Poll(absl::Duration patience) {
  if (nodes_.empty()) {
    Peer& first = Ask(first_);
    Await(first, absl::InfiniteDuration());
    if (!first.answer.ok()) return first.answer.status();
  }
  // Dropping a call would wait for it.
  std::erase_if(nodes_,
                [](const auto& entry) { return !entry.second.wanted && !IsPending(entry.second); });
  ClusterWalk walk;
  // All at once, so that one that is slow takes none of the others' time.
  for (auto& [address, node] : nodes_) {
    if (std::exchange(node.wanted, false)) Ask(address);
    if (node.well) walk.upstreams[address] = node.report.upstream;
  }
  walk.on_found = [&](const std::string& address) {
    if (!nodes_.contains(address)) Ask(address);
  };
  const absl::Duration deadline = SystemClock().Monotonic() + patience;
  walk.ask = [&](const std::string& address) {
    Peer& node = nodes_.at(address);
    node.wanted = true;
    Await(node, node.well ? deadline - SystemClock().Monotonic() : absl::ZeroDuration());
    return node.report;
  };

  const std::vector<NodeReport> reports = walk.From(first_);
  std::vector<NodeStats> stats;
  for (const TreePlace& place : ArrangeTree(reports)) {
    const std::string& address = reports[place.index].address;
    const Answer& answer = nodes_.at(address).answer;
    stats.push_back(answer.ok() ? NodeStats{{address, answer->status}, place.depth, *answer}
                                : NodeStats{{address, answer.status()}, place.depth});
  }
  return stats;
}

Monitor::Peer& Monitor::Ask(const std::string& address) {
  const auto [entry, is_new] = nodes_.try_emplace(address);
  Peer& node = entry->second;
  if (is_new) {
    node.report.address = address;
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

bool Monitor::IsPending(const Peer& node) {
  return node.call.valid() &&
         node.call.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

void Monitor::Await(Peer& node, absl::Duration patience) {
  if (!node.call.valid()) return;
  node.call.wait_for(absl::ToChronoMilliseconds(std::min(patience, absl::Hours(24))));
  if (!IsPending(node)) {
    node.answer = node.call.get();
  } else if (node.well) {
    node.answer = absl::DeadlineExceededError(node.report.address + " has not answered yet");
  }
  node.well = node.report.answering = node.answer.ok();
  if (!node.well) return;
  node.report = ReportOf({node.report.address, node.answer->status});
  node.report.departed_replicas = node.answer->departed_replicas;
}

}  // namespace lapse::cli
