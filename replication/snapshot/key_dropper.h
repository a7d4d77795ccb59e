#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "common/byte_buffer.h"
#include "replication/format/disk.h"
#include "replication/log/log.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

// Lets a store load files that hold more than it has room for, by dropping keys that its policy may
// evict. A dropped key stays missing until a record gives it a whole value, so it never
// comes back partial or old. The store then lacks keys that the log has, until LogEvictions().
//
// Not thread-safe. Nothing else may change the store.
class KeyDropper {
 public:
  // What the store keeps to. A replica's own limit does not bind it.
  enum class Bound : uint8_t { kCapacity, kLimit };

  // The names of the dropped keys go to an unnamed file on `disk`.
  KeyDropper(Store& store, Disk& disk, Log& log, Bound bound);

  // Drops keys if the store is further over its limit than a running node gets. Call it where such
  // a node would have evicted: before a group that adds data. No stripe may be held.
  absl::Status KeepNearLimit();

  // Drops keys until `bytes` more fit, and returns whether they do. No stripe may be held.
  absl::StatusOr<bool> MakeRoom(size_t bytes);
  // As ApplyChange(), but it passes over what concerns a dropped key.
  [[nodiscard]] bool Apply(Transaction& transaction, const Change& change);
  // For a key that ends by some other means.
  void Forget(uint32_t database, std::string_view key);

  uint64_t drops() const { return drops_; }
  // Requires: the log is applied, and this node is its author.
  absl::Status LogEvictions();

 private:
  // A key's hash, and its database's id.
  uint64_t IdOf(uint32_t database, std::string_view key) const;
  void FollowDatabases(const Change& change);
  absl::Status FindKeysThatMayPersist();
  bool MayDrop(const Entry& entry) const;
  // As far as it can.
  absl::Status DropDownTo(size_t used_bytes);
  // Returns the last hash that it has come to.
  uint64_t DropChunk(uint64_t first_hash, size_t used_bytes);
  void Remember(uint32_t database, std::string_view key);
  void Drop(Transaction& transaction, uint32_t database, Item& item, ValueType type);
  absl::Status WriteNames();
  absl::Status LogEvictionsIn(const Frame& names, const std::vector<uint32_t>& databases_by_id);
  // What it needs itself.
  size_t OwnBytes() const;

  Store& store_;
  Disk& disk_;
  Log& log_;
  Accessor accessor_;
  const EvictionPolicy policy_;
  const size_t limit_bytes_;  // No more than the capacity.
  size_t tolerated_bytes_;
  bool active_ = false;  // Room has been short.
  uint64_t drops_ = 0;
  uint64_t next_hash_ = 0;

  // By database. An id follows the keys through swaps, and ends with a flush.
  std::vector<uint32_t> database_ids_;
  uint32_t next_database_id_;
  // Only these need remembering. No record makes a string but one that holds all of it.
  absl::flat_hash_set<uint64_t> dropped_collections_;
  bool forgot_collections_ = false;  // There were too many, so any missing one may be among them.
  // By the low bits of a key's hash: whether some record may leave its value without a deadline.
  std::vector<bool> may_persist_;

  ByteBuffer names_;  // A frame of evictions, with ids for databases.
  std::unique_ptr<File> names_file_;
  uint64_t names_file_bytes_ = 0;
  absl::Status names_error_;
};

}  // namespace lapse
