#include "storage/table/segment.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "storage/table/prefetch.h"

namespace lapse {
namespace {

// 1, 2, 3, 4, 6, 8, 12...: steps small enough to keep buckets well filled,
// and sizes that the allocator does not round up.
size_t BucketsFor(size_t entries) {
  const size_t needed = (entries + entries / 8) / Segment::kEntriesPerBucket + 1;
  const size_t power = std::bit_ceil(needed);
  const size_t between = power / 4 * 3;
  return std::min(needed <= between ? between : power, Segment::kMaxBuckets);
}

int64_t SummaryOf(int64_t deadline_ms) { return std::clamp<int64_t>(deadline_ms, 0, kNever - 1); }

}  // namespace

Segment::Segment(const Segment& other)
    : Counted(other),
      number(other.number),
      size_(other.size_),
      bucket_count_(other.bucket_count_),
      prefix_bits_(other.prefix_bits_),
      buckets_(std::make_unique<Bucket[]>(bucket_count_)),
      first_hash_(other.first_hash_),
      group_earliest_ms_(other.group_earliest_ms_) {
  std::copy_n(other.buckets_.get(), bucket_count_, buckets_.get());
}

void Segment::Rebuild(uint64_t hash, int prefix_bits, std::span<const HashedEntry> entries,
                      size_t expected) {
  prefix_bits_ = prefix_bits;
  first_hash_ = hash & ~(UINT64_MAX >> prefix_bits);
  size_ = 0;
  bucket_count_ = BucketsFor(std::max(entries.size(), expected));
  buckets_ = std::make_unique<Bucket[]>(bucket_count_);
  group_earliest_ms_.fill(kNever);
  // NoteDeadline() would do, but its branches are unpredictable while the buckets fill.
  std::array<int64_t, kMaxBuckets> earliest_ms;
  std::fill_n(earliest_ms.begin(), bucket_count_, kNever);
  for (const HashedEntry& hashed : entries) {
    const Cell cell = Insert(hashed.hash, hashed.entry);
    if (hashed.deadline_ms == kNoDeadline) continue;
    cell.bucket->SetHasDeadline(cell.index, true);
    int64_t& earliest = earliest_ms[cell.bucket - buckets_.get()];
    earliest = std::min(earliest, SummaryOf(hashed.deadline_ms));
  }
  for (size_t index = 0; index < bucket_count_; ++index) {
    buckets_[index].set_earliest_ms(earliest_ms[index]);
    int64_t& group = group_earliest_ms_[index / kGroupBuckets];
    group = std::min(group, earliest_ms[index]);
  }
}

void Segment::CollectInto(std::vector<HashedEntry>& entries, const KeyHasher& hasher) const {
  const size_t first = entries.size();
  for (size_t index = 0; index < bucket_count_; ++index) {
    for (const int cell : buckets_[index].Occupied()) {
      entries.emplace_back().entry = buckets_[index].entry(cell);
    }
  }
  // Misses of the address cache overlap only if they are close together.
  const std::span added = std::span(entries).subspan(first);
  for (const HashedEntry& hashed : added) PrefetchLine(hashed.entry);
  for (HashedEntry& hashed : added) {
    hashed.hash = hashed.entry->Hash(hasher);
    hashed.deadline_ms = hashed.entry->deadline_ms();
  }
}

void Segment::ReleaseBuckets() {
  static const size_t page_bytes = sysconf(_SC_PAGESIZE);
  void* first_page = buckets_.get();
  size_t bytes = bucket_count_ * sizeof(Bucket);
  if (std::align(page_bytes, page_bytes, first_page, bytes) == nullptr) return;
  madvise(first_page, bytes - bytes % page_bytes, MADV_DONTNEED);
}

Cell Segment::Insert(uint64_t hash, Entry* entry) {
  ++size_;
  for (size_t index = HomeIndex(hash);; index = After(index)) {
    Bucket& bucket = buckets_[index];
    if (const CellSet vacant = bucket.Vacant(); !vacant.empty()) {
      bucket.Fill(*vacant, Bucket::TagOf(hash), entry);
      return {this, &bucket, *vacant};
    }
    bucket.AddOverflow();
  }
}

void Segment::Erase(Cell cell, uint64_t hash) {
  --size_;
  cell.bucket->Vacate(cell.index);
  for (size_t index = HomeIndex(hash); &buckets_[index] != cell.bucket; index = After(index)) {
    buckets_[index].RemoveOverflow();
  }
}

bool Segment::NoteDeadline(Cell cell, int64_t deadline_ms) {
  cell.bucket->SetHasDeadline(cell.index, deadline_ms != kNoDeadline);
  if (deadline_ms == kNoDeadline) return false;
  deadline_ms = SummaryOf(deadline_ms);
  if (deadline_ms >= cell.bucket->earliest_ms()) return false;
  cell.bucket->set_earliest_ms(deadline_ms);
  int64_t& group = group_earliest_ms_[(cell.bucket - buckets_.get()) / kGroupBuckets];
  if (deadline_ms >= group) return false;
  group = deadline_ms;
  return true;
}

int64_t Segment::EarliestMs() const { return std::ranges::min(group_earliest_ms_); }

size_t Segment::GroupEnd(size_t index) const {
  return std::min<size_t>((index / kGroupBuckets + 1) * kGroupBuckets, bucket_count_);
}

size_t Segment::Sweep(size_t& next_bucket, int64_t before_ms, size_t limit,
                      absl::FunctionRef<void(Cell)> visit) {
  while (next_bucket < bucket_count_ &&
         group_earliest_ms_[next_bucket / kGroupBuckets] >= before_ms) {
    next_bucket = GroupEnd(next_bucket);
  }
  if (next_bucket >= bucket_count_) return 0;

  const size_t first = next_bucket;
  const size_t group_end = GroupEnd(first);
  size_t visited = 0;
  for (; next_bucket < group_end && visited < limit; ++next_bucket) {
    const Bucket& bucket = buckets_[next_bucket];
    if (bucket.earliest_ms() >= before_ms) continue;
    for (const int cell : bucket.WithDeadline()) {
      PrefetchLine(bucket.entry(cell));
      ++visited;
    }
  }
  for (size_t index = first; index < next_bucket; ++index) {
    Bucket& bucket = buckets_[index];
    if (bucket.earliest_ms() >= before_ms) continue;
    for (const int cell : bucket.WithDeadline()) visit({this, &bucket, cell});
    int64_t earliest_ms = kNever;
    for (const int cell : bucket.WithDeadline()) {
      earliest_ms = std::min(earliest_ms, SummaryOf(bucket.entry(cell)->deadline_ms()));
    }
    bucket.set_earliest_ms(earliest_ms);
  }

  int64_t& group = group_earliest_ms_[first / kGroupBuckets];
  group = kNever;
  for (size_t index = first / kGroupBuckets * kGroupBuckets; index < group_end; ++index) {
    group = std::min(group, buckets_[index].earliest_ms());
  }
  return visited;
}

void Segment::ForEach(HashInterval interval, const KeyHasher& hasher,
                      absl::FunctionRef<void(const Entry&)> visit) const {
  const HashInterval own = hashes();
  const bool whole = interval.contains(own.first) && interval.contains(own.last);
  const size_t first = HomeIndex(std::max(interval.first, own.first));
  size_t count = HomeIndex(std::min(interval.last, own.last)) - first + 1;
  while (count < bucket_count_ && buckets_[(first + count - 1) % bucket_count_].overflowed()) {
    ++count;
  }
  constexpr size_t kLookAhead = 3;
  for (size_t step = 0; step < count + kLookAhead; ++step) {
    if (step < count) {
      const Bucket& coming = buckets_[(first + step) % bucket_count_];
      for (const int cell : coming.Occupied()) PrefetchLine(coming.entry(cell));
    }
    if (step < kLookAhead) continue;
    const Bucket& bucket = buckets_[(first + step - kLookAhead) % bucket_count_];
    for (const int cell : bucket.Occupied()) {
      const Entry& entry = *bucket.entry(cell);
      if (whole || interval.contains(entry.Hash(hasher))) visit(entry);
    }
  }
}

void Segment::ForEach(absl::FunctionRef<void(Entry*)> visit) const {
  constexpr size_t kLookAhead = 3;
  for (size_t index = 0; index < bucket_count_; ++index) {
    const Bucket& coming = buckets_[(index + kLookAhead) % bucket_count_];
    for (const int cell : coming.Occupied()) PrefetchLine(coming.entry(cell));
    for (const int cell : buckets_[index].Occupied()) visit(buckets_[index].entry(cell));
  }
}

}  // namespace lapse
