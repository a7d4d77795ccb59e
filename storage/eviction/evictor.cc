#include "storage/eviction/evictor.h"

#include <algorithm>
#include <optional>

#include "storage/eviction/upkeep.h"

namespace lapse {
namespace {

using enum EvictionPolicy::Order;

constexpr size_t kEvictionsPerClockReading = 16;
// Other threads may use or remove each candidate first, but hardly this often.
constexpr int kMaxRounds = 100;
// With this many keys in each, any one stripe is a fair sample of them all.
constexpr size_t kTypicalStripeKeys = 256;
constexpr size_t kMaxEvictionsPerCount = 64;
// Sampling mostly waits for memory, and the waits of one filling overlap. The pool must have room
// for several times this many, or it would drop candidates that are about to be needed.
constexpr size_t kEvictionsPerFilling = 4;
// Where fewer keys than one in this many have a deadline, drawing at random finds too few.
constexpr size_t kSparseDeadlines = 8;

// Visits about `count` random keys of a held stripe, in which nothing has been changed.
template <typename Visitor>
void SampleStripe(const LockedStripes& locked, size_t stripe, bool volatile_only, size_t count,
                  Random& random, Visitor visit) {
  // Each database gets its share of the draws that the ones before it left.
  size_t keys_left = locked.store().KeysIn(stripe, volatile_only);
  for (uint32_t database = 0; keys_left > 0 && count > 0; ++database) {
    DatabasePart* part = locked.data(stripe).parts[database].get();
    if (part == nullptr) continue;
    Table& table = part->table();
    const size_t keys = volatile_only ? part->deadline_count() : table.size();
    if (keys == 0) continue;
    size_t draws = keys == keys_left ? count : 0;
    for (size_t i = 0; keys < keys_left && i < count; ++i) draws += random.Below(keys_left) < keys;
    count -= draws;
    keys_left -= keys;

    const auto visit_here = [&](const Entry& entry) { visit(database, entry); };
    if (keys * kSparseDeadlines >= table.size()) {
      table.Sample(draws, volatile_only, random, visit_here);
      continue;
    }
    Table::SweepCursor cursor = table.RandomCursor(random);
    for (size_t wanted = std::min(draws, keys); wanted > 0;) {
      wanted -= std::min(wanted, table.Sweep(cursor, kNever, wanted,
                                             [&](Cell cell) { visit_here(*cell.entry()); }));
    }
  }
}

}  // namespace

Evictor::Room Evictor::RunSlice(absl::Duration budget) {
  MemoryLimit& limit = store_.limit();
  const Room room = store_.over_limit() ? EvictDownTo(limit.bytes(), budget) : Room::kEnough;
  if (limit.ceiling() != limit.bytes()) limit.LowerCeiling(store_.used_bytes());
  return room;
}

Evictor::Room Evictor::EvictDownTo(size_t bytes, absl::Duration budget) {
  std::optional<absl::Duration> stop_at;
  for (size_t evicted = 1;; ++evicted) {
    if (!EvictOne()) return store_.over_limit() ? Room::kNone : Room::kEnough;
    if (store_.used_bytes() <= bytes) return Room::kEnough;
    if (evicted % kEvictionsPerClockReading != 0) continue;
    const absl::Duration now = clock_.Monotonic();
    if (!stop_at) stop_at = now + budget;
    if (now >= *stop_at) return Room::kNotYet;
  }
}

bool Evictor::EvictOne() {
  if (const uint64_t generation = store_.limit().generation(); generation != generation_) {
    generation_ = generation;
    settings_ = LockedStripes(store_, StripeSet::Of(0), IfPaused::kEnter).eviction();
    pool_.clear();
    evictions_until_count_ = 0;
  }
  if (settings_.policy.order == kNone) return false;
  for (int round = 0; round < kMaxRounds && store_.takes_writes(); ++round) {
    if (round > 0 || evictions_until_count_-- == 0) RecountKeys();
    if (keys_ == 0) return false;
    if (evictions_sampled_for_ == 0 || pool_.empty()) FillPool();
    --evictions_sampled_for_;
    while (!pool_.empty()) {
      const Candidate candidate = pool_.back();
      pool_.pop_back();
      if (!TryEvict(candidate)) continue;
      if (adaptive()) RebuildRanksIfDue(store_, keys_);
      return true;
    }
  }
  return false;
}

void Evictor::RecountKeys() {
  keys_ = 0;
  for (size_t stripe = 0; stripe < store_.stripe_count(); ++stripe) {
    keys_ += stripe_keys_[stripe] = store_.KeysIn(stripe, settings_.policy.volatile_only);
  }
  evictions_until_count_ = std::min(keys_ / kTypicalStripeKeys, kMaxEvictionsPerCount);
}

size_t Evictor::RandomStripe() {
  size_t stripe = 0;
  for (size_t rank = accessor_.random().Below(keys_); rank >= stripe_keys_[stripe]; ++stripe) {
    rank -= stripe_keys_[stripe];
  }
  return stripe;
}

void Evictor::FillPool() {
  HitDensity& density = store_.hit_density();
  const bool random = settings_.policy.order == kRandom;
  const size_t pool_size = random ? 1 : std::max<size_t>(settings_.pool, 1);
  const bool many_keys = keys_ >= kTypicalStripeKeys * store_.stripe_count();
  const bool ahead = many_keys && !adaptive() && pool_size >= 4 * kEvictionsPerFilling;
  evictions_sampled_for_ = ahead ? kEvictionsPerFilling : 1;
  const size_t samples = random ? 1 : settings_.samples * (adaptive() ? 2 : evictions_sampled_for_);
  if (adaptive()) {
    for (Candidate& known : pool_) known.worth = density.Worth(known.mark, known.bytes);
    std::ranges::sort(pool_, std::greater(), &Candidate::worth);
  }
  const double weight = static_cast<double>(keys_) / static_cast<double>(samples);
  const size_t per_stripe = many_keys ? samples : 1;
  for (size_t drawn = 0; drawn < samples; drawn += per_stripe) {
    const size_t stripe = RandomStripe();
    const LockedStripes locked(store_, StripeSet::Of(stripe), IfPaused::kEnter);
    HitDensity::Observed& observed = locked.data(stripe).observed;
    if (adaptive() && drawn == 0) density.SampleGhost(observed, accessor_.random());
    SampleStripe(locked, stripe, settings_.policy.volatile_only, per_stripe, accessor_.random(),
                 [&](uint32_t database, const Entry& entry) {
                   if (adaptive()) density.OnSample(observed, entry.mark(), weight);
                   Consider(database, entry, pool_size);
                 });
  }
}

void Evictor::Consider(uint32_t database, const Entry& entry, size_t pool_size) {
  const uint64_t worth = WorthOf(entry);
  if (pool_.size() >= pool_size && worth >= pool_.front().worth) return;
  const uint64_t hash = store_.hasher()(entry.key());
  std::erase_if(pool_, [&](const Candidate& known) {
    return known.hash == hash && known.database == database;
  });
  if (pool_.size() >= pool_size) pool_.erase(pool_.begin());
  pool_.insert(std::ranges::lower_bound(pool_, worth, std::greater(), &Candidate::worth),
               {worth, hash, adaptive() ? MemoryOf(entry) : 0, database, entry.mark()});
}

uint64_t Evictor::WorthOf(const Entry& entry) const {
  const UseClock& clock = store_.use_clock();
  const uint32_t mark = entry.mark();
  switch (settings_.policy.order) {
    case kLru:
      return clock.UsedAt(mark);
    case kLfu:
      return clock.Frequency(mark, settings_.lfu_decay_minutes) << 16 |
             (UINT16_MAX - clock.IdleMinutes(mark));
    case kTtl:
      return entry.deadline_ms();
    case kAdaptive:
      return store_.hit_density().Worth(mark, MemoryOf(entry));
    case kRandom:
    case kNone:
      break;
  }
  return 0;
}

bool Evictor::TryEvict(const Candidate& candidate) {
  const size_t stripe = store_.StripeOf(candidate.hash);
  Transaction transaction(accessor_, StripeSet::Of(stripe));
  const DatabasePart* part = transaction.part(stripe, candidate.database);
  if (part == nullptr || !store_.takes_writes()) return false;
  const Cell cell = part->table().FindByHash(candidate.hash);
  if (!cell) return false;
  const Entry& entry = *cell.entry();
  if (settings_.policy.volatile_only && !entry.has_deadline()) return false;
  const bool unchanged = settings_.policy.order == kTtl ? WorthOf(entry) == candidate.worth
                                                        : entry.mark() == candidate.mark;
  if (!unchanged) return false;
  const bool due = transaction.IsDue(entry);
  StripeData& data = transaction.data(stripe);
  ++(due ? data.counters.expired_actively : data.counters.evicted);
  Item item = transaction.ItemAt(candidate.database, cell, candidate.hash);
  transaction.Erase(item, due ? DeleteReason::kExpired : DeleteReason::kEvicted);
  if (adaptive()) {
    store_.hit_density().OnEvict(data.observed, candidate.hash, candidate.mark, keys_);
  }
  return true;
}

}  // namespace lapse
