#include "storage/table/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "common/check.h"
#include "storage/table/prefetch.h"

namespace lapse {
namespace {

std::vector<HashedEntry> EntriesOf(const Segment& segment, const KeyHasher& hasher) {
  std::vector<HashedEntry> entries;
  entries.reserve(segment.size());
  segment.CollectInto(entries, hasher);
  return entries;
}

uint64_t BitAt(int position_from_top) { return uint64_t{1} << (63 - position_from_top); }

}  // namespace

Table::Table(const KeyHasher& hasher, uint64_t hash, int prefix_bits)
    : directory_(1), shift_(64 - prefix_bits), hasher_(hasher), prefix_bits_(prefix_bits) {
  Rebuild(AddSegment(), hash, prefix_bits, {});
}

Cell Table::Insert(uint64_t hash, Entry* entry) {
  while (SegmentOf(hash).full()) Grow(SegmentOf(hash));
  ++size_;
  const Cell cell = SegmentOf(hash).Insert(hash, entry);
  Update(cell, entry);
  return cell;
}

void Table::Update(Cell cell, Entry* entry) {
  cell.bucket->set_entry(cell.index, entry);
  if (cell.segment->NoteDeadline(cell, entry->deadline_ms())) {
    minima_.Lower(cell.segment->number, cell.bucket->earliest_ms());
  }
}

void Table::Move(const Entry* from, Entry* to) {
  const uint64_t hash = hasher_(to->key());
  const Cell cell = FindIf(hash, [from](const Entry* entry) { return entry == from; });
  LAPSE_CHECK(cell);
  cell.bucket->set_entry(cell.index, to);
}

void Table::Erase(Cell cell, uint64_t hash) {
  --size_;
  const bool was_sparse = cell.segment->sparse();
  cell.segment->Erase(cell, hash);
  // One that was sized by a forecast may have been sparse from the start.
  const size_t left = cell.segment->size();
  const bool halved = cell.segment->bucket_count() > 1 && std::has_single_bit(left);
  if (left == 0 || (cell.segment->sparse() && (!was_sparse || halved))) {
    sparse_hashes_.push_back(hash);
  }
}

Segment& Table::Own(uint64_t hash) {
  Segment& segment = SegmentOf(hash);
  if (!segment.shared()) return segment;
  Ref<Segment>& own = segments_[segment.number];
  Ref<Segment> old = std::exchange(own, Ref<Segment>::Make(segment));
  own->ForEach([](Entry* entry) { entry->AddHolder(); });
  // The other tables may have let go meanwhile.
  if (!old.DropIfShared()) old->ForEach([](Entry* entry) { entry->DropHolder(); });
  copied_bytes_ += own->memory_bytes();
  Link(*own);
  return *own;
}

void Table::Release(absl::FunctionRef<void(Entry*)> free) {
  for (Ref<Segment>& segment : segments_) {
    if (segment.DropIfShared()) continue;
    segment->ForEach([free](Entry* entry) {
      if (entry->DropHolder()) free(entry);
    });
  }
}

void Table::Shrink() {
  for (const uint64_t hash : sparse_hashes_) {
    while (MergeWithSibling(SegmentOf(hash))) {
    }
    if (Segment& segment = SegmentOf(hash); segment.sparse() && segment.bucket_count() > 1) {
      const std::vector<HashedEntry> entries = EntriesOf(segment, hasher_);
      segment.ReleaseBuckets();
      Rebuild(segment, hash, segment.prefix_bits(), entries);
    }
  }
  sparse_hashes_.clear();
  while (deepest_segments_ == 0) ResizeDirectory(directory_bits() - 1);
}

Segment& Table::AddSegment() {
  Segment& segment = *segments_.emplace_back(Ref<Segment>::Make());
  segment.number = segments_.size() - 1;
  minima_.Resize(segments_.size());
  segment_bytes_ += segment.memory_bytes();
  deepest_segments_ += IsDeepest(segment);
  return segment;
}

void Table::RemoveSegment(Segment& segment) {
  segment_bytes_ -= segment.memory_bytes();
  deepest_segments_ -= IsDeepest(segment);
  const size_t number = segment.number;
  const size_t last = segments_.size() - 1;
  minima_.Set(number, minima_.leaf(last));
  minima_.Set(last, kNever);
  Own(segments_[last]->hashes().first).number = number;
  std::swap(segments_[number], segments_[last]);
  segments_.pop_back();
  minima_.Resize(segments_.size());
}

void Table::Rebuild(Segment& segment, uint64_t hash, int prefix_bits,
                    std::span<const HashedEntry> entries, size_t expected) {
  segment_bytes_ -= segment.memory_bytes();
  deepest_segments_ -= IsDeepest(segment);
  segment.Rebuild(hash, prefix_bits, entries, expected);
  segment_bytes_ += segment.memory_bytes();
  deepest_segments_ += IsDeepest(segment);

  minima_.Set(segment.number, segment.EarliestMs());
  Link(segment);
}

void Table::Link(Segment& segment) {
  ++version_;
  std::fill(directory_.begin() + DirectoryIndex(segment.hashes().first),
            directory_.begin() + DirectoryIndex(segment.hashes().last) + 1,
            SegmentLink{&segment, segment.buckets()});
}

void Table::ResizeDirectory(int bits) {
  std::vector<SegmentLink> resized(size_t{1} << (bits - prefix_bits_));
  const bool doubles = resized.size() > directory_.size();
  for (size_t index = 0; index < resized.size(); ++index) {
    resized[index] = directory_[doubles ? index / 2 : index * 2];
  }
  directory_ = std::move(resized);
  shift_ = 64 - bits;
  deepest_segments_ =
      std::ranges::count_if(segments_, [this](const auto& segment) { return IsDeepest(*segment); });
}

void Table::Grow(Segment& segment) {
  std::vector<HashedEntry> entries = EntriesOf(segment, hasher_);
  // A large table's segments all grow at about the same time, so none reuses another's buckets.
  if (segments_.size() > 1) segment.ReleaseBuckets();
  Spread(segment, segment.hashes().first, segment.prefix_bits(), entries,
         Forecast(segment, entries));
}

// Keys from a snapshot or another set arrive in the order of their hashes. They would crowd into
// the first buckets of each segment, unless it is sized for those still to come.
size_t Table::Forecast(const Segment& segment, std::span<const HashedEntry> entries) const {
  // So many random hashes span less than this share about once in 10^11 times.
  constexpr size_t kEnoughEntries = 56;
  constexpr double kCrowdedShare = 0.6;
  // The rest may never come, so what is set aside stays small beside what has.
  if (entries.size() < kEnoughEntries || size_ <= Segment::kMaxEntries) return entries.size();
  uint64_t lowest = UINT64_MAX;
  uint64_t highest = 0;
  // std::ranges::minmax() branches on each pair.
  for (const HashedEntry& hashed : entries) {
    lowest = std::min(lowest, hashed.hash);
    highest = std::max(highest, hashed.hash);
  }
  const double share =
      std::ldexp(static_cast<double>(highest - lowest) + 1, segment.prefix_bits() - 64);
  if (share >= kCrowdedShare) return entries.size();

  const size_t max_directory = size_ / 4;
  const size_t max_parts = max_directory >> (segment.prefix_bits() - prefix_bits_);
  const auto most = static_cast<double>(std::bit_floor(max_parts) * (Segment::kMaxEntries - 1));
  const double forecast = std::min(static_cast<double>(entries.size()) / share, most);
  return std::max(entries.size(), static_cast<size_t>(forecast));
}

void Table::Spread(Segment& segment, uint64_t hash, int prefix_bits, std::span<HashedEntry> entries,
                   size_t expected) {
  if (entries.empty()) expected = 0;
  if (expected < Segment::kMaxEntries) {
    Rebuild(segment, hash, prefix_bits, entries, expected);
    return;
  }
  if (prefix_bits == directory_bits()) ResizeDirectory(prefix_bits + 1);
  const uint64_t bit = BitAt(prefix_bits);
  const auto upper = std::partition(entries.begin(), entries.end(),
                                    [bit](const auto& hashed) { return (hashed.hash & bit) == 0; });
  Spread(segment, hash, prefix_bits + 1, {entries.begin(), upper}, expected / 2);
  Spread(AddSegment(), hash | bit, prefix_bits + 1, {upper, entries.end()}, expected / 2);
}

bool Table::MergeWithSibling(Segment& segment) {
  const int bits = segment.prefix_bits();
  if (bits == prefix_bits_) return false;
  const uint64_t hash = segment.hashes().first;
  const uint64_t sibling_hash = hash ^ BitAt(bits - 1);
  if (const Segment& other = SegmentOf(sibling_hash);
      other.prefix_bits() != bits || segment.size() + other.size() > Segment::kMaxEntries / 3) {
    return false;
  }
  Segment& sibling = Own(sibling_hash);
  std::vector<HashedEntry> entries = EntriesOf(segment, hasher_);
  sibling.CollectInto(entries, hasher_);
  segment.ReleaseBuckets();
  sibling.ReleaseBuckets();
  RemoveSegment(sibling);
  Rebuild(segment, hash, bits - 1, entries);
  return true;
}

Table::SweepCursor Table::RandomCursor(Random& random) const {
  const Segment& segment = SegmentOf(random.Next());
  return {.segment = segment.number, .bucket = random.Below(segment.bucket_count())};
}

size_t Table::Sweep(SweepCursor& cursor, int64_t before_ms, size_t limit,
                    absl::FunctionRef<void(Cell)> visit) {
  std::optional<size_t> number = minima_.NextBelow(cursor.segment, before_ms);
  if (!number) number = minima_.NextBelow(0, before_ms);
  if (!number) return 0;
  if (*number != cursor.segment) cursor = {.segment = *number};

  Segment& segment = *segments_[*number];
  const size_t visited = segment.Sweep(cursor.bucket, before_ms, limit, visit);
  minima_.Set(*number, segment.EarliestMs());
  if (cursor.bucket >= segment.bucket_count()) cursor = {.segment = *number + 1};
  return visited;
}

uint64_t Table::IntervalEnd(uint64_t first, size_t count) const {
  const uint64_t table_last = hashes().last;
  if (count >= size_) return table_last;
  // Goes by each segment's own density, which is uneven while keys are removed in hash order.
  while (true) {
    const Segment& segment = SegmentOf(first);
    const HashInterval own = segment.hashes();
    const uint64_t per_entry = (own.last - own.first) / (segment.size() + 1);
    const size_t left = (own.last - first) / per_entry;
    if (count < left) return first + count * per_entry;
    if (own.last == table_last) return table_last;
    count -= left;
    first = own.last + 1;
  }
}

void Table::ForEach(HashInterval interval, absl::FunctionRef<void(const Entry&)> visit) const {
  for (uint64_t next = interval.first;;) {
    const Segment& segment = SegmentOf(next);
    segment.ForEach(interval, hasher_, visit);
    if (segment.hashes().last >= interval.last) return;
    next = segment.hashes().last + 1;
  }
}

Entry* Table::RandomEntry(Random& random) const {
  // Every cell is equally likely. Shrinking keeps many of them filled, so few draws are needed.
  const size_t buckets = segments_.size() > 1 ? Segment::kMaxBuckets : segments_[0]->bucket_count();
  while (true) {
    const Segment& segment = *segments_[random.Below(segments_.size())];
    const size_t cell = random.Below(buckets * Bucket::kCells);
    if (cell / Bucket::kCells >= segment.bucket_count()) continue;
    Entry* entry = segment.bucket(cell / Bucket::kCells).entry(cell % Bucket::kCells);
    if (entry != nullptr) return entry;
  }
}

void Table::Sample(size_t count, bool with_deadline, Random& random,
                   absl::FunctionRef<void(const Entry&)> visit) const {
  constexpr size_t kBatch = 32;
  std::array<std::pair<const Bucket*, int>, kBatch> places;
  std::array<const Entry*, kBatch> entries;
  while (count > 0) {
    // Some of the cells will be vacant.
    const size_t draws = std::min(count + count / 2 + 1, kBatch);
    // A segment holds hundreds of keys, enough for a fair sample, on a few pages of memory.
    const Segment& segment = SegmentOf(random.Next());
    for (size_t i = 0; i < draws; ++i) {
      const uint64_t bits = random.Next();
      places[i] = {&segment.Home(bits), bits % Bucket::kCells};
      PrefetchLine(places[i].first);
    }
    size_t found = 0;
    for (size_t i = 0; i < draws && found < count; ++i) {
      const auto [bucket, cell] = places[i];
      const Entry* entry = bucket->entry(cell);
      if (entry == nullptr || (with_deadline && !bucket->has_deadline(cell))) continue;
      PrefetchLine(entry);
      PrefetchLine(entry + 3);  // The key, which may begin in the next line.
      entries[found++] = entry;
    }
    for (size_t i = 0; i < found; ++i) visit(*entries[i]);
    count -= found;
  }
}

}  // namespace lapse
