#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/system_memory.h"
#include "common/text.h"
#include "node/core/counters.h"
#include "node/core/session.h"
#include "node/exec/command.h"
#include "node/exec/reply.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

class TaskQueue;
class Gate;
class Core;

// Drops the session's queued commands and its watches. Requires: no stripe is held.
inline void EndTransaction(Session& session) {
  session.queueing = false;
  session.multi.reset();
}

inline constexpr std::string_view kSyntaxError = "ERR syntax error";
inline constexpr std::string_view kNotAnInteger = "ERR value is not an integer or out of range";
inline constexpr std::string_view kNotPositive = "ERR value is out of range, must be positive";
inline constexpr std::string_view kOverflow = "ERR increment or decrement would overflow";
inline constexpr TypedError kNoSuchKey{v1::ERROR_REASON_NO_SUCH_KEY, "ERR no such key"};
inline constexpr TypedError kOutOfMemory{v1::ERROR_REASON_OUT_OF_MEMORY,
                                         "OOM command not allowed when used memory > 'maxmemory'."};
inline constexpr TypedError kReadOnly{v1::ERROR_REASON_READ_ONLY,
                                      "READONLY You can't write against a read only replica."};
inline constexpr std::string_view kNoSuchDatabase = "ERR DB index is out of range";

// One run of a command that has passed the gate.
class Call {
 public:
  Core& core;
  Session& session;
  const Command& command;
  const Arguments arguments;
  Reply& reply;
  Counters::Set& counters;
  Gate& gate;
  // Holds the stripes of the command's keys. Null under Keys::kNone, unless it is `inside`.
  Transaction* transaction = nullptr;
  mutable bool parked = false;
  mutable bool failed = false;
  // It is one of the commands of an EXEC, an atomic batch or a script.
  bool inside = false;
  // The gate found or made room for it.
  bool has_room = true;
  // It has been admitted as a write, or one has been that it ran inside itself.
  mutable bool writing = false;
  // What CheckWorkingMemory() has granted.
  mutable size_t working_bytes = 0;
  // What CheckReplySize() has granted, if it is large.
  mutable size_t reply_bytes = 0;

  Item Read(size_t index = 1) const { return Find(index, Lookup::kRead); }
  Item FindToWrite(size_t index = 1) const { return Find(index, Lookup::kWrite); }
  Item Find(size_t index, Lookup lookup) const {
    return transaction->Find(session.database, arguments[index], lookup);
  }

  // For keyspace notifications. Call them after the change. `event` is a constant.
  void Announce(EventClass of_class, std::string_view event, const Item& item) const {
    transaction->Announce(of_class, event, item);
  }
  void AnnounceCommand(EventClass of_class, const Item& item) const {
    Announce(of_class, command.name, item);
  }
  // Removes a key that exists, and announces that.
  void Delete(Item& item) const {
    transaction->Erase(item);
    Announce(EventClass::kGeneric, "del", item);
  }

  Store& store() const;
  // The longest that a string may be.
  size_t max_string_bytes() const;

  // Whether an argument is `word`, in any case.
  bool Is(size_t index, std::string_view word) const {
    return EqualsIgnoreCase(arguments[index], word);
  }

  // The start of an argument, for an error.
  std::string Excerpt(size_t index) const;

  [[gnu::noinline]] void Fail(std::string_view error) const;
  [[gnu::noinline]] void Fail(const TypedError& error) const;
  void FailArity() const;
  // These fail the call, for a function that says so by its result.
  std::nullopt_t Refuse(std::string_view error) const {
    Fail(error);
    return std::nullopt;
  }
  bool Deny(std::string_view error) const {
    Fail(error);
    return false;
  }
  bool Deny(const TypedError& error) const {
    Fail(error);
    return false;
  }

  // Parks the call, unless it is `inside` or has already waited for `patience`. A parked call
  // returns with nothing changed or answered, and is run again later.
  [[gnu::noinline]] bool Wait(WaitReason reason,
                              absl::Duration patience = absl::InfiniteDuration()) const;
  // Parks what cannot wait once it has begun, if the value of one of `keys` is pinned().
  bool WaitForPins(Arguments keys) const;
  // When it was first run, on the monotonic clock.
  absl::Duration ArrivedAt() const;
  // Has another thread do `run`, once, and parks the call until there is a result.
  // Requires: the command is kRunsLast.
  std::optional<absl::Status> Await(TaskQueue& tasks, std::function<absl::Status()> run) const;

  // Runs the one of the row's that the first argument names. HELP lists them.
  void RunSubcommand() const;

  // The rest fail the call when they return nothing or false.
  std::optional<int64_t> IntegerAt(size_t index) const;
  std::optional<int64_t> IntegerAt(size_t index, int64_t least, std::string_view error) const;
  // Any integer but the lowest.
  std::optional<int64_t> NegatableAt(size_t index) const;
  std::optional<uint32_t> DatabaseAt(size_t index) const;

  // It parks a write whose value is pinned(), unless it has changed something. Call it before any
  // reply.
  bool Expect(const Item& item, ValueType type) const {
    if (!item.CanBe(type)) return DenyType();
    return !(command.writes() && item.pinned() && !transaction->has_changes() &&
             Wait(WaitReason::kPin));
  }
  // Whether maxmemory could hold a value of this size at all.
  bool CheckValueSize(size_t bytes) const;
  // Whether the machine has room for what a command makes beyond the size of its request. Call it
  // before any change.
  bool CheckNewBytes(size_t bytes) const {
    return bytes < kLargeAllocationBytes || CheckLargeNewBytes(bytes);
  }
  // Whether the system would give so much. From then on the command can be undone if it does not.
  bool PrepareToAllocate(size_t bytes) const {
    return bytes < kLargeAllocationBytes || PrepareLargeAllocation(bytes);
  }

  // The checks from here on may also park the call until other clients have given memory back, so
  // make them before any change or reply.

  // For memory that the command needs only while it runs, beside what it has asked for already.
  bool CheckWorkingMemory(size_t bytes) const {
    working_bytes += bytes;
    return working_bytes < ClientMemory::kSmallBytes || ClaimMemory(working_bytes);
  }
  // Adds to a list whose length is not known beforehand. Ask stopped() once it is complete.
  template <typename T>
  void Collect(std::vector<T>& list, const T& item, size_t bytes_each = 2 * sizeof(T)) const {
    if (list.size() < list.capacity() ||
        (!stopped() && CheckWorkingMemory(list.size() * bytes_each))) {
      list.push_back(item);
    }
  }
  bool stopped() const { return failed || parked; }

  bool CheckReplySize(size_t bytes, size_t items = 0) const {
    return bytes <= std::min(session.reply_room, ClientMemory::kSmallBytes) ||
           CheckLargeReply(bytes, items);
  }
  // For `items` strings of `bytes` in all.
  bool CheckArraySize(size_t items, size_t bytes) const;
  bool CheckStringsSize(std::span<const std::string_view> strings) const;

  bool ReplyBulk(std::string_view bytes) const;
  bool ReplyStrings(std::span<const std::string_view> strings) const;
  // With `count` bytes from `offset` on, whose size has been checked.
  void ReplyPart(const StringValue& value, size_t offset, size_t count) const {
    if (value.paged()) return reply.JoinedBulk(value.Pieces(offset, count), count);
    reply.Bulk(value.flat().substr(offset, count));
  }
  // Replies with the item's string, or nil.
  bool ReplyValue(const Item& item) const;

 private:
  bool DenyType() const;
  bool CheckLargeNewBytes(size_t bytes) const;
  [[gnu::noinline]] bool PrepareLargeAllocation(size_t bytes) const;
  bool FailReplySize(size_t bytes) const;
  [[gnu::noinline]] bool CheckLargeReply(size_t bytes, size_t items) const;
  bool ClaimMemory(size_t bytes) const;
};

// The handler of a row that does nothing outside its subcommands.
inline void BySubcommand(Call& call) { call.RunSubcommand(); }

}  // namespace lapse
