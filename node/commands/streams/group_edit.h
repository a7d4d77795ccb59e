#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "node/commands/streams/streams.h"

namespace lapse {

// One command's changes to a consumer group. It keeps the counts of pending entries right, and
// changes nothing until Apply(), so the command can check its reply first.
class GroupEdit {
 public:
  GroupEdit(const Item& item, std::string_view name, const StreamGroup& group)
      : stream_(item.stream()), name_(name), group_(group) {}

  StreamGroup& group() { return group_; }
  std::optional<PendingEntry> Find(StreamId id) const;

  // Makes the consumer if it is missing.
  void NoteSeen(std::string_view consumer, int64_t now_ms, bool active);
  // `old` is what Find() gives.
  void Put(StreamId id, const std::optional<PendingEntry>& old, PendingEntry pending);
  void Remove(StreamId id, const PendingEntry& old);

  void Apply(const Call& call, Item& item);

 private:
  StreamConsumer& ConsumerNamed(std::string_view name);

  const StreamView stream_;
  const std::string_view name_;
  StreamGroup group_;
  std::map<std::string, StreamConsumer, std::less<>> consumers_;
  absl::btree_map<StreamId, std::optional<PendingEntry>> pending_;
  bool adds_consumer_ = false;
};

}  // namespace lapse
