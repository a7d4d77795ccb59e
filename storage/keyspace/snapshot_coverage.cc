#include "storage/keyspace/snapshot_coverage.h"

#include <utility>

namespace lapse {

void SnapshotCoverage::Clear() {
  next_hash_ = 0;
  for (NamesByDatabase& stripe : late_) stripe.clear();
}

bool SnapshotCoverage::Covers(uint32_t database, std::string_view key, uint64_t hash) const {
  if (hash >= next_hash()) return false;
  const NamesByDatabase& stripe = late_[store_.StripeOf(hash)];
  const auto names = stripe.find(database);
  return names == stripe.end() || !names->second.contains(key);
}

void SnapshotCoverage::Follow(const Change& change, uint64_t hash) {
  switch (RowOf(change.effect).target) {
    case EffectRow::kWholeValue:
    case EffectRow::kKeyExistence:
      if (hash >= next_hash()) return;
      return SetLate(change, hash,
                     change.has_source() && !Covers(change.source_database(), change.source_key(),
                                                    store_.hasher()(change.source_key())));
    case EffectRow::kPartOfValue:
    case EffectRow::kKeyDeadline:
      return;
    case EffectRow::kDatabase:
      for (NamesByDatabase& stripe : late_) stripe.erase(change.database);
      return;
    case EffectRow::kTwoDatabases:
      for (NamesByDatabase& stripe : late_) {
        auto first = stripe.extract(change.database);
        auto second = stripe.extract(change.offset);
        if (first) stripe[change.offset] = std::move(first.mapped());
        if (second) stripe[change.database] = std::move(second.mapped());
      }
      return;
    case EffectRow::kAllDatabases:
      for (NamesByDatabase& stripe : late_) stripe.clear();
      return;
  }
}

void SnapshotCoverage::SetLate(const Change& change, uint64_t hash, bool late) {
  NamesByDatabase& stripe = late_[store_.StripeOf(hash)];
  if (late) {
    stripe[change.database].emplace(change.key);
  } else if (const auto found = stripe.find(change.database); found != stripe.end()) {
    Names& names = found->second;
    if (const auto name = names.find(change.key); name != names.end()) names.erase(name);
    if (names.empty()) stripe.erase(found);
  }
}

size_t SnapshotCoverage::CountLate() const {
  size_t count = 0;
  for (const NamesByDatabase& stripe : late_) {
    for (const auto& [database, names] : stripe) count += names.size();
  }
  return count;
}

std::vector<SnapshotCoverage::LateKey> SnapshotCoverage::TakeLate(size_t most) {
  std::vector<LateKey> taken;
  for (NamesByDatabase& stripe : late_) {
    while (!stripe.empty() && taken.size() < most) {
      auto& [database, names] = *stripe.begin();
      taken.push_back(
          {static_cast<uint32_t>(database), std::move(names.extract(names.begin()).value())});
      if (names.empty()) stripe.erase(stripe.begin());
    }
  }
  return taken;
}

}  // namespace lapse
