#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "storage/table/entry.h"
#include "storage/values/ordered_table.h"

// A stream is an OrderedTable whose members are its head, groups, consumers, pending entries and
// entries. So the log, snapshots and undoing treat it as they do a hash. docs/log.md has the
// layout.
namespace lapse {

struct StreamId {
  uint64_t ms = 0;
  uint64_t sequence = 0;

  static constexpr StreamId Max() { return {UINT64_MAX, UINT64_MAX}; }
  // Nothing at either end of the range.
  std::optional<StreamId> Next() const;
  std::optional<StreamId> Previous() const;
  auto operator<=>(const StreamId&) const = default;
};

struct StreamHead {
  uint64_t length = 0;
  uint64_t added = 0;  // In its whole life.
  StreamId last_id;
  StreamId highest_deleted_id;
};

struct StreamGroup {
  static constexpr int64_t kUnknown = -1;

  StreamId delivered_id;
  int64_t entries_read = kUnknown;
  uint64_t pending = 0;
};

struct StreamConsumer {
  int64_t seen_ms = 0;
  int64_t active_ms = -1;  // When it last got an entry, if ever.
  uint64_t pending = 0;
};

// An entry that a consumer has been given, and has not acknowledged.
struct PendingEntry {
  std::string consumer;
  int64_t delivered_ms = 0;
  int64_t deliveries = 1;
};

// The fields and values of one entry. It borrows their bytes.
class StreamFields {
 public:
  // The fields come before all values, so that entries with the same ones begin alike.
  static std::string Pack(std::span<const std::string_view> fields_and_values);
  explicit StreamFields(std::string_view packed);

  size_t pairs() const { return pairs_; }
  void ForEach(absl::FunctionRef<void(const Member&)> visit) const;

 private:
  std::string_view packed_;
  size_t pairs_;
};

// A missing key reads as an empty stream. Visitors return whether to go on, and what they are given
// lasts only for the call. Ranges include both ends.
class StreamView {
 public:
  explicit StreamView(const Payload& value)
      : table_(static_cast<const OrderedTable*>(value.object)) {}

  size_t block_count() const { return table_ != nullptr ? table_->block_count() : 0; }
  StreamHead head() const;
  // 0-0 if it is empty.
  StreamId FirstId() const;

  std::optional<std::string> FindEntry(StreamId id) const;
  std::optional<StreamGroup> FindGroup(std::string_view group) const;
  std::optional<StreamConsumer> FindConsumer(std::string_view group, std::string_view name) const;
  std::optional<PendingEntry> FindPending(std::string_view group, StreamId id) const;

  void WalkEntries(StreamId low, StreamId high, bool downwards,
                   absl::FunctionRef<bool(StreamId, std::string_view fields)> visit) const;
  void WalkPending(std::string_view group, StreamId low, StreamId high, bool downwards,
                   absl::FunctionRef<bool(StreamId, const PendingEntry&)> visit) const;
  void WalkGroups(absl::FunctionRef<void(std::string_view, const StreamGroup&)> visit) const;
  void WalkConsumers(std::string_view group,
                     absl::FunctionRef<void(std::string_view, const StreamConsumer&)> visit) const;

 private:
  std::optional<std::string> Find(const std::string& name) const;
  void WalkIds(const std::string& prefix, StreamId low, StreamId high, bool downwards,
               absl::FunctionRef<bool(StreamId, std::string_view)> visit) const;
  void WalkNames(const std::string& prefix, absl::FunctionRef<void(const Member&)> visit) const;

  const OrderedTable* table_;
};

// Gathers a change to a stream, as members to add and names to remove.
class StreamEdit {
 public:
  // If it is put, it must be first.
  void PutHead(const StreamHead& head);
  void PutEntry(StreamId id, std::string_view fields);
  void PutGroup(std::string_view group, const StreamGroup& state);
  void PutConsumer(std::string_view group, std::string_view name, const StreamConsumer& state);
  void PutPending(std::string_view group, StreamId id, const PendingEntry& pending);

  void RemoveEntry(StreamId id);
  void RemoveGroup(std::string_view group);
  void RemoveConsumer(std::string_view group, std::string_view name);
  void RemovePending(std::string_view group, StreamId id);

  const std::string& added() const { return added_; }
  const std::string& removed() const { return removed_; }

 private:
  std::string added_;
  std::string removed_;
};

// Whether a kAdd or kRemove of a stream adds or removes entries.
bool ChangesEntries(const Change& change);
// Whether it is one that changes only groups, which WATCH does not count as a write.
bool ChangesOnlyGroups(const Change& change);

}  // namespace lapse
