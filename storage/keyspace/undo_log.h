#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/byte_buffer.h"
#include "storage/keyspace/database_part.h"
#include "storage/keyspace/store.h"
#include "storage/table/change.h"
#include "storage/table/entry.h"

namespace lapse {

// The steps that would take back a transaction's changes. A large value is never copied for it: one
// that is replaced is kept, and an edit of one is saved as the opposite edit.
//
// Each Save call comes before its change. For one transaction at a time.
class UndoLog {
 public:
  enum class Kind : uint8_t {
    kMissing,       // `change.key` did not exist.
    kEntry,         // It was `entry`, whose reference to an object the step hands over.
    kSameObject,    // It was `entry`, and has kept its object.
    kEdit,          // `change` restores its object. A kPatch also cuts it to `count` bytes.
    kFlush,         // TakeParts() has the database.
    kSwap,          // `change` names the databases.
    kWatchedWrite,  // The key with the hash `change.offset` was shown a write.
  };
  struct Step {
    Kind kind;
    uint32_t database;
    const Entry* entry;
    Change change;
  };
  // One for each stripe. Some may be null.
  using Parts = std::vector<std::unique_ptr<DatabasePart>>;

  // `old` is null if the key is missing. `next_object` is that of its new value, if any.
  void SaveKey(uint32_t database, std::string_view key, uint64_t hash, const Entry* old,
               const Object* next_object);
  // For a change that is made in place to the entry's object. If it throws, it has saved nothing.
  void SaveEdit(uint32_t database, const Entry& entry, const Change& change);
  // What is removed is held twice for a moment, so SaveEdit() throws std::bad_alloc past this.
  void set_most_edit_bytes(size_t bytes) { most_edit_bytes_ = bytes; }
  // The caller then moves the database's parts into the result, and counts their memory.
  Parts& SaveFlush(uint32_t database, size_t stripes);
  void Count(size_t bytes) { bytes_ += bytes; }
  void SaveSwap(uint32_t first, uint32_t second);
  void SaveWatchedWrite(KeyId key);
  // For rare changes outside the keys, which do not depend on the steps. `undo` holds `bytes`.
  void SaveAction(size_t bytes, std::function<void()> undo);

  // Its own memory, and that of the values which it keeps from being freed.
  size_t bytes() const { return bytes_; }
  // Whether all references to `object` but one are its own, so that the object may be edited.
  bool SharesAlone(const Object& object) const;

  // Removes the newest step, which lasts until the next call.
  std::optional<Step> Pop();
  Parts TakeParts();
  // The newest first.
  void RunActions();
  // Drops all steps, and frees what they kept.
  void Clear(Reclaimer& reclaimer);

 private:
  // Room for a step of `bytes`, aligned for an Entry.
  char* Push(Kind kind, uint32_t database, size_t bytes);
  void PushChange(Kind kind, uint32_t database, const Change& change);
  void PushEdit(uint32_t database, const Change& change);
  void SaveMembers(uint32_t database, const Entry& entry, const Change& change);
  void SaveSplice(uint32_t database, const Entry& entry, const Change& change);
  void SaveEqualItems(uint32_t database, const Entry& entry, const Change& change);

  // One buffer would hold its contents twice while it grew.
  std::vector<ByteBuffer> chunks_;
  std::vector<Parts> flushed_;
  std::vector<std::function<void()>> actions_;
  size_t bytes_ = 0;
  size_t kept_objects_ = 0;
  size_t most_edit_bytes_ = SIZE_MAX;
  // Of the edit that is being saved.
  size_t edit_bytes_ = 0;
  size_t edit_steps_ = 0;
  // Its references to the objects that others shared when they were saved.
  absl::flat_hash_map<const Object*, uint32_t> shared_objects_;
  // Larger entries that were saved since keys last moved between databases, by hash. The first copy
  // is enough, or each edit of a packed collection would save all of it.
  struct SavedEntry {
    const Entry* entry;
    uint32_t database;
  };
  absl::flat_hash_map<uint64_t, SavedEntry> saved_entries_;
  std::string members_;
  std::string names_;
};

}  // namespace lapse
