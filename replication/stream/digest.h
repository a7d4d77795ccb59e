#pragma once

#include <utility>

#include "lapse/v1/replication.pb.h"
#include "replication/journal/journal.h"
#include "storage/table/key_hasher.h"

// Sums up the keys, values and deadlines in an interval of hashes, in a way that
// does not depend on how they are stored.
namespace lapse {

class Applier;

// Of a first part of `wanted` that can be read in one short hold of a lock, as of one sequence.
v1::Digest DigestSome(Journal& journal, const Applier& applier, HashInterval wanted,
                      bool with_keys);

// Of all of `interval`. Requires: the store is not changing.
v1::Digest DigestAll(Store& store, HashInterval interval, bool with_keys);

// Answers one request for digests, a few at a time.
class DigestCursor {
 public:
  DigestCursor() = default;
  explicit DigestCursor(v1::DigestRequest request) : request_(std::move(request)) {}

  bool done() const { return next_interval_ == request_.intervals_size(); }
  // As many as suit one response. Requires: it is not done.
  v1::Digests Next(Journal& journal, const Applier& applier);

 private:
  v1::DigestRequest request_;  // Each interval shrinks to what is left of it.
  int next_interval_ = 0;
};

}  // namespace lapse
