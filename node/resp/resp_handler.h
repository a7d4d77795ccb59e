#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "common/byte_buffer.h"
#include "node/commands/all_commands.h"
#include "node/core/connected_client.h"
#include "node/core/output_limit_timer.h"
#include "node/exec/gate.h"
#include "node/resp/memory_claims.h"
#include "node/resp/parser.h"
#include "node/resp/zero_copy_value.h"
#include "storage/keyspace/lookahead.h"

namespace lapse {

class RespReply;

// One RESP client's requests and replies, apart from its socket.
//
// A client may send a whole pipeline before it reads, so requests are always
// taken in. But they run only while the unread replies are smaller than the
// requests that wait, which bounds both by what the client has really sent.
// Before login both are held to a few hundred KiB. All that it holds counts in ClientMemory.
class RespHandler {
 public:
  // What the handlers of one thread share.
  struct Workspace {
    explicit Workspace(Core& core, bool of_sentinel = false)
        : gate(core, of_sentinel ? SentinelPortCommands() : AllCommands()),
          lookahead(std::make_unique<Lookahead>(core.store())),
          sentinel(of_sentinel) {}

    // While one handler's script is paused: keeps what that is using, and lets `serve` run others.
    void RunOthers(absl::FunctionRef<void()> serve);

    Gate gate;
    std::unique_ptr<Lookahead> lookahead;
    const bool sentinel;  // They are those of `sentinel-port`.
    ByteBuffer input;
    ParsedArguments arguments;
    int64_t now_ms = 0;  // On the monotonic clock. The thread keeps it fresh.
  };

  explicit RespHandler(Workspace& workspace, ClientSocket socket = {});

  // Gets the memory for a large input. False if it has to wait for that, or has failed the client.
  bool PrepareToRead() { return input_.size() < ClientMemory::kSmallBytes || GrowInput(); }
  // Room to read into. Call Received() before another handler's turn.
  std::span<char> InputRoom();
  // The same, for a reader that can take any number of bytes. A large value gets a buffer of its
  // own size, which the store can keep.
  std::span<char> FittedInputRoom();
  // Whether it has only just learnt the length of such a value, whose bytes are likely to be there.
  bool has_only_head() const {
    return sends_large_values_ && input_.size() <= kHeadBytes && FittedCapacity() > 0;
  }
  // Takes the first `bytes` of the room, and runs some requests.
  void Received(size_t bytes);
  // The same, unless they are few and begin a request. Then it only puts the first key in `keys`,
  // and returns true. Call Continue() once that has had time to load, and is out of `keys`.
  bool ReceivedOrDeferred(size_t bytes, Lookahead& keys);
  // Runs some of the requests that wait.
  void Continue() { Run(input_); }
  // Acts on what other clients have done to it: takes in some messages, or ends it.
  void Attend() {
    if (client_->subscriber != nullptr || client_->killed() || client_->must_look_again())
        [[unlikely]] {
      AttendToOthers();
    }
  }
  // Whether Attend() has more messages to take in.
  bool has_mail() const { return client_->waiting_bytes > 0 && output_.size() < kMailBytes; }

  // Whether Continue() would get further.
  bool runnable() const {
    return backlog_ && !parked_ && claims_.wait() != MemoryWait::kToRun && !finished() &&
           !Congested(input_.size());
  }
  // Null unless its next command waits.
  const Parking* parking() const { return parked_ ? &*session_.parking : nullptr; }
  // Whether that may be for ever, so that a client that has gone must not be kept for it.
  bool waits_without_end() const { return parked_ && session_.parking->endless; }
  bool blocked_on_keys() const { return session_.key_waiter() != nullptr; }
  // Gives up that command and those after it. Earlier replies are still sent.
  void DropBlocked();
  // Whether it is in line for memory. It may have no parking() even so.
  bool awaits_memory() const { return claims_.wait() != MemoryWait::kNone; }
  // Lets Continue() try that command again.
  void Unpark();
  // False while reading more would only pile it up.
  bool wants_input() const;
  // Whether all that has arrived has run.
  bool caught_up() const { return !backlog_; }
  // Whether the connection should close once the output is sent.
  bool finished() const { return session_.closing; }
  // Whether it finished with an error, for a client that may be busy sending.
  bool failed() const { return failed_; }
  bool awaiting_exit() const { return session_.awaiting_exit; }

  // The replies that the log has committed.
  std::string_view output() {
    zero_copy_.End(output_);
    return Released();
  }
  // The same, end to end, which may save copying a large value.
  std::array<std::string_view, 3> OutputParts() { return zero_copy_.PartsOf(Released()); }
  bool has_output() const { return !output_.empty(); }
  size_t output_bytes() const { return output_.size(); }
  void Sent(size_t bytes);

  // Tells ClientMemory what it holds. Call it after running and sending.
  void CountMemory();
  // Tells ClientMemory whether the client has made progress since it was last asked.
  void NoteProgress(absl::Duration since_last_check);
  // Ends a client that is past the class `normal` of `client-output-buffer-limit`.
  void CheckOutputLimit();
  // Ends a client whose buffers cannot have the memory that they need.
  void AbandonForMemory(std::string_view error);
  ConnectedClient& client() { return *client_; }

 private:
  // Messages beyond this wait outside the output, where subscribers share them.
  static constexpr size_t kMailBytes = size_t{1} << 20;
  // Enough of a request to learn its value's length.
  static constexpr size_t kHeadBytes = 1024;

  using MemoryWait = MemoryClaims::Wait;

  ClientMemory& all_memory() const { return workspace_.gate.core().client_memory(); }
  size_t buffer_bytes() const { return input_.capacity() + output_.capacity(); }
  // What it holds from one request to the next.
  size_t StandingBytes() const;
  bool GrowInput();
  // The capacity for the request that is arriving, or 0 if it is to have no buffer of its own.
  size_t FittedCapacity() const;
  void CountReceived(size_t bytes);
  void Run(ByteBuffer& input);
  // Makes `rest`, which is the end of `input`, all that input_ holds.
  void KeepInput(ByteBuffer& input, std::string_view rest);
  // Takes what it runs from `input`, and says whether there may be more to run.
  bool RunBatch(std::string_view& input);
  void RunCommand(const Command* command, Arguments arguments, RespReply& reply,
                  const HashedKey* first_key, std::string_view refusal);
  void Refuse(const Command* command, std::string_view error, Reply& reply);
  // False if it has refused the command.
  bool AdmitWhileSubscribed(const Command* command, Arguments arguments, Reply& reply);
  bool WantedThePrimary() const;
  void AttendToOthers();
  void Report();
  bool locked_out() const { return workspace_.gate.core().LocksOut(session_); }
  // Whether it may have given no password, so that its buffers must stay small.
  bool untrusted() const { return session_.sentinel || locked_out(); }
  bool Congested(size_t waiting_bytes) const;
  // Drops all that waits, in and out.
  void End();
  std::string_view Released();
  void DropOutput();
  void Fail(std::string_view error);
  void EndWith(std::string_view error);
  void CheckLimits();
  void Abandon(Counter counter, std::string_view error);

  Workspace& workspace_;
  std::unique_ptr<ConnectedClient> client_;
  Session session_;
  RequestParser parser_;
  ByteBuffer input_;  // Usually empty: what is read and run in one turn stays in the workspace.
  ByteBuffer output_;
  ZeroCopyValue zero_copy_;
  size_t released_bytes_ = 0;  // Of the output.
  // A first part of the rest. Waiting for all of it could starve a client that keeps writing.
  struct Held {
    size_t bytes;
    ReplyBarrier barrier;
  };
  std::optional<Held> held_;
  MemoryClaims claims_{all_memory(), client_->memory()};
  OutputLimitTimer output_timer_;
  bool backlog_ = false;
  bool parked_ = false;
  bool failed_ = false;
  bool sends_large_values_ = false;  // So a request's head is read alone.
  bool awaiting_room_ = false;       // Its next write waits for eviction, and other clients do not.
};

}  // namespace lapse
