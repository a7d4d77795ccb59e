#include "client/lab/three_bands.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/lab/evicting_node.h"
#include "client/lab/exact_lru.h"
#include "common/check.h"

namespace lapse::lab {
namespace {

// Several ticks of the node's LRU clock, to which keys used within one look equally old.
constexpr absl::Duration kReadingTick = absl::Milliseconds(10);
constexpr size_t kReadingTicks = 100;

std::vector<KeyId> KeysFrom(size_t first, size_t count) {
  std::vector<KeyId> keys(count);
  std::iota(keys.begin(), keys.end(), static_cast<KeyId>(first));
  return keys;
}

// The keys of each step, in order.
struct Script {
  explicit Script(const BandLoad& load)
      : written(KeysFrom(0, load.keys)), read(written), added(KeysFrom(load.keys, load.keys / 2)) {
    if (load.reverse) std::ranges::reverse(read);
  }

  std::vector<KeyId> written;
  std::vector<KeyId> read;
  std::vector<KeyId> added;
};

absl::Status ReadSlowly(const EvictingNode& node, std::span<const KeyId> keys) {
  for (size_t ticks_left = kReadingTicks; ticks_left > 0; --ticks_left) {
    const size_t count = keys.size() / ticks_left;
    LAPSE_RETURN_IF_ERROR(node.Read(keys.first(count)));
    keys = keys.subspan(count);
    absl::SleepFor(kReadingTick);
  }
  return absl::OkStatus();
}

// `held` is by key.
Bands BandsOf(const Script& script, const std::vector<bool>& held) {
  Bands bands;
  for (const KeyId key : script.read) {
    bands.outcomes.push_back(held[key] ? KeyOutcome::kKept : KeyOutcome::kEvicted);
  }
  for (const KeyId key : script.added) {
    bands.outcomes.push_back(held[key] ? KeyOutcome::kAdded : KeyOutcome::kEvicted);
  }
  return bands;
}

}  // namespace

std::array<int64_t, 3> Bands::CountEvictions() const {
  const auto outer = static_cast<ptrdiff_t>(outcomes.size() / 3);
  return {std::count(outcomes.begin(), outcomes.begin() + outer, KeyOutcome::kEvicted),
          std::count(outcomes.begin() + outer, outcomes.end() - outer, KeyOutcome::kEvicted),
          std::count(outcomes.end() - outer, outcomes.end(), KeyOutcome::kEvicted)};
}

Bands ExactBands(const BandLoad& load) {
  const Script script(load);
  std::vector<bool> held(script.written.size() + script.added.size());
  ExactLru cache(held.size(), load.keys);
  for (const auto* step : {&script.written, &script.read, &script.added}) {
    for (const KeyId key : *step) cache.Request(key);
  }
  for (KeyId key = 0; key < held.size(); ++key) held[key] = cache.Holds(key);
  return BandsOf(script, held);
}

absl::StatusOr<Bands> MeasureBands(const std::string& lapsed, const BandLoad& load,
                                   const Sampling& sampling) {
  const Script script(load);
  LAPSE_ASSIGN_OR_RETURN(const auto node,
                         EvictingNode::Start(lapsed, load.keys,
                                             {{"maxmemory-policy", "allkeys-lru"},
                                              {"maxmemory-samples", absl::StrCat(sampling.samples)},
                                              {"maxmemory-pool", absl::StrCat(sampling.pool)}}));
  LAPSE_RETURN_IF_ERROR(node.Request(script.written).status());
  LAPSE_RETURN_IF_ERROR(ReadSlowly(node, script.read));
  LAPSE_RETURN_IF_ERROR(node.LimitToPresentSize());
  LAPSE_RETURN_IF_ERROR(node.Request(script.added).status());
  LAPSE_ASSIGN_OR_RETURN(const auto held,
                         node.Holds(KeysFrom(0, script.written.size() + script.added.size())));
  return BandsOf(script, held);
}

}  // namespace lapse::lab
