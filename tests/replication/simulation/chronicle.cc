#include "tests/replication/simulation/chronicle.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/random.h"
#include "storage/keyspace/store.h"
#include "storage/keyspace/transaction.h"
#include "storage/keyspace/walks.h"
#include "storage/values/views.h"

namespace lapse::simulation {
namespace {

uint64_t Mix(uint64_t first, uint64_t second) {
  return Random(Random(first).Next() ^ second).Next();
}

uint64_t SumOf(const Entry& entry, const KeyHasher& hash) {
  uint64_t sum = 0;
  if (entry.type() == ValueType::kString) {
    sum = hash(entry.string().Copy());
  } else if (entry.type() == ValueType::kList) {
    const ListView list(entry.payload());
    for (const std::string_view item : list.Range(0, list.size())) sum = Mix(sum, hash(item));
  } else {
    for (const Member& member : MemberView(entry.payload()).All()) {
      sum += Mix(hash(member.name), hash(member.value));
    }
  }
  return Mix(static_cast<uint64_t>(entry.type()), sum);
}

// Names a key of `some` that `others` lacks, or holds differently. Empty if there is none.
std::string FirstOnlyIn(const Fingerprint& some, const Fingerprint& others) {
  Fingerprint only;
  std::set_difference(some.begin(), some.end(), others.begin(), others.end(),
                      std::back_inserter(only));
  return only.empty() ? "" : absl::StrCat(only[0].key, " of database ", only[0].database);
}

}  // namespace

Fingerprint FingerprintOf(Store& store) {
  Accessor accessor = Accessor::ForReplay(store);
  Transaction transaction(accessor, kAllStripes);
  Fingerprint data;
  for (uint32_t database = 0; database < store.databases(); ++database) {
    ScanKeys(transaction, database, 0, SIZE_MAX, [&](const Entry& entry) {
      data.push_back(
          {database, std::string(entry.key()), entry.deadline_ms(), SumOf(entry, store.hasher())});
    });
  }
  std::sort(data.begin(), data.end());
  return data;
}

void Chronicle::Begin(const Line& line, Fingerprint data, absl::Duration now) {
  epochs_[line.back().epoch_id].line = line;
  Extend(line.back(), std::move(data), now);
}

void Chronicle::Extend(Place place, Fingerprint data, absl::Duration now) {
  epochs_.at(place.epoch_id).moments[place.sequence] = {now, std::move(data)};
}

void Chronicle::End(uint64_t epoch_id, absl::Duration now) { epochs_.at(epoch_id).ended_at = now; }

uint64_t Chronicle::AuthorOf(uint64_t epoch_id, uint64_t sequence) const {
  const auto epoch = epochs_.find(epoch_id);
  if (epoch == epochs_.end()) return 0;
  uint64_t author = epoch->second.line.front().epoch_id;
  for (const Place& start : epoch->second.line) {
    if (start.sequence < sequence) author = start.epoch_id;
  }
  return author;
}

std::string Chronicle::Difference(Place place, const Fingerprint& data) const {
  if (place.sequence == 0) return data.empty() ? "" : "it has keys before the first record";
  const auto epoch = epochs_.find(AuthorOf(place.epoch_id, place.sequence));
  if (epoch == epochs_.end() || epoch->second.moments.rbegin()->first < place.sequence) {
    return "no primary was ever at that position";
  }
  const auto& [sequence, moment] = *std::prev(epoch->second.moments.upper_bound(place.sequence));
  if (const std::string key = FirstOnlyIn(data, moment.data); !key.empty()) {
    return key + " is extra or changed";
  }
  // Between two moments, each record removes one key.
  if (data.size() + place.sequence - sequence == moment.data.size()) return "";
  return sequence == place.sequence ? FirstOnlyIn(moment.data, data) + " is missing"
                                    : "it stands inside a command";
}

bool Chronicle::Holds(Place place, Place wanted) const {
  return wanted.sequence == 0 ||
         (wanted.sequence <= place.sequence &&
          AuthorOf(place.epoch_id, wanted.sequence) == AuthorOf(wanted.epoch_id, wanted.sequence));
}

bool Chronicle::IsFresh(Place place, absl::Duration time) const {
  return std::ranges::any_of(epochs_, [&](const auto& entry) {
    const auto& [id, epoch] = entry;
    if (epoch.ended_at < time || AuthorOf(id, 0) != AuthorOf(place.epoch_id, 0)) return false;
    uint64_t reached = epoch.line.back().sequence;
    for (const auto& [sequence, moment] : epoch.moments) {
      if (moment.time <= time) reached = sequence;
    }
    return Holds(place, {id, reached});
  });
}

bool Chronicle::IsLost(Place token, uint64_t epoch_id, absl::Duration time) const {
  const auto epoch = epochs_.find(epoch_id);
  if (epoch == epochs_.end()) return false;
  const Line& line = epoch->second.line;
  const auto start = std::ranges::find(line, token.epoch_id, &Place::epoch_id);
  if (start == line.end()) return epoch->second.ended_at >= time;
  return start + 1 != line.end() && token.sequence > start[1].sequence;
}

}  // namespace lapse::simulation
