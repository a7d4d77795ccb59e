#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace lapse {

class Store;

namespace simulation {

struct KeyState {
  uint32_t database = 0;
  std::string key;
  int64_t deadline_ms = 0;
  uint64_t value_sum = 0;

  auto operator<=>(const KeyState&) const = default;
};
// Sorted. Due keys are included. One is kept for every step, for which a Keyspace is too large.
using Fingerprint = std::vector<KeyState>;
Fingerprint FingerprintOf(Store& store);

// A sequence, and an epoch whose history reaches it.
struct Place {
  uint64_t epoch_id = 0;
  uint64_t sequence = 0;
};
// Where each epoch of a history began, oldest first.
using Line = std::vector<Place>;

// What every primary held, and when. It is read from their stores and not from
// their logs, so it shares no mistake with the code that it judges.
class Chronicle {
 public:
  // The new epoch is the last of `line`.
  void Begin(const Line& line, Fingerprint data, absl::Duration now);
  // Requires: the records since the last call are removals, and then one command at most.
  void Extend(Place place, Fingerprint data, absl::Duration now);
  void End(uint64_t epoch_id, absl::Duration now);

  // How `data` differs from what the primary held at `place`. Empty if it does not.
  std::string Difference(Place place, const Fingerprint& data) const;
  // Whether the records up to `wanted` are among those up to `place`.
  bool Holds(Place place, Place wanted) const;
  // Whether `place` holds all that some primary had at `time` or later.
  bool IsFresh(Place place, absl::Duration time) const;
  // Whether the primary of `epoch_id` went on without `token`, or lacked it at `time` or later.
  bool IsLost(Place token, uint64_t epoch_id, absl::Duration time) const;

 private:
  struct Moment {
    absl::Duration time;
    Fingerprint data;
  };
  struct Epoch {
    Line line;
    std::map<uint64_t, Moment> moments;  // By sequence.
    absl::Duration ended_at = absl::InfiniteDuration();
  };

  // The epoch that wrote record `sequence` of that history. 0 if there is no such history.
  uint64_t AuthorOf(uint64_t epoch_id, uint64_t sequence) const;

  std::map<uint64_t, Epoch> epochs_;
};

}  // namespace simulation
}  // namespace lapse
