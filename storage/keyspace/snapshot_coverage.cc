#include "storage/keyspace/snapshot_coverage.h"

#include <utility>

#include "storage/keyspace/undo_log.h"

namespace lapse {
namespace {

// About what it takes to remember a late key.
constexpr size_t kLateKeyBytes = 128;

}  // namespace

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

void SnapshotCoverage::Follow(const Change& change, uint64_t hash, UndoLog* undo) {
  if (undo != nullptr && !change.has_key()) {
    const size_t bytes = (late_.size() + CountLate()) * kLateKeyBytes;
    undo->SaveAction(bytes, [this, before = late_] { late_ = before; });
  }
  switch (RowOf(change.effect).target) {
    case EffectRow::kWholeValue:
    case EffectRow::kKeyExistence:
      return FollowKey(change, hash, undo);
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

void SnapshotCoverage::FollowKey(const Change& change, uint64_t hash, UndoLog* undo) {
  if (hash >= next_hash()) return;
  const bool late = change.has_source() && !Covers(change.source_database(), change.source_key(),
                                                   store_.hasher()(change.source_key()));
  if (!SetLate(change.database, change.key, hash, late) || undo == nullptr) return;
  undo->SaveAction(kLateKeyBytes + change.key.size(),
                   [this, database = change.database, key = std::string(change.key), hash, late] {
                     SetLate(database, key, hash, !late);
                   });
}

bool SnapshotCoverage::SetLate(uint32_t database, std::string_view key, uint64_t hash, bool late) {
  NamesByDatabase& stripe = late_[store_.StripeOf(hash)];
  if (late) return stripe[database].emplace(key).second;
  const auto names = stripe.find(database);
  if (names == stripe.end()) return false;
  const auto name = names->second.find(key);
  if (name == names->second.end()) return false;
  names->second.erase(name);
  if (names->second.empty()) stripe.erase(names);
  return true;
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
