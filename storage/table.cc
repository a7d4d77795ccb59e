#include "storage/table.h"

#include <algorithm>
#include <utility>

#include "common/check.h"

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

Slot Table::Insert(uint64_t hash, Entry* entry) {
  while (SegmentOf(hash).full()) Grow(SegmentOf(hash));
  ++size_;
  const Slot slot = SegmentOf(hash).Insert(hash, entry);
  Update(slot, entry);
  return slot;
}

void Table::Update(Slot slot, Entry* entry) {
  slot.bucket->set_entry(slot.index, entry);
  if (slot.segment->NoteDeadline(slot)) {
    minima_.Lower(slot.segment->number, slot.bucket->earliest_ms());
  }
}

void Table::Move(const Entry* from, Entry* to) {
  const uint64_t hash = hasher_(to->key());
  const Slot slot =
      SegmentOf(hash).Find(hash, [from](const Entry* entry) { return entry == from; });
  LAPSE_CHECK(slot);
  slot.bucket->set_entry(slot.index, to);
}

void Table::Erase(Slot slot, uint64_t hash) {
  --size_;
  const bool was_sparse = slot.segment->sparse();
  slot.segment->Erase(slot, hash);
  if (slot.segment->size() == 0 || (!was_sparse && slot.segment->sparse())) {
    sparse_hashes_.push_back(hash);
  }
}

void Table::Shrink() {
  for (const uint64_t hash : sparse_hashes_) {
    while (MergeWithSibling(SegmentOf(hash))) {
    }
    if (Segment& segment = SegmentOf(hash); segment.sparse() && segment.bucket_count() > 1) {
      Rebuild(segment, hash, segment.prefix_bits(), EntriesOf(segment, hasher_));
    }
  }
  sparse_hashes_.clear();
  while (segments_by_prefix_bits_[directory_bits()] == 0) ResizeDirectory(directory_bits() - 1);
}

Segment& Table::AddSegment() {
  Segment& segment = *segments_.emplace_back(std::make_unique<Segment>());
  segment.number = segments_.size() - 1;
  minima_.Resize(segments_.size());
  segment_bytes_ += segment.memory_bytes();
  ++segments_by_prefix_bits_[segment.prefix_bits()];
  return segment;
}

void Table::RemoveSegment(Segment& segment) {
  segment_bytes_ -= segment.memory_bytes();
  --segments_by_prefix_bits_[segment.prefix_bits()];
  const size_t number = segment.number;
  const size_t last = segments_.size() - 1;
  minima_.Set(number, minima_.leaf(last));
  minima_.Set(last, kNever);
  segments_[last]->number = number;
  std::swap(segments_[number], segments_[last]);
  segments_.pop_back();
  minima_.Resize(segments_.size());
}

void Table::Rebuild(Segment& segment, uint64_t hash, int prefix_bits,
                    std::span<const HashedEntry> entries) {
  ++version_;
  segment_bytes_ -= segment.memory_bytes();
  --segments_by_prefix_bits_[segment.prefix_bits()];
  segment.Rebuild(hash, prefix_bits, entries);
  segment_bytes_ += segment.memory_bytes();
  ++segments_by_prefix_bits_[prefix_bits];

  minima_.Set(segment.number, segment.EarliestMs());
  std::fill(directory_.begin() + DirectoryIndex(segment.hashes().first),
            directory_.begin() + DirectoryIndex(segment.hashes().last) + 1, &segment);
}

void Table::ResizeDirectory(int bits) {
  std::vector<Segment*> resized(size_t{1} << (bits - prefix_bits_));
  const bool doubles = resized.size() > directory_.size();
  for (size_t index = 0; index < resized.size(); ++index) {
    resized[index] = directory_[doubles ? index / 2 : index * 2];
  }
  directory_ = std::move(resized);
  shift_ = 64 - bits;
}

void Table::Grow(Segment& segment) {
  std::vector<HashedEntry> entries = EntriesOf(segment, hasher_);
  const HashInterval own = segment.hashes();
  const int bits = segment.prefix_bits();
  if (segment.bucket_count() < Segment::kMaxBuckets) {
    Rebuild(segment, own.first, bits, entries);
    return;
  }
  if (bits == directory_bits()) ResizeDirectory(bits + 1);
  const auto upper = std::partition(entries.begin(), entries.end(), [bits](const auto& hashed) {
    return (hashed.hash & BitAt(bits)) == 0;
  });
  Rebuild(segment, own.first, bits + 1, {entries.begin(), upper});
  Rebuild(AddSegment(), own.last, bits + 1, {upper, entries.end()});
}

bool Table::MergeWithSibling(Segment& segment) {
  const int bits = segment.prefix_bits();
  if (bits == prefix_bits_) return false;
  const uint64_t hash = segment.hashes().first;
  Segment& sibling = SegmentOf(hash ^ BitAt(bits - 1));
  if (sibling.prefix_bits() != bits || segment.size() + sibling.size() > Segment::kMaxEntries / 3) {
    return false;
  }
  std::vector<HashedEntry> entries = EntriesOf(segment, hasher_);
  sibling.CollectInto(entries, hasher_);
  RemoveSegment(sibling);
  Rebuild(segment, hash, bits - 1, entries);
  return true;
}

Table::SweepCursor Table::RandomCursor(Random& random) const {
  const Segment& segment = SegmentOf(random.Next());
  return {.segment = segment.number, .bucket = random.Below(segment.bucket_count())};
}

size_t Table::Sweep(SweepCursor& cursor, int64_t before_ms, size_t limit,
                    absl::FunctionRef<void(Slot)> visit) {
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
  // Shrinking keeps the share of filled slots high, so few draws are needed.
  while (true) {
    const uint64_t bits = random.Next();
    if (Entry* entry = Home(bits).entry(bits % Bucket::kSlots)) return entry;
  }
}

void Table::Sample(size_t count, bool with_deadline, Random& random,
                   absl::FunctionRef<void(const Entry&)> visit) const {
  constexpr size_t kBatch = 24;
  std::array<std::pair<const Bucket*, int>, kBatch> places;
  std::array<const Entry*, kBatch> entries;
  while (count > 0) {
    // Some of the slots will be vacant.
    const size_t draws = std::min(count + count / 2 + 1, kBatch);
    for (size_t i = 0; i < draws; ++i) {
      const uint64_t bits = random.Next();
      places[i] = {&Home(bits), bits % Bucket::kSlots};
      PrefetchLine(places[i].first);
    }
    size_t found = 0;
    for (size_t i = 0; i < draws && found < count; ++i) {
      const auto [bucket, slot] = places[i];
      const Entry* entry = bucket->entry(slot);
      if (entry == nullptr || (with_deadline && !bucket->has_deadline(slot))) continue;
      PrefetchLine(entry);
      entries[found++] = entry;
    }
    for (size_t i = 0; i < found; ++i) visit(*entries[i]);
    count -= found;
  }
}

}  // namespace lapse
