#include "node/exec/multi.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/exec/gate.h"
#include "node/exec/plan.h"

namespace lapse {
namespace {

// For its size and its view, and a share of its command.
constexpr size_t kBytesPerArgument = 32;
// A reply as short as this is given even when there is no room.
constexpr size_t kShortReplyBytes = 256;

size_t RoomAfter(const RecordedReply& replies, Core& core) {
  size_t limit = core.live_options().max_reply_bytes;
  if (replies.size() >= ClientMemory::kSmallBytes) {
    // They are copied as their buffer grows, and again to the connection's.
    limit = std::min(limit, core.client_memory().free_bytes() / 3);
  }
  return limit - std::min(limit, replies.size());
}

// Runs a command that has no more room for its reply than the earlier ones have left.
template <typename Run>
void RunWithinRoom(const Call& call, const Command& command, RecordedReply& replies, Run run) {
  const size_t begin = replies.size();
  const size_t room = RoomAfter(replies, call.core);
  const size_t usual_room = std::exchange(call.session.reply_room, room);
  run();
  call.session.reply_room = usual_room;
  // A write or a script looks at the room itself, and TOOBIG would say that it had done nothing.
  if (command.writes() || command.Has(Command::kMayWrite)) return;
  const size_t bytes = replies.size() - begin;
  if (bytes <= std::max(room, kShortReplyBytes)) return;
  replies.Truncate(begin);
  replies.Error(absl::StrCat("TOOBIG a reply of ", bytes,
                             " bytes does not fit in max-reply-size, or in the node's memory"));
}

}  // namespace

Multi::Multi(Core& core) : core_(core), watches_(core.store()) {}

size_t Multi::bytes() const {
  return argument_bytes_.size() + argument_sizes_.size() * kBytesPerArgument +
         watches_.size() * WatchedKeys::kBytesPerKey;
}

bool Multi::CheckRoom(const Call& call, size_t added_bytes) const {
  return bytes() + added_bytes <= core_.live_options().query_buffer_bytes ||
         call.Deny(
             "ERR the transaction's commands and watched keys exceed client-query-buffer-limit");
}

bool Multi::Watch(const Call& call) {
  const Arguments keys = call.arguments.subspan(1);
  if (!CheckRoom(call, keys.size() * WatchedKeys::kBytesPerKey)) {
    // A client that pipelines has sent its EXEC already, and counts on the watch.
    Doom();
    return false;
  }
  for (const std::string_view key : keys) {
    watches_.Add(*call.transaction, call.session.database, key);
  }
  return true;
}

bool Multi::Queue(const Call& call) {
  if (doomed_) return true;
  size_t added_bytes = 0;
  for (const std::string_view argument : call.arguments) {
    added_bytes += kBytesPerArgument + argument.size();
  }
  if (!CheckRoom(call, added_bytes)) return false;
  // A buffer that grows is copied.
  if (argument_bytes_.room() < added_bytes &&
      !call.CheckWorkingMemory(argument_bytes_.CapacityWithRoom(added_bytes))) {
    return false;
  }
  argument_bytes_.Room(added_bytes);
  queue_.push_back({&call.command, argument_sizes_.size(), call.arguments.size()});
  for (const std::string_view argument : call.arguments) {
    argument_bytes_.Append(argument);
    argument_sizes_.push_back(argument.size());
  }
  return true;
}

void Multi::Doom() {
  doomed_ = true;
  queue_ = std::vector<Queued>();
  argument_bytes_ = ByteBuffer();
  argument_sizes_ = std::vector<uint32_t>();
}

Arguments Multi::ArgumentsOf(const Queued& queued) const {
  return Arguments(arguments_).subspan(queued.first_argument, queued.arguments);
}

void Multi::Execute(const Call& call) {
  if (!replies_ && !Commit(call)) return;
  if (RunLate(call) && replies_) Answer(*replies_, call.reply);
}

bool Multi::Commit(const Call& call) {
  arguments_.clear();
  arguments_.reserve(argument_sizes_.size());
  std::string_view rest = argument_bytes_.view();
  for (const uint32_t size : argument_sizes_) {
    arguments_.push_back(rest.substr(0, size));
    rest.remove_prefix(size);
  }
  Plan plan{.stripes = watches_.stripes()};
  for (const Queued& queued : queue_) plan.Add(*queued.command, ArgumentsOf(queued));

  RecordedReply refusal(call.reply.resp3());
  const bool admitted = call.gate.RunAsOne(call.session, plan, refusal, [&](const Call& outer) {
    if (watches_.AnyChanged(*outer.transaction)) return call.reply.NilArray();
    call.session.queueing = false;
    RunQueue(outer, replies_.emplace(call.reply.resp3()));
  });
  call.parked = call.session.parking.has_value();
  if (!admitted) {
    call.session.queueing = true;
    replies_.reset();
    late_.clear();
  }
  if (admitted || call.parked) return begun();
  call.failed = true;
  call.reply.Error(
      absl::StrCat("EXECABORT Transaction discarded because of: ", ToAbsl(refusal.front().text)));
  return false;
}

void Multi::RunQueue(const Call& outer, RecordedReply& replies) {
  for (size_t index = 0; index < queue_.size() && !outer.gate.atomic_run().aborted(); ++index) {
    const Command& command = *queue_[index].command;
    if (command.Has(Command::kRunsLast)) {
      late_.push_back({index, replies.size()});
      continue;
    }
    RunWithinRoom(outer, command, replies, [&] {
      outer.gate.RunInside(outer, outer.session, &command, ArgumentsOf(queue_[index]), replies);
    });
  }
  timely_replies_end_ = replies.size();
}

bool Multi::RunLate(const Call& call) {
  for (; replies_ && late_done_ < late_.size(); ++late_done_) {
    const Queued& queued = queue_[late_[late_done_].index];
    RecordedReply& replies = *replies_;
    RunWithinRoom(call, *queued.command, replies, [&] {
      call.gate.RunLast(call.session, *queued.command, ArgumentsOf(queued), replies);
    });
    call.parked = call.session.parking.has_value();
    if (call.parked) return false;
    late_[late_done_].reply_end = replies.size();
  }
  return true;
}

void Multi::Answer(const RecordedReply& replies, Reply& reply) const {
  if (replies.size() >= ClientMemory::kSmallBytes) reply.Reserve(replies.size());
  reply.Array(queue_.size());
  size_t timely = 0;
  size_t tardy = timely_replies_end_;
  for (const Late& late : late_) {
    replies.Play(std::exchange(timely, late.offset), late.offset, reply);
    replies.Play(std::exchange(tardy, late.reply_end), late.reply_end, reply);
  }
  replies.Play(timely, timely_replies_end_, reply);
}

}  // namespace lapse
