#include "node/metrics/recorder.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/address.h"
#include "node/assembly/node.h"
#include "node/core/proto_times.h"
#include "node/core/threads.h"

namespace lapse {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(1);
constexpr size_t kMostDeparted = 128;
// Deadlines are in milliseconds, so the finer buckets would tell nothing.
constexpr absl::Duration kShortestWindow = absl::Milliseconds(1);

// CONFIG RESETSTAT may have come in between.
uint64_t Increase(uint64_t before, uint64_t now) { return now >= before ? now - before : now; }

void ReportWindow(const Histogram& before, const Histogram& now, v1::ActivityResponse& report) {
  uint64_t keys = 0;
  for (size_t i = 0; i < Histogram::kBuckets; ++i) {
    keys += now.counts[i] - before.counts[i];
    const bool is_last = i == Histogram::kBoundsSeconds.size();
    const absl::Duration limit =
        is_last ? absl::InfiniteDuration() : absl::Seconds(Histogram::kBoundsSeconds[i]);
    if (limit < kShortestWindow) continue;
    v1::WindowBucket& bucket = *report.add_inconsistency_window();
    if (!is_last) *bucket.mutable_limit() = ToProto(limit);
    bucket.set_keys(std::exchange(keys, 0));
  }
}

}  // namespace

Recorder::Recorder(Node& node) : node_(node) {
  thread_ = StartSteps("sample", wakeup_, [this] {
    TakeSample();
    return kInterval;
  });
}

v1::Sample Recorder::SampleOf(const Totals& before, const Totals& now) {
  v1::Sample sample;
  sample.set_uptime_ms(absl::ToInt64Milliseconds(now.at));
  sample.set_interval_ms(absl::ToInt64Milliseconds(now.at - before.at));
  sample.set_commands(Increase(before.commands, now.commands));
  sample.set_hits(Increase(before.store.hits, now.store.hits));
  sample.set_misses(Increase(before.store.misses, now.store.misses));
  sample.set_due_reads_served(Increase(before.store.due_reads_served, now.store.due_reads_served));
  sample.set_due_reads_hidden(Increase(before.store.due_reads_hidden, now.store.due_reads_hidden));
  sample.set_stale_reads_refused(Increase(before.stale_reads_refused, now.stale_reads_refused));
  sample.set_expired_keys(Increase(before.store.expired(), now.store.expired()));
  sample.set_evicted_keys(Increase(before.store.evicted, now.store.evicted));
  return sample;
}

void Recorder::TakeSample() {
  const Totals now{.store = node_.store().Stats().counters,
                   .at = node_.uptime(),
                   .commands = node_.counters().Total(Tally::kCalls),
                   .stale_reads_refused = node_.counters().Total(Counter::kStaleReadsRefused),
                   .window = node_.applier().lag().inconsistency_window().Read()};
  const auto lag = node_.roles().ShownPrimary() ? node_.applier().lag().time() : std::nullopt;
  const MutexLock lock(mutex_);
  v1::Sample sample = SampleOf(last_, now);
  if (lag) sample.set_lag_us(absl::ToInt64Microseconds(*lag));
  sample.set_used_memory_bytes(node_.store().used_bytes());
  seconds_.push_back({now.at, std::move(sample), last_.window});
  while (seconds_.front().at < now.at - kSpan) seconds_.pop_front();
  last_ = now;
  NoteReplicas(now.at);
}

void Recorder::NoteReplicas(absl::Duration now) const {
  const std::vector<Links::Replica> linked = node_.links().replicas();
  for (const Links::Replica& link : linked) {
    replicas_[JoinHostPort(link.host, link.grpc_port)] = {link.link_address, now};
  }
  const auto seen_at = [](const auto& entry) { return entry.second.seen_at; };
  std::erase_if(replicas_, [&](const auto& entry) { return seen_at(entry) < now - kSpan; });
  while (replicas_.size() > linked.size() + kMostDeparted) {
    replicas_.erase(std::ranges::min_element(replicas_, {}, seen_at));
  }
}

void Recorder::Report(absl::Duration span, v1::ActivityResponse& report) const {
  const MutexLock lock(mutex_);
  const absl::Duration now = node_.uptime();
  *report.mutable_uptime() = ToProto(now);
  for (const Second& second : seconds_) {
    if (now - second.at <= span) *report.add_samples() = second.sample;
  }
  ReportWindow(seconds_.empty() ? Histogram() : seconds_.front().window, last_.window, report);
  NoteReplicas(now);
  for (const auto& [address, replica] : replicas_) {
    v1::Neighbour& neighbour = *report.add_replicas();
    neighbour.set_address(address);
    neighbour.set_link_address(replica.link_address);
    if (replica.seen_at < now) *neighbour.mutable_gone_for() = ToProto(now - replica.seen_at);
  }
}

}  // namespace lapse
