#include "storage/keyspace/lookahead.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <span>

#include "storage/table/prefetch.h"

namespace lapse {
namespace {

// It takes 1 MiB, and is enough for about a hundred million keys.
constexpr int kMaxLastSeenBits = 17;
// Their misses of the address cache overlap only if they are close together.
constexpr size_t kBucketsAtOnce = 8;

}  // namespace

void Lookahead::Add(uint32_t database, std::string_view key, bool to_write) {
  const KeyHasher& hasher = store_.hasher();
  const uint64_t hash = hasher(key);
  upcoming_[count_++] = {
      {key, hash, &hasher}, database, to_write, last_seen_[hash >> (64 - last_seen_bits_)]};
  if (count_ - loading_ == kBucketsAtOnce) LoadBuckets();
}

void Lookahead::LoadBuckets() {
  for (const Upcoming& upcoming : std::span(upcoming_).subspan(loading_, count_ - loading_)) {
    upcoming.loading.PrefetchHome(upcoming.key.hash);
    PrefetchLineToWrite(&store_.StripeFor(upcoming.key.hash));
  }
  loading_ = count_;
}

void Lookahead::LoadEntries() {
  LoadBuckets();
  const uint32_t late = LoadEntriesOf((uint64_t{1} << count_) - 1);
  if (late != 0) LoadEntriesOf(late);
}

uint32_t Lookahead::LoadEntriesOf(uint32_t key_bits) {
  std::array<const Entry*, kCapacity> entries;
  size_t found = 0;
  std::array<const Segment*, kCapacity> growing;
  size_t missing = 0;
  uint32_t late = 0;
  for (; key_bits != 0; key_bits &= key_bits - 1) {
    const int index = std::countr_zero(key_bits);
    Upcoming& upcoming = upcoming_[index];
    const uint64_t hash = upcoming.key.hash;
    Stripe& stripe = store_.StripeFor(hash);
    const std::unique_lock lock(stripe.mutex, std::try_to_lock);
    if (!lock || upcoming.database >= store_.databases()) continue;
    const DatabasePart* part = stripe.held_data().parts[upcoming.database].get();
    if (part == nullptr) continue;
    if (upcoming.to_write) part->PrefetchCounts();
    const BucketArray buckets = part->table().BucketsOf(hash);
    if (buckets != upcoming.loading) [[unlikely]] {
      Remember(hash, upcoming.loading = buckets);
      late |= uint32_t{1} << index;
    } else if (const Entry* entry = buckets.LikelyEntry(hash)) {
      entries[found++] = entry;
    } else if (upcoming.to_write) {
      growing[missing++] = part->table().AddressOfSegment(hash);
    }
  }
  for (const Entry* entry : std::span(entries).first(found)) entry->Prefetch();
  for (const Segment* segment : std::span(growing).first(missing)) PrefetchLine(segment);
  for (uint32_t rest = late; rest != 0; rest &= rest - 1) {
    const Upcoming& upcoming = upcoming_[std::countr_zero(rest)];
    upcoming.loading.PrefetchHome(upcoming.key.hash);
  }
  return late;
}

void Lookahead::Remember(uint64_t hash, BucketArray buckets) {
  if (const int bits = std::min(buckets.prefix_bits(), kMaxLastSeenBits); bits > last_seen_bits_) {
    last_seen_bits_ = bits;
    last_seen_.assign(size_t{1} << bits, {});
  }
  last_seen_[hash >> (64 - last_seen_bits_)] = buckets;
}

}  // namespace lapse
