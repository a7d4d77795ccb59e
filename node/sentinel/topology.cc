#include "node/sentinel/topology.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace lapse {
namespace {

using Instance = Topology::Instance;

bool SharesAddress(const Instance& one, const Instance& other) {
  return one.host == other.host && one.port == other.port;
}

// Null if there is none.
const Instance* FindInstance(const std::vector<Instance>& list, const Instance& wanted) {
  const auto found =
      std::ranges::find_if(list, [&](const Instance& each) { return SharesAddress(each, wanted); });
  return found == list.end() ? nullptr : &*found;
}

bool HasSamePrimary(const Topology& before, const Topology& after) {
  return before.primary && after.primary && SharesAddress(*before.primary, *after.primary);
}

void KeepTimesOf(const Instance* before, Instance& after) {
  if (before == nullptr) return;
  if (before->down_since && after.down_since) after.down_since = before->down_since;
  if (before->unlinked_since && after.unlinked_since) after.unlinked_since = before->unlinked_since;
}

std::string HostAndPort(const Instance& instance) {
  return absl::StrCat(instance.host, " ", instance.port);
}

class EventList {
 public:
  explicit EventList(const Instance& primary)
      : primary_(absl::StrCat(primary.name, " ", HostAndPort(primary))) {}

  void Add(std::string channel, std::string text) {
    events_.push_back({std::move(channel), std::move(text)});
  }
  void AddOfPrimary(std::string channel) { Add(std::move(channel), "master " + primary_); }
  void AddOf(const char* role, const Instance& instance, std::string channel) {
    Add(std::move(channel),
        absl::StrCat(role, " ", instance.name, " ", HostAndPort(instance), " @ ", primary_));
  }
  // `before` is null if the instance is new in its role.
  void AddChanges(const char* role, const Instance* before, const Instance& after) {
    if (before == nullptr) AddOf(role, after, absl::StrCat("+", role));
    if (after.down() != (before != nullptr && before->down())) {
      AddOf(role, after, after.down() ? "+sdown" : "-sdown");
    }
  }

  std::vector<SentinelEvent> Take() { return std::move(events_); }

 private:
  const std::string primary_;
  std::vector<SentinelEvent> events_;
};

}  // namespace

void KeepTimes(const Topology& before, Topology& after) {
  if (HasSamePrimary(before, after)) KeepTimesOf(&*before.primary, *after.primary);
  for (Instance& each : after.replicas) KeepTimesOf(FindInstance(before.replicas, each), each);
  for (Instance& each : after.sentinels) KeepTimesOf(FindInstance(before.sentinels, each), each);
}

std::vector<SentinelEvent> EventsBetween(const Topology& before, const Topology& after) {
  if (!after.primary) return {};
  const Instance& primary = *after.primary;
  const bool same = HasSamePrimary(before, after);
  EventList events(primary);
  if (after.epoch_number != before.epoch_number) {
    events.Add("+new-epoch", absl::StrCat(after.epoch_number));
  }
  if (!same) {
    events.Add("+switch-master", absl::StrCat(primary.name, " ",
                                              before.primary ? HostAndPort(*before.primary) : "? 0",
                                              " ", HostAndPort(primary)));
  }
  if (primary.down() != (same && before.primary && before.primary->down())) {
    events.AddOfPrimary(primary.down() ? "+sdown" : "-sdown");
  }
  if (after.awaiting_election != (same && before.awaiting_election)) {
    events.AddOfPrimary(after.awaiting_election ? "+odown" : "-odown");
  }
  for (const Instance& replica : after.replicas) {
    // As in Redis, a new primary's replicas are all new.
    const Instance* known = same ? FindInstance(before.replicas, replica) : nullptr;
    events.AddChanges("slave", known, replica);
    if (known != nullptr && known->unlinked_since && !replica.unlinked_since) {
      events.AddOf("slave", replica, "+slave-reconf-done");
      events.AddOf("slave", replica, "+replica-reconf-done");  // go-redis listens for this name.
    }
  }
  for (const Instance& sentinel : after.sentinels) {
    events.AddChanges("sentinel", FindInstance(before.sentinels, sentinel), sentinel);
  }
  return events.Take();
}

}  // namespace lapse
