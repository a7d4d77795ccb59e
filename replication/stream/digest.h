#pragma once

#include <utility>

#include "lapse/v1/replication.pb.h"
#include "replication/snapshot/applied_state.h"
#include "storage/table/key_hasher.h"

// Sums up the keys, values and deadlines in an interval of hashes, in a way that
// does not depend on how they are stored.
namespace lapse {

// Of all of `interval`. Requires: the store is not changing.
v1::Digest DigestAll(Store& store, HashInterval interval, bool with_keys);

// Answers one request for digests, a few at a time.
class DigestCursor {
 public:
  DigestCursor() = default;
  explicit DigestCursor(v1::DigestRequest request) : request_(std::move(request)) {}

  bool done() const { return next_interval_ == request_.intervals_size(); }
  // As many as suit one response. Requires: it is not done.
  v1::Digests Next(const AppliedState& applied);

 private:
  v1::DigestRequest request_;  // Each interval shrinks to what is left of it.
  int next_interval_ = 0;
};

}  // namespace lapse
