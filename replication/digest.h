#pragma once

#include "lapse/v1/replication.pb.h"
#include "replication/journal.h"
#include "storage/key_hasher.h"

// Sums up the keys, values and deadlines in an interval of hashes, in a way that
// does not depend on how they are stored.
namespace lapse {

class Applier;

// Of a first part of `wanted` that can be read in one short hold of a lock, as of one sequence.
v1::Digest DigestSome(Journal& journal, const Applier& applier, HashInterval wanted,
                      bool with_keys);

// Of all of `interval`. Requires: the store is not changing.
v1::Digest DigestAll(Store& store, HashInterval interval, bool with_keys);

}  // namespace lapse
