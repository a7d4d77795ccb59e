#include "node/resp/resp_handler.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/exec/multi.h"
#include "node/pubsub/subscriber.h"
#include "node/resp/resp_reply.h"
#include "node/sentinel/sentinel.h"

namespace lapse {
namespace {

constexpr size_t kReadBytes = size_t{32} << 10;
// The thread has one such room, and a request that fits it is not copied.
constexpr size_t kSharedReadBytes = size_t{128} << 10;
constexpr size_t kMaxReadBytes = size_t{1} << 20;
// A smaller value is copied in less time than a second read takes.
constexpr size_t kMinFittedBytes = size_t{32} << 10;
// For the options that may follow it.
constexpr size_t kTailBytes = 128;
constexpr size_t kKeptOutputBytes = size_t{64} << 10;
constexpr size_t kUncongestedBytes = size_t{1} << 20;
constexpr size_t kUncongestedBytesBeforeLogin = size_t{16} << 10;
// The largest request that the parser then takes fits.
constexpr size_t kMaxInputBytesBeforeLogin = size_t{192} << 10;
// A longer read is likely to be a pipeline, whose own requests hide their waits for memory.
constexpr size_t kMaxDeferredBytes = 256;
// Their keys are fetched from memory together.
constexpr size_t kBatchRequests = Lookahead::kCapacity;
// Then other clients have their turn.
constexpr size_t kBatchesPerTurn = 64;
// For its view, in a vector that doubles.
constexpr size_t kParsedArgumentBytes = 32;

struct Request {
  const Command* command;
  size_t first_argument;
  size_t argument_count;
  size_t bytes_left;  // Of the input, from its own start.
  bool has_key;       // It is in the lookahead.
};

bool Grows(const Command* command) {
  return command != nullptr && command->access == Command::Access::kGrow;
}

bool MayHaveOwnBuffer(size_t value_bytes, size_t capacity) {
  return value_bytes >= kMinFittedBytes && capacity <= kMaxReadBytes &&
         AdoptableBuffer::Suits(capacity, value_bytes);
}

// A web page can make a browser post lines to this port.
bool IsHttp(const Command* command, Arguments arguments) {
  // GET is the one method that is also a command, and it takes one word fewer.
  if (arguments.size() == 3 && (command == nullptr || command->arity == 2) &&
      arguments[2].starts_with("HTTP/1.")) {
    return true;
  }
  return command == nullptr &&
         (EqualsIgnoreCase(arguments[0], "post") || EqualsIgnoreCase(arguments[0], "host:"));
}

}  // namespace

void RespHandler::Workspace::RunOthers(absl::FunctionRef<void()> serve) {
  auto kept_lookahead = std::exchange(lookahead, std::make_unique<Lookahead>(gate.core().store()));
  ByteBuffer kept_input = std::exchange(input, {});
  ParsedArguments kept_arguments = std::exchange(arguments, {});
  gate.RunOthers(serve);
  lookahead = std::move(kept_lookahead);
  input = std::move(kept_input);
  arguments = std::move(kept_arguments);
}

RespHandler::RespHandler(Workspace& workspace, ClientSocket socket)
    : workspace_(workspace),
      client_(std::make_unique<ConnectedClient>(
          workspace.gate.core().port(workspace.sentinel).clients, all_memory(), std::move(socket),
          workspace.gate.core().clock().Monotonic())) {
  Core& core = workspace.gate.core();
  session_.sentinel = workspace.sentinel;
  if (session_.sentinel) session_.reply_room = kSentinelReplyBytes;
  session_.logged_in = !core.port(session_.sentinel).password.is_set();
  session_.client = client_.get();
  session_.memory = &client_->memory();
}

size_t RespHandler::StandingBytes() const {
  size_t bytes = session_.multi == nullptr ? 0 : session_.multi->bytes();
  if (client_->subscriber != nullptr) {
    bytes += client_->subscriber->bytes() + client_->waiting_bytes;
  }
  return bytes;
}

void RespHandler::CountMemory() {
  if (finished() && session_.multi != nullptr) EndTransaction(session_);
  const size_t standing = StandingBytes();
  // Unlike one large request or reply, these could grow for as long as the client makes progress.
  const size_t piled_up = standing + (backlog_ && released_bytes_ > 0 ? input_.size() : 0);
  if (piled_up >= ClientMemory::kSmallBytes && all_memory().strict() && !finished() &&
      piled_up > all_memory().budget_bytes() && !client_->no_evict) {
    AbandonForMemory("OOM the client holds more than maxmemory-clients");
    client_->Notify();
  }
  if (output_.empty()) claims_.KeepOrFree(output_);
  session_.memory->Hold(standing + input_.capacity() + (output_.empty() ? 0 : output_.capacity()),
                        awaits_memory());
}

void RespHandler::NoteProgress(absl::Duration since_last_check) {
  using enum ClientMemory::Awaiting;
  // A subscriber whose messages pile up does not keep up, although it reads.
  constexpr int64_t kMailWeight = 8;
  if (session_.memory->empty()) return;
  const bool unread = released_bytes_ > 0 && claims_.wait() != MemoryWait::kToRead;
  ClientMemory::Awaiting awaiting = kClient;
  if (!unread && awaits_memory()) {
    awaiting = kNobody;
  } else if (!unread && (has_output() || parked_) && !waits_without_end()) {
    awaiting = kNode;
  } else if (!has_output() && input_.empty() && StandingBytes() < all_memory().budget_bytes() / 2 &&
             !all_memory().over_budget() && session_.multi == nullptr) {
    awaiting = kNobody;  // A subscriber may be silent for ever.
  }
  const auto moved_bytes = static_cast<int64_t>(client_->sent_bytes + client_->received_bytes);
  session_.memory->NoteProgress(
      moved_bytes - kMailWeight * static_cast<int64_t>(client_->waiting_bytes), awaiting,
      since_last_check);
}

void RespHandler::Unpark() {
  if (awaits_memory() && session_.memory->waiting()) {
    parked_ = parked_ && claims_.wait() == MemoryWait::kToRun;
    return;
  }
  parked_ = false;
  // Before the end of the turn, which would give the memory back.
  const bool reads = claims_.wait() == MemoryWait::kToRead;
  claims_.set_wait(MemoryWait::kNone);
  if (reads) PrepareToRead();
}

bool RespHandler::GrowInput() {
  if (awaits_memory()) return false;
  if (FittedCapacity() > 0) return true;
  // Room for all of an argument saves copying the buffer as it grows.
  const size_t end = backlog_ ? 0 : parser_.partial().end;
  const size_t missing = end - std::min(end, input_.size()) + kReadBytes;
  if (input_.room() >= missing) return true;
  std::string refusal;
  try {
    if (!claims_.GrowInput(input_, missing + kReadBytes, refusal)) return false;
  } catch (const std::bad_alloc&) {
    refusal = ClientMemory::kAllocationError;
  }
  if (!refusal.empty()) AbandonForMemory(refusal);
  return refusal.empty();
}

std::span<char> RespHandler::InputRoom() {
  const size_t least = input_.empty() && !untrusted() ? kSharedReadBytes : kReadBytes;
  size_t bytes = std::clamp(input_.size(), least, kMaxReadBytes);
  if (!input_.empty() && input_.room() >= kReadBytes) bytes = std::min(bytes, input_.room());
  return {(input_.empty() ? workspace_.input : input_).Room(bytes), bytes};
}

std::span<char> RespHandler::FittedInputRoom() {
  if (!sends_large_values_ || finished()) [[likely]] {
    return InputRoom();
  }
  const size_t capacity = FittedCapacity();
  if (capacity == 0) {
    return {(input_.empty() ? workspace_.input : input_).Room(kHeadBytes), kHeadBytes};
  }
  if (input_.capacity() != capacity) {
    ByteBuffer fitted;
    fitted.Room(capacity);
    fitted.Append(input_.view());
    input_.swap(fitted);
  }
  const size_t bytes = capacity - input_.size();
  return {input_.Room(bytes), bytes};
}

size_t RespHandler::FittedCapacity() const {
  const auto [bytes, end] = parser_.partial();
  const size_t capacity = end + kTailBytes;
  if (!sends_large_values_ || backlog_ || input_.empty()) return 0;
  // A length that is only declared must not claim more than the client has ever sent.
  return capacity <= client_->received_bytes && MayHaveOwnBuffer(bytes, capacity) ? capacity : 0;
}

void RespHandler::CountReceived(size_t bytes) {
  workspace_.gate.counters().Add(Counter::kInputBytes, bytes);
  client_->received_bytes += bytes;
  client_->active_at_ms = workspace_.now_ms;
}

bool RespHandler::ReceivedOrDeferred(size_t bytes, Lookahead& keys) {
  if (bytes > kMaxDeferredBytes || !input_.empty() || finished() || awaiting_exit()) {
    Received(bytes);
    return false;
  }
  CountReceived(bytes);
  input_.Append({workspace_.input.data(), bytes});
  backlog_ = true;
  std::string_view request = input_.view();
  workspace_.arguments.Clear();
  // The words of an inline request would not last.
  if (request.starts_with('*')) RequestParser().Parse(request, bytes, workspace_.arguments);
  const std::vector<std::string_view>& views = workspace_.arguments.views;
  if (views.size() > 1) keys.Add(session_.database, views[1]);
  return true;
}

void RespHandler::Received(size_t bytes) {
  CountReceived(bytes);
  if (finished() || awaiting_exit()) return;
  ByteBuffer& input = input_.empty() ? workspace_.input : input_;
  input.Commit(bytes);
  const bool filled_head = bytes == kHeadBytes && FittedCapacity() == 0;
  Run(input);
  if (filled_head && FittedCapacity() == 0) sends_large_values_ = false;
}

void RespHandler::Run(ByteBuffer& input) {
  std::string_view rest = input.view();
  AdoptableBuffer& adoptable = workspace_.gate.accessor().adoptable();
  const size_t fitted = FittedCapacity();
  adoptable.Begin(fitted > 0 && fitted == input_.capacity() ? &input_ : nullptr);
  backlog_ = true;
  if (claims_.wait() == MemoryWait::kToRead) claims_.set_wait(MemoryWait::kNone);
  awaiting_room_ = awaiting_room_ && !workspace_.gate.TryMakeRoom();
  for (size_t i = 0; i < kBatchesPerTurn; ++i) {
    if (!backlog_ || parked_ || awaiting_room_ || Congested(rest.size())) break;
    if (client_->killed() || awaits_memory()) break;
    try {
      backlog_ = RunBatch(rest);
    } catch (const std::bad_alloc&) {
      AbandonForMemory(ClientMemory::kAllocationError);
    }
    workspace_.gate.EndBatch();
  }
  if (finished() || awaiting_exit()) rest = {};
  try {
    KeepInput(input, rest);
  } catch (const std::bad_alloc&) {
    AbandonForMemory(ClientMemory::kAllocationError);
  }
  const size_t copied = adoptable.sole_copy_bytes();
  if (MayHaveOwnBuffer(copied, copied + kHeadBytes)) sends_large_values_ = true;
  adoptable.End();
  if (!input_.empty()) CheckLimits();
  if (workspace_.gate.core().live_options().hard_output_bytes > 0) CheckOutputLimit();
  Report();
}

void RespHandler::KeepInput(ByteBuffer& input, std::string_view rest) {
  if (workspace_.gate.accessor().adoptable().taken()) return input_.Append(rest);
  if (&input != &input_) {
    input.Clear();  // The bytes stay where they are.
    return input_.Append(rest);
  }
  const size_t taken = input_.size() - rest.size();
  input_.Consume(taken);
  // Or each connection with the start of a request would hold a whole read's room.
  if (taken > 0) input_.Trim(0);
}

void RespHandler::Report() {
  client_->Report(session_);
  if (session_.queueing) client_->queued_commands = static_cast<int64_t>(session_.multi->queued());
  client_->input_bytes = input_.size();
  client_->output_bytes = output_.size();
  client_->buffer_bytes = buffer_bytes();
}

bool RespHandler::RunBatch(std::string_view& input) {
  Gate& gate = workspace_.gate;
  const std::vector<std::string_view>& views = workspace_.arguments.views;
  const size_t max_bulk_bytes = gate.core().live_options().max_bulk_bytes;
  workspace_.arguments.Clear();
  Lookahead& lookahead = *workspace_.lookahead;
  lookahead.Clear();
  const bool before_login = locked_out();
  parser_.set_before_login(before_login);
  // Any request may log in, and so lift the limits on the next.
  const size_t most_requests = before_login ? 1 : kBatchRequests;

  std::array<Request, kBatchRequests> requests;
  size_t request_count = 0;
  auto outcome = RequestParser::Outcome::kComplete;
  while (request_count < most_requests) {
    const size_t first = views.size();
    const size_t bytes_left = input.size();
    outcome = parser_.Parse(input, max_bulk_bytes, workspace_.arguments);
    if (outcome != RequestParser::Outcome::kComplete) break;
    const size_t count = views.size() - first;
    if (count == 0) continue;
    const Command* command = gate.commands().Find(views[first]);
    const bool has_key = count > 1 && command != nullptr && command->begins_with_key();
    requests[request_count++] = {command, first, count, bytes_left, has_key};
    if (has_key) lookahead.Add(session_.database, views[first + 1], command->writes());
  }
  if (lookahead.keys_left() > 1) lookahead.LoadEntries();

  // The rest of the batch is parsed again when the wait is over.
  const auto put_back = [&](const Request& first) {
    input = {input.end() - first.bytes_left, first.bytes_left};
    parser_ = {};
    return true;
  };
  gate.BeginBatch(request_count);
  RespReply reply(output_, session_.protocol, &zero_copy_);
  const bool large =
      request_count > 0 && requests[0].bytes_left - input.size() >= ClientMemory::kLargeBytes;
  const bool claims = (large || all_memory().over_budget()) && !session_.sentinel;
  std::string refusal;
  for (size_t i = 0; i < request_count; ++i) {
    const Request& request = requests[i];
    const bool congested = i > 0 && Congested(request.bytes_left);
    awaiting_room_ = !congested && Grows(request.command) && !gate.TryMakeRoom();
    if (congested || awaiting_room_) return put_back(request);
    if (claims && request.command != nullptr) [[unlikely]] {
      const size_t next = i + 1 < request_count ? requests[i + 1].bytes_left : input.size();
      refusal.clear();
      if (!claims_.ClaimToRun(*request.command, request.bytes_left - next, request.argument_count,
                              refusal)) {
        return put_back(request);
      }
    }
    const Arguments arguments(&views[request.first_argument], request.argument_count);
    if (IsHttp(request.command, arguments)) {
      spdlog::debug("Closing a connection that sent HTTP to the RESP port");
      DropOutput();
      session_.closing = true;
    } else {
      RunCommand(request.command, arguments, reply, request.has_key ? &lookahead.Take() : nullptr,
                 refusal);
    }
    // Or each connection of the turn would add its copy to the log's queue.
    if (large && i + 1 == request_count) gate.core().log().Flush().IgnoreError();
    if (finished() || awaiting_exit()) return false;
    parked_ = session_.parking.has_value();
    if (!parked_) continue;
    if (session_.parking->reason == WaitReason::kMemory) claims_.set_wait(MemoryWait::kToRun);
    return put_back(request);
  }
  if (outcome == RequestParser::Outcome::kMalformed) {
    gate.counters().AddError("ERR");
    Fail("ERR Protocol error: " + parser_.error());
  }
  return outcome == RequestParser::Outcome::kComplete && !input.empty();
}

inline void RespHandler::RunCommand(const Command* command, Arguments arguments, RespReply& reply,
                                    const HashedKey* first_key, std::string_view refusal) {
  using enum ConnectedClient::Replies;
  ConnectedClient& client = *client_;
  const bool subscribed = client.subscriber != nullptr;
  // An answer follows all that was published before its request came.
  if (subscribed) {
    client.subscriber->WriteMessages(SIZE_MAX, reply, session_.barrier);
    first_key = nullptr;  // That took time, so the command must read the clock anew.
  }
  const size_t bytes_before = output_.size();
  const size_t pushes_before = reply.pushes();
  client.last_command = command;
  if (!refusal.empty()) [[unlikely]] {
    Refuse(command, refusal, reply);
  } else if (!subscribed || AdmitWhileSubscribed(command, arguments, reply)) {
    workspace_.gate.Run(session_, command, arguments, reply, first_key);
  }
  if (session_.parking) return;
  client.commands += 1;
  if (client.replies == kOn) return;
  zero_copy_.End(output_);
  if (reply.pushes() == pushes_before) output_.Truncate(bytes_before);
  if (client.replies != kOff) client.replies = client.replies == kSkipNext ? kSkipThis : kOn;
}

void RespHandler::Refuse(const Command* command, std::string_view error, Reply& reply) {
  Counters::Set& counters = workspace_.gate.counters();
  counters.Add(command->number, Tally::kRejected);
  counters.AddError(error);
  // A client that pipelines has sent its EXEC already.
  if (session_.queueing || (command->name == "watch" && client_->subscriber == nullptr)) {
    if (session_.multi == nullptr) session_.multi = std::make_shared<Multi>(workspace_.gate.core());
    session_.multi->Doom();
  }
  session_.parking.reset();
  reply.Error(error);
}

bool RespHandler::AdmitWhileSubscribed(const Command* command, Arguments arguments, Reply& reply) {
  // In RESP2 a client could not tell most answers from messages.
  const bool malformed = command == nullptr || !command->Takes(arguments.size());
  if (reply.resp3() || malformed || command->Has(Command::kWhileSubscribed)) return true;
  Refuse(command,
         absl::StrCat("ERR Can't execute '", ToAbsl(command->name),
                      "': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are "
                      "allowed in this context"),
         reply);
  return false;
}

bool RespHandler::WantedThePrimary() const {
  const Subscriber* subscriber = client_->subscriber.get();
  if (session_.sentinel || (subscriber != nullptr && subscriber->WantsOnlyEvents())) return false;
  return workspace_.gate.core().uses_etcd() || !session_.last_write.empty();
}

void RespHandler::AttendToOthers() {
  // What it has already sent is answered first, so that it knows which writes were made.
  if (client_->must_look_again() && !backlog_ && !session_.queueing) {
    client_->StopLookingAgain();
    if (WantedThePrimary()) session_.closing = true;
  }
  if (client_->killed()) {
    End();
  } else if (!finished() && client_->subscriber != nullptr && client_->subscriber->overflowed()) {
    Abandon(Counter::kReplyBufferDisconnections,
            "the messages that are not read exceed client-output-buffer-limit");
  }
  if (finished()) {
    client_->subscriber.reset();
  } else if (has_mail()) {
    // Each subscriber gets a copy, and none is sent before all have theirs.
    if (client_->waiting_bytes >= ClientMemory::kStepBytes) {
      CountMemory();
      if (finished() || all_memory().over_room()) return;
    }
    RespReply reply(output_, session_.protocol);
    try {
      client_->subscriber->WriteMessages(kMailBytes - output_.size(), reply, session_.barrier);
    } catch (const std::bad_alloc&) {
      AbandonForMemory(ClientMemory::kAllocationError);
    }
  }
  Report();
}

bool RespHandler::Congested(size_t waiting_bytes) const {
  // Others wait behind a blocked command.
  if (output_.size() < kUncongestedBytesBeforeLogin || blocked_on_keys()) return false;
  return untrusted() || all_memory().pressed() ||
         output_.size() >= std::max(kUncongestedBytes, waiting_bytes);
}

void RespHandler::Fail(std::string_view error) {
  RespReply(output_).Error(error);
  session_.closing = failed_ = true;
}

void RespHandler::CheckLimits() {
  const LiveOptions& options = workspace_.gate.core().live_options();
  if (input_.size() > kMaxInputBytesBeforeLogin && untrusted()) {
    Abandon(Counter::kQueryBufferDisconnections, session_.sentinel
                                                     ? "too much was sent to sentinel-port"
                                                     : "too much was sent before logging in");
  } else if (input_.size() > options.query_buffer_bytes) {
    Abandon(Counter::kQueryBufferDisconnections,
            "the requests that wait exceed client-query-buffer-limit");
  } else if (backlog_ && std::min(input_.size(), output_.size()) > options.reply_buffer_bytes) {
    Abandon(Counter::kReplyBufferDisconnections,
            "the replies that are not read exceed client-reply-buffer-limit");
  } else if (!backlog_) {
    const size_t end = parser_.partial().end;
    const size_t bytes =
        end - std::min(end, input_.capacity()) + parser_.whole_arguments() * kParsedArgumentBytes;
    if (bytes >= ClientMemory::kLargeBytes &&
        input_.capacity() + bytes > all_memory().room_bytes()) {
      AbandonForMemory(all_memory().NoRoomFor(input_.capacity() + bytes));
    }
  }
}

void RespHandler::CheckOutputLimit() {
  const LiveOptions& options = workspace_.gate.core().live_options();
  const OutputLimit limit{options.hard_output_bytes, options.soft_output_bytes,
                          options.soft_output_seconds};
  if (client_->subscriber != nullptr) return;
  if (output_timer_.Exceeded(output_.size(), limit, workspace_.gate.core().clock())) {
    Abandon(Counter::kReplyBufferDisconnections,
            "the replies that are not read exceed client-output-buffer-limit");
  }
}

void RespHandler::Abandon(Counter counter, std::string_view error) {
  // A stranger must not be able to fill the log.
  spdlog::log(untrusted() ? spdlog::level::debug : spdlog::level::warn, "Closing a connection: {}",
              error);
  workspace_.gate.counters().Add(counter);
  EndWith(absl::StrCat("ERR ", ToAbsl(error)));
}

void RespHandler::AbandonForMemory(std::string_view error) {
  spdlog::warn("Closing the client at {}: {}", client_->socket.address, error);
  workspace_.gate.counters().Add(Counter::kEvictedClients);
  EndWith(error);
}

void RespHandler::EndWith(std::string_view error) {
  // If replies are dropped, the error would land in the middle of one.
  const bool replies_dropped = has_output();
  End();
  if (!replies_dropped) Fail(error);
}

void RespHandler::End() {
  DropOutput();
  DropBlocked();
}

void RespHandler::DropBlocked() {
  input_ = {};
  session_.parking.reset();
  session_.closing = true;
  backlog_ = parked_ = false;
  claims_.set_wait(MemoryWait::kNone);
}

void RespHandler::DropOutput() {
  zero_copy_ = {};
  output_ = {};
  released_bytes_ = 0;
  held_.reset();
}

bool RespHandler::wants_input() const {
  return !awaits_memory() && (!parked_ || input_.size() < kMaxReadBytes);
}

std::string_view RespHandler::Released() {
  Core& core = workspace_.gate.core();
  const bool can_send = core.admission().CanSendReply(session_.barrier);
  const bool can_send_held = !can_send && held_ && core.admission().CanSendReply(held_->barrier);
  // A message names no epoch, but one that has to wait must not outlast the lease either.
  if (!can_send && session_.barrier.epoch_number == 0) {
    session_.barrier.epoch_number = core.lease().epoch_number();
  }
  if (core.admission().LostLeaseSinceWrite(session_.barrier)) {
    // Neither OK nor an error would be sure to be true.
    End();
    session_.barrier = {};
  } else if (can_send) {
    released_bytes_ = output_.size();
    session_.barrier = {};
    held_.reset();
  } else if (!held_ || can_send_held) {
    if (held_) released_bytes_ = held_->bytes;
    held_ = {output_.size(), session_.barrier};
  }
  return output_.view().substr(0, released_bytes_);
}

void RespHandler::Sent(size_t bytes) {
  workspace_.gate.counters().Add(Counter::kOutputBytes, bytes);
  zero_copy_.End(output_, bytes);
  output_.Consume(bytes);
  released_bytes_ -= bytes;
  if (held_) held_->bytes -= bytes;
  if (output_.empty()) {
    output_.Trim(kKeptOutputBytes);
    output_timer_.Reset();
  }
  client_->sent_bytes += bytes;
  client_->active_at_ms = workspace_.now_ms;
  client_->output_bytes = output_.size();
  client_->buffer_bytes = buffer_bytes();
}

}  // namespace lapse
