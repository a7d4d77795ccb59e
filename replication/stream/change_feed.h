#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "common/backpressure.h"
#include "common/clock.h"
#include "lapse/v1/watch.pb.h"
#include "replication/journal/journal.h"
#include "replication/stream/applier.h"
#include "replication/stream/log_events.h"
#include "replication/stream/prefix_index.h"

namespace lapse {

// Gives all of a node's watches their events. The log's *head* is read once, for all that keep up.
// A watch that has no room for an event keeps only its place in the log, and later catches up from
// there, together with any others that are near. For one thread.
class ChangeFeed {
 public:
  struct Limits {
    // For the prefixes, plus `overhead_bytes` for each watch.
    size_t watch_bytes;
    size_t overhead_bytes;
    // For the events that have not been sent. At least 1 MiB.
    size_t event_bytes;
  };

  // What the feed keeps of one watch. The caller owns it.
  class Watch {
   public:
    uint64_t id() const { return id_; }
    uint32_t database() const { return database_; }
    std::string_view prefix() const { return prefix_; }

   private:
    friend class ChangeFeed;

    enum class State : uint8_t {
      kIdle,     // It is in neither of the next two, as while its events fill a response.
      kLive,     // It follows the head, and `place_` is where it joined.
      kWaiting,  // For its turn to catch up.
    };

    uint64_t id_ = 0;
    uint32_t database_ = 0;
    std::string prefix_;
    State state_ = State::kIdle;
    absl::Status error_;
    v1::Position named_;  // Where it began, by the name that the watcher gave.
    LogSkimmer::Place place_;
    // Unless it is live: the feed's `removal_bytes_` when the head was at `place_`.
    int64_t removal_bytes_ = 0;
    std::optional<Backpressure::Reader> pace_;
    std::string events_;  // Encoded.
    size_t sending_bytes_ = 0;
    absl::Duration responded_at_;
    bool dropped_ = false;
  };

  // `backpressure` holds while a watch is in danger of losing removals to the log's trimming.
  ChangeFeed(Journal& journal, const Applier& applier, Backpressure& backpressure,
             const Clock& clock, const Limits& limits);

  // Fails as watch.proto says. Otherwise `watch` must be removed before it is destroyed, and
  // `first_response` is to be sent like the result of TakeResponse().
  absl::Status Add(Watch& watch, const v1::WatchRequest& request, std::string& first_response);
  void Remove(Watch& watch);
  bool empty() const { return watches_.empty(); }

  // Reads a little of the log. False if the head found nothing new.
  bool Read();
  // Whether Read() would get further, even if the log has not grown.
  bool behind() const;
  // Makes every watch end with `error`.
  void FailAll(const absl::Status& error);

  // The watches that have a response or an error to take, and whose last response has been sent.
  std::vector<Watch*> TakeReady();
  // The bytes of a v1::WatchResponse, which count as memory until OnSent(). After an error the
  // watch is of no use.
  absl::StatusOr<std::string> TakeResponse(Watch& watch);
  void OnSent(Watch& watch);

  // Call it every 100 ms. It readies the watches that have long been told nothing. If memory is
  // short, it returns those that hold the most and do not read, whose calls are to be cancelled.
  std::vector<Watch*> Maintain();

  size_t event_bytes() const { return event_bytes_; }
  uint64_t records_read() const { return records_read_; }

 private:
  using Index = PrefixIndex<Watch>;
  using Queue = absl::btree_map<std::pair<uint64_t, uint64_t>, Watch*>;  // By sequence and id.

  absl::Status CheckRoomFor(const v1::WatchRequest& request) const;
  // Starts over under the node's present history.
  void Restart();
  void RestartHead();
  // Fails unless `position` is in the log, and in `history_`.
  absl::Status Check(const v1::Position& position) const;
  uint64_t ShowableSequence() const;
  // Whether what was just read may belong to another history.
  bool Outdated() const;

  bool ReadHead();
  void KeepUnread();
  bool CanCatchUp() const;
  void CatchUp();
  // Hands out the events, and sets aside the watches that have no room for one.
  void Deliver(const LogStretch& stretch, Index& index);
  bool HasRoom(const Watch& watch, size_t bytes) const;
  void UpdatePace(Watch& watch, size_t read_bytes);
  int64_t BehindAtBytes() const;

  // Makes an idle watch live or waiting.
  void Enlist(Watch& watch);
  void MakeWait(Watch& watch);
  void MakeIdle(Watch& watch);
  void MarkReady(Watch& watch);
  void Fail(Watch& watch, const absl::Status& error);
  std::string TakeEvents(Watch& watch);
  std::vector<Watch*> DropStalled(absl::Duration now);
  v1::Position PositionOf(const Watch& watch) const;

  Journal& journal_;
  const Applier& applier_;
  Backpressure& backpressure_;
  const Clock& clock_;
  const Limits limits_;

  absl::flat_hash_set<Watch*> watches_;
  absl::flat_hash_set<Watch*> ready_;
  Index live_;
  Queue waiting_;
  uint64_t last_id_ = 0;
  size_t watch_bytes_ = 0;
  size_t event_bytes_ = 0;
  uint64_t records_read_ = 0;

  // As of the last Restart().
  uint64_t lineage_version_ = 0;
  v1::History history_;
  bool keeps_backlog_ = false;

  LogSkimmer::Place head_;
  uint64_t showable_sequence_ = 0;  // As of the last Read().
  Backpressure::Reader head_pace_{backpressure_};
  std::optional<LogFiles::Reader> keeper_;  // While there are watches.
  // Of all the stretches that the head has read, and as of the last look at each watch's pace.
  int64_t removal_bytes_ = 0;
  int64_t paced_removal_bytes_ = 0;

  // Turns to catch up alternate between the oldest watch and the first from this sequence on.
  bool oldest_goes_next_ = true;
  uint64_t next_turn_sequence_ = 0;
};

}  // namespace lapse
