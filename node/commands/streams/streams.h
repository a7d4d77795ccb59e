#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/exec/call.h"
#include "storage/values/stream.h"

// What the stream commands share. A function that returns false or nothing has failed the call.
namespace lapse {

inline constexpr ValueType kStream = ValueType::kStream;
inline constexpr std::string_view kBadId =
    "ERR Invalid stream ID specified as stream command argument";
// The most that an id takes in a reply.
inline constexpr size_t kIdBytes = 41;

// `sequence` stands in if the text has only milliseconds. It fails no call.
std::optional<StreamId> ParseId(std::string_view text, uint64_t sequence = 0);
std::optional<StreamId> IdAt(const Call& call, size_t index);
// It also takes `-` and `+`.
std::optional<StreamId> IdOrEndAt(const Call& call, size_t index, uint64_t sequence = 0);
// As that, and a leading `(` leaves the id itself out.
std::optional<StreamId> RangeEndAt(const Call& call, size_t index, bool high);
// All from `first` on.
std::optional<std::vector<StreamId>> IdsFrom(const Call& call, size_t first);

void ReplyId(Reply& reply, StreamId id);

// Copies of entries, on their way to a reply.
class EntryList {
 public:
  // One without `fields` has been deleted. False if the call has been parked or failed.
  bool Add(const Call& call, StreamId id, std::optional<std::string_view> fields);
  // Adds up to `most` of a range.
  bool AddRange(const Call& call, const StreamView& stream, StreamId low, StreamId high,
                size_t most, bool downwards = false);

  size_t size() const { return entries_.size(); }
  StreamId id(size_t index) const { return entries_[index].id; }
  size_t reply_items() const { return items_; }
  size_t reply_bytes() const { return fields_.size() + size() * kIdBytes; }
  bool CheckReplySize(const Call& call) const { return call.CheckArraySize(items_, reply_bytes()); }

  void WriteAll(Reply& reply) const;
  void Write(Reply& reply, size_t index) const;

 private:
  struct Copied {
    StreamId id;
    size_t fields_end;
  };

  std::vector<Copied> entries_;
  std::string fields_;
  size_t items_ = 0;
};

// Makes the stream if it is missing.
void ApplyEdit(const Call& call, Item& item, const StreamEdit& edit);

// Redis has both wordings for a missing group.
void FailNoKeyOrGroup(const Call& call, std::string_view key, std::string_view group,
                      std::string_view ending = "");
void FailNoGroup(const Call& call, std::string_view key, std::string_view group);

// How many entries were ever added up to `id`, or StreamGroup::kUnknown if deletions hide that.
int64_t CountAddedThrough(const StreamHead& head, StreamId first_id, StreamId id);
// Whether an entry from `id` on may have been deleted.
inline bool HasGapsFrom(const StreamHead& head, StreamId id) {
  return head.length > 0 && head.highest_deleted_id != StreamId() && id <= head.highest_deleted_id;
}

}  // namespace lapse
