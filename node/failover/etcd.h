#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace lapse {

// One cluster's keys in etcd, which are named here without their prefix. Each call waits for its
// answer, but not for long. After an error it may take effect all the same, also later.
class Etcd {
 public:
  struct Entry {
    std::string key;
    std::string value;
    int64_t lease = 0;  // 0 is none.
  };
  struct Contents {
    std::vector<Entry> entries;  // In the order of their keys.
    int64_t revision = 0;
    uint64_t term = 0;  // It rises when etcd changes its own leader.
  };
  struct Renewal {
    absl::Duration ttl;  // Zero if the lease has lapsed.
    uint64_t term = 0;
  };
  struct Change {
    // If set, nothing happens if any key has been put since that revision.
    std::optional<int64_t> unchanged_since;
    std::vector<Entry> puts;
    std::vector<std::string> removals;
  };

  virtual ~Etcd() = default;

  virtual absl::StatusOr<int64_t> GrantLease(absl::Duration ttl) = 0;
  virtual absl::StatusOr<Renewal> RenewLease(int64_t lease) = 0;
  virtual absl::Status RevokeLease(int64_t lease) = 0;
  // It sees every change that was made before the call.
  virtual absl::StatusOr<Contents> Read() = 0;
  // Makes all of it or none. It makes none if a lease that it names has lapsed.
  virtual absl::Status Commit(const Change& change) = 0;
};

}  // namespace lapse
