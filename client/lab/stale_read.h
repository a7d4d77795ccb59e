// Measures how long a delayed replica goes on serving a key that its primary has removed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/lab/local_node.h"

namespace lapse::lab {

// How the key comes to its end on the primary.
enum class Ending : uint8_t {
  kExpires,    // At the deadline that it was written with.
  kDeleted,    // By a client, once the replica has it.
  kShortened,  // At an earlier deadline, set once the replica has it.
};

struct Trial {
  // The replica's option `replica-expired-reads`.
  std::string expired_reads;
  Ending ending = Ending::kExpires;
  // What the key is written with. Unless it expires, this must outlast the trial.
  absl::Duration ttl;
  // For kShortened, the TTL that replaces it.
  absl::Duration shorter_ttl;
};

// The course of one trial. Times count from the write, and say when a poll first saw a change.
struct Timeline {
  struct Record {
    uint64_t sequence = 0;
    absl::Duration appended;  // On the primary.
    absl::Duration applied;   // On the replica.
  };

  struct Reads {
    int64_t count = 0;
    absl::Duration first;
    absl::Duration last;
  };

  // How long the replica served the key after its end on the primary. A write that arrives later
  // than that starts the window.
  absl::Duration StaleWindow() const;

  Record write;
  std::optional<Record> shortening;
  // Unset if a client deleted the key.
  std::optional<absl::Duration> deadline;
  Record del;
  // Reads on the replica after the DEL was appended. A stale one returned the value. A hidden one
  // found nothing, though the replica held the key.
  Reads stale;
  Reads hidden;
};

// A throwaway primary and a replica that applies each record late. Not thread-safe.
class StaleReadLab {
 public:
  static absl::StatusOr<StaleReadLab> Start(const std::string& lapsed, absl::Duration delay);

  // Returns once the replica has applied the DEL. CANCELLED after an interrupt.
  absl::StatusOr<Timeline> Run(const Trial& trial) const;

 private:
  StaleReadLab() = default;

  absl::Duration delay_;
  std::unique_ptr<LocalNode> primary_;
  std::unique_ptr<LocalNode> replica_;
};

}  // namespace lapse::lab
