#include "node/exec/call.h"

#include <algorithm>
#include <new>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/core/connected_client.h"
#include "node/core/core.h"
#include "node/exec/gate.h"

namespace lapse {

Store& Call::store() const { return core.store(); }

size_t Call::max_string_bytes() const { return core.live_options().max_bulk_bytes; }

void Call::Fail(std::string_view error) const { Fail({{}, error}); }

void Call::Fail(const TypedError& error) const {
  failed = true;
  if (inside) gate.atomic_run().OnError(*this, error);
  counters.AddError(error.text);
  reply.Typed(error);
}

bool Call::DenyType() const {
  return Deny({v1::ERROR_REASON_WRONG_TYPE,
               "WRONGTYPE Operation against a key holding the wrong kind of value"});
}

void Call::FailArity() const {
  Fail(absl::StrCat("ERR wrong number of arguments for '", ToAbsl(command.name), "' command"));
}

std::optional<int64_t> Call::IntegerAt(size_t index) const {
  const std::optional<int64_t> number = ParseInteger(arguments[index]);
  if (!number) Fail(kNotAnInteger);
  return number;
}

std::optional<int64_t> Call::IntegerAt(size_t index, int64_t least, std::string_view error) const {
  const std::optional<int64_t> number = ParseInteger(arguments[index]);
  return number && *number >= least ? number : Refuse(error);
}

std::optional<int64_t> Call::NegatableAt(size_t index) const {
  const std::optional<int64_t> number = IntegerAt(index);
  if (number != INT64_MIN) return number;
  return Refuse(absl::StrCat("ERR value is out of range, value must between ", -INT64_MAX, " and ",
                             INT64_MAX));
}

std::optional<uint32_t> Call::DatabaseAt(size_t index) const {
  const std::optional<int64_t> database = IntegerAt(index);
  if (!database) return std::nullopt;
  if (*database < INT32_MIN || *database > INT32_MAX) {
    return Refuse("ERR value is out of range, value must between -2147483648 and 2147483647");
  }
  if (*database < 0 || *database >= core.store().databases()) return Refuse(kNoSuchDatabase);
  return *database;
}

std::string Call::Excerpt(size_t index) const {
  constexpr size_t kBytesShown = 128;
  return std::string(arguments[index].substr(0, kBytesShown));
}

bool Call::Wait(WaitReason reason, absl::Duration patience) const {
  if (inside) return false;
  const absl::Duration now = core.clock().Monotonic();
  if (!session.parking) session.parking = Parking{.since = now};
  session.parking->reason = reason;
  session.parking->until = session.parking->since + patience;
  parked = now < session.parking->until;
  return parked;
}

bool Call::WaitForPins(Arguments keys) const {
  if (inside || !store().takes_writes()) return false;
  const auto is_pinned = [this](std::string_view key) { return transaction->IsPinned(key); };
  return std::ranges::any_of(keys, is_pinned) && Wait(WaitReason::kPin);
}

absl::Duration Call::ArrivedAt() const {
  return session.parking ? session.parking->since : core.clock().Monotonic();
}

std::optional<absl::Status> Call::Await(TaskQueue& tasks, std::function<absl::Status()> run) const {
  if (session.parking && session.parking->task && session.parking->task->done) {
    return session.parking->task->result;
  }
  Wait(WaitReason::kTask);
  if (!session.parking->task) session.parking->task = tasks.Post(std::move(run));
  return std::nullopt;
}

void Call::RunSubcommand() const {
  const auto fail_arity = [this](const char* name) {
    Fail(absl::StrCat("ERR wrong number of arguments for '", ToAbsl(command.name), "|", name,
                      "' command"));
  };
  const auto report = [this](const char* name) {
    if (session.client == nullptr) return;
    session.client->last_subcommand_of = &command;
    session.client->last_subcommand = name;
  };
  const auto title = [this] { return absl::AsciiStrToUpper(ToAbsl(command.name)); };
  for (const Subcommand& subcommand : command.subcommands) {
    if (!Is(1, subcommand.name)) continue;
    if (subcommand.least_arguments < subcommand.most_arguments &&
        arguments.size() > subcommand.most_arguments) {
      return Fail(absl::StrCat("ERR unknown subcommand or wrong number of arguments for '",
                               Excerpt(1), "'. Try ", title(), " HELP."));
    }
    report(subcommand.name);
    const bool fits = arguments.size() >= subcommand.least_arguments &&
                      arguments.size() <= subcommand.most_arguments;
    return fits ? subcommand.run(*this) : fail_arity(subcommand.name);
  }
  report(nullptr);
  if (!Is(1, "help")) {
    return Fail(absl::StrCat("ERR unknown subcommand '", Excerpt(1), "'. Try ", title(), " HELP."));
  }
  if (arguments.size() > 2) return fail_arity("help");
  reply.Array(command.subcommands.size());
  for (const Subcommand& subcommand : command.subcommands) {
    reply.Status(
        absl::StrCat(title(), " ", absl::AsciiStrToUpper(subcommand.name), " ", subcommand.help));
  }
}

bool Call::CheckValueSize(size_t bytes) const {
  return core.store().limit().Admits(bytes) || Deny(kOutOfMemory);
}

bool Call::CheckLargeNewBytes(size_t bytes) const {
  const LiveOptions& options = core.live_options();
  const size_t most = std::max(options.machine_bytes / 4 * 3, options.data_bytes.load());
  const size_t used = store().used_bytes() + core.transaction_bytes();
  return (used + bytes <= most || Deny(kAllocationFailed)) && PrepareToAllocate(bytes);
}

bool Call::PrepareLargeAllocation(size_t bytes) const {
  if (!CanAllocate(bytes)) return Deny(kAllocationFailed);
  if (command.writes() && !transaction->allows_undo()) transaction->AllowUndo();
  return true;
}

bool Call::FailReplySize(size_t bytes) const {
  const char* limit = session.stateless ? "grpc-max-message-size" : "max-reply-size";
  if (inside && !session.stateless && bytes <= core.live_options().max_reply_bytes) {
    limit = "max-reply-size, or in the node's memory";
  }
  if (session.sentinel) limit = "what sentinel-port allows";
  return Deny({v1::ERROR_REASON_TOO_BIG,
               absl::StrCat("TOOBIG a reply of ", bytes, " bytes does not fit in ", limit)});
}

bool Call::ClaimMemory(size_t bytes) const {
  using enum ClientMemory::Grant;
  const bool can_wait = session.memory != nullptr && !inside;
  if (!can_wait && bytes <= core.client_memory().free_bytes()) return true;
  const ClientMemory::Grant grant = can_wait ? session.memory->Claim(bytes) : kRefused;
  if (grant == kLater) return !Wait(WaitReason::kMemory);
  return grant == kNow ||
         Deny({v1::ERROR_REASON_OUT_OF_MEMORY, core.client_memory().NoRoomFor(bytes)});
}

bool Call::CheckLargeReply(size_t bytes, size_t items) const {
  // A v1::Value and its string.
  constexpr size_t kValueBytes = 96;
  // A check of a part follows that of the whole, and must not fail in the middle of the reply.
  if (bytes <= reply_bytes) return true;
  if (bytes > session.reply_room) return FailReplySize(bytes);
  // Only a plain reply over RESP is written straight into the buffer from which it is sent.
  const size_t copies = 1 + (session.stateless ? 1 : 0) + (inside ? 1 : 0);
  if (!ClaimMemory(working_bytes + copies * bytes +
                   (session.stateless ? items * kValueBytes : 0))) {
    return false;
  }
  try {
    reply.Reserve(bytes);
  } catch (const std::bad_alloc&) {
    return Deny(kAllocationFailed);
  }
  reply_bytes = bytes;
  return true;
}

bool Call::CheckArraySize(size_t items, size_t bytes) const {
  if (bytes > core.live_options().max_reply_bytes) {
    return Deny({v1::ERROR_REASON_TOO_BIG,
                 absl::StrCat("TOOBIG a reply of ", bytes, " bytes exceeds max-reply-size")});
  }
  // Counted now, since a pop whose reply turned out too large would lose its items.
  return CheckReplySize(bytes + items * Reply::kItemBytes, items);
}

bool Call::CheckStringsSize(std::span<const std::string_view> strings) const {
  size_t bytes = 0;
  for (const std::string_view string : strings) bytes += string.size();
  return CheckArraySize(strings.size(), bytes);
}

bool Call::ReplyBulk(std::string_view bytes) const {
  if (!CheckReplySize(bytes.size())) return false;
  reply.Bulk(bytes);
  return true;
}

bool Call::ReplyStrings(std::span<const std::string_view> strings) const {
  if (!CheckStringsSize(strings)) return false;
  reply.Array(strings.size());
  for (const std::string_view string : strings) reply.Bulk(string);
  return true;
}

bool Call::ReplyValue(const Item& item) const {
  if (!item) {
    reply.Nil();
    return true;
  }
  if (!Expect(item, ValueType::kString)) return false;
  const StringValue value = item.string();
  if (!CheckReplySize(value.size())) return false;
  if (item.boxed() && !value.paged() && !inside) {
    reply.SharedBulk(value.flat(), *item.object());
  } else {
    ReplyPart(value, 0, value.size());
  }
  return true;
}

}  // namespace lapse
