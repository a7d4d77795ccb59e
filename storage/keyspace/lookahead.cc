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
  coming_[count_++] = {
      {key, hash, &hasher}, database, to_write, last_seen_[hash >> (64 - last_seen_bits_)]};
  if (count_ - loading_ == kBucketsAtOnce) LoadBuckets();
}

void Lookahead::LoadBuckets() {
  for (const Coming& coming : std::span(coming_).subspan(loading_, count_ - loading_)) {
    coming.loading.PrefetchHome(coming.key.hash);
    PrefetchLineToWrite(&store_.stripes_[store_.StripeOf(coming.key.hash)]);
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
    Coming& coming = coming_[index];
    const uint64_t hash = coming.key.hash;
    Store::Stripe& stripe = store_.stripes_[store_.StripeOf(hash)];
    const std::unique_lock lock(stripe.mutex, std::try_to_lock);
    if (!lock || coming.database >= store_.databases()) continue;
    const DatabasePart* part = stripe.parts[coming.database].get();
    if (part == nullptr) continue;
    if (coming.to_write) part->PrefetchCounts();
    const BucketArray buckets = part->table().BucketsOf(hash);
    if (buckets != coming.loading) [[unlikely]] {
      Remember(hash, coming.loading = buckets);
      late |= uint32_t{1} << index;
    } else if (const Entry* entry = buckets.LikelyEntry(hash)) {
      entries[found++] = entry;
    } else if (coming.to_write) {
      growing[missing++] = part->table().AddressOfSegment(hash);
    }
  }
  for (const Entry* entry : std::span(entries).first(found)) entry->Prefetch();
  for (const Segment* segment : std::span(growing).first(missing)) PrefetchLine(segment);
  for (uint32_t rest = late; rest != 0; rest &= rest - 1) {
    const Coming& coming = coming_[std::countr_zero(rest)];
    coming.loading.PrefetchHome(coming.key.hash);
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
