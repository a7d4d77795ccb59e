#include "replication/stream/digest.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "storage/keyspace/walks.h"
#include "storage/table/large_string.h"
#include "storage/table/pins.h"
#include "storage/values/ordered_table.h"

namespace lapse {
namespace {

// So that a response stays small whatever the keys are.
constexpr size_t kKeyBytesInDigest = 256;
constexpr int kDigestsPerResponse = 16;

class Digester {
 public:
  Digester(Store& store, bool with_keys) : store_(store), with_keys_(with_keys) {}

  // Requires: the interval lies in one stripe, which is held.
  void Read(const LockedStripes& locked, HashInterval interval) {
    ForEachEntry(locked, interval, [this](uint32_t database, const Entry& entry) {
      v1::KeyDigest key;
      key.set_database(database);
      if (with_keys_) key.set_key(std::string(entry.key().substr(0, kKeyBytesInDigest)));
      key.set_key_hash(Hash(entry.key()));
      key.set_deadline_ms(entry.deadline_ms());
      if (entry.boxed()) {
        return boxed_.push_back({key, Pin(store_.pins(), entry.object()), entry.type()});
      }
      Add(key, entry.payload());
    });
  }

  // Call it with no lock held.
  v1::Digest Finish(HashInterval interval) {
    for (; !boxed_.empty(); boxed_.pop_back()) {
      Boxed& boxed = boxed_.back();
      Add(boxed.key, {.object = const_cast<Object*>(boxed.value.get()), .type = boxed.type});
    }
    digest_.mutable_hashes()->set_first(interval.first);
    digest_.mutable_hashes()->set_last(interval.last);
    return std::move(digest_);
  }

 private:
  struct Boxed {
    v1::KeyDigest key;
    Pin value;
    ValueType type;
  };

  uint64_t Hash(std::string_view bytes) const { return store_.hasher()(bytes); }

  template <typename... Words>
  uint64_t Mix(Words... words) const {
    const std::array row{static_cast<uint64_t>(words)...};
    return Hash({reinterpret_cast<const char*>(row.data()), sizeof row});
  }

  uint64_t SumOf(const Payload& value) const {
    uint64_t sum = 0;
    if (value.type == ValueType::kString) {
      const auto* large = static_cast<const LargeString*>(value.object);
      sum =
          large != nullptr ? store_.hasher().OfPieces(large->value().Pieces()) : Hash(value.bytes);
    } else if (value.type == ValueType::kList) {
      ListView(value).Walk(false, [&](size_t index, std::string_view item) {
        sum += Mix(index, Hash(item));
        return true;
      });
    } else if (value.type == ValueType::kStream) {
      static_cast<const OrderedTable*>(value.object)->Walk("", [&](const Member& member) {
        sum += Mix(Hash(member.name), Hash(member.value));
        return true;
      });
    } else {
      MemberView(value).Scan(0, SIZE_MAX, [&](const Member& member) {
        sum += Mix(Hash(member.name), Hash(member.value));
      });
    }
    return Mix(value.type, sum);
  }

  void Add(v1::KeyDigest& key, const Payload& value) {
    key.set_value_sum(SumOf(value));
    digest_.set_sum(digest_.sum() +
                    Mix(key.database(), key.key_hash(), key.deadline_ms(), key.value_sum()));
    digest_.set_key_count(digest_.key_count() + 1);
    if (with_keys_) *digest_.add_keys() = std::move(key);
  }

  Store& store_;
  const bool with_keys_;
  v1::Digest digest_;
  std::vector<Boxed> boxed_;
};

// Of a first part of `wanted` that can be read in one short hold of a lock, as of one sequence.
v1::Digest DigestSome(const AppliedState& applied, HashInterval wanted, bool with_keys) {
  Store& store = applied.store();
  Digester digester(store, with_keys);
  uint64_t sequence = 0;
  {
    const LockedStripes locked(store, StripeSet::Of(store.StripeOf(wanted.first)));
    wanted.last = std::min(wanted.last, ChunkEnd(locked, wanted.first));
    digester.Read(locked, wanted);
    sequence = applied.applied_sequence();
  }
  v1::Digest digest = digester.Finish(wanted);
  digest.set_sequence(sequence);
  return digest;
}

}  // namespace

v1::Digest DigestAll(Store& store, HashInterval interval, bool with_keys) {
  Digester digester(store, with_keys);
  for (uint64_t next = interval.first;;) {
    const LockedStripes locked(store, StripeSet::Of(store.StripeOf(next)));
    const uint64_t last = std::min(interval.last, ChunkEnd(locked, next));
    digester.Read(locked, {next, last});
    if (last == interval.last) break;
    next = last + 1;
  }
  return digester.Finish(interval);
}

v1::Digests DigestCursor::Next(const AppliedState& applied) {
  v1::Digests digests;
  digests.set_request_id(request_.id());
  const int most = request_.with_keys() ? 1 : kDigestsPerResponse;
  while (digests.digests_size() < most && !done()) {
    v1::HashInterval& rest = *request_.mutable_intervals(next_interval_);
    const HashInterval wanted{rest.first(), std::max(rest.first(), rest.last())};
    v1::Digest& digest = *digests.add_digests();
    digest = DigestSome(applied, wanted, request_.with_keys());
    rest.set_first(digest.hashes().last() + 1);
    if (digest.hashes().last() == wanted.last) ++next_interval_;
  }
  digests.set_last(done());
  return digests;
}

}  // namespace lapse
