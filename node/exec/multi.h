#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "common/byte_buffer.h"
#include "node/exec/call.h"
#include "node/exec/recorded_reply.h"
#include "storage/keyspace/watched_keys.h"

namespace lapse {

// A connection's transaction, from its first WATCH or MULTI until it ends. The thread that
// destroys it must hold no stripe.
struct Multi {
 public:
  explicit Multi(Core& core);
  Multi(const Multi&) = delete;
  Multi& operator=(const Multi&) = delete;

  // These two fail the call if the transaction would pass its limit.
  bool Watch(const Call& call);
  bool Queue(const Call& call);
  // Makes EXEC refuse, and frees the queue.
  void Doom();
  bool doomed() const { return doomed_; }
  size_t queued() const { return queue_.size(); }
  // What it counts against client-query-buffer-limit.
  size_t bytes() const;

  // Answers or parks the call of EXEC. Once it has begun, it can only be taken up again.
  void Execute(const Call& call);
  bool begun() const { return replies_.has_value(); }

 private:
  struct Queued {
    const Command* command;
    size_t first_argument;
    size_t arguments;
  };
  // A command that runs after the others, and whose reply belongs at `offset` of theirs.
  struct Late {
    size_t index;
    size_t offset;
    size_t reply_end = 0;
  };

  bool CheckRoom(const Call& call, size_t added_bytes) const;
  Arguments ArgumentsOf(const Queued& queued) const;
  // Each is false if it has parked or answered the call.
  bool Commit(const Call& call);
  bool RunLate(const Call& call);
  void RunQueue(const Call& outer, RecordedReply& replies);
  void Answer(const RecordedReply& replies, Reply& reply) const;

  Core& core_;
  WatchedKeys watches_;
  bool doomed_ = false;

  std::vector<Queued> queue_;
  ByteBuffer argument_bytes_;
  std::vector<uint32_t> argument_sizes_;
  std::vector<std::string_view> arguments_;  // Empty until EXEC, since the bytes move.

  std::optional<RecordedReply> replies_;
  size_t timely_replies_end_ = 0;
  std::vector<Late> late_;
  size_t late_done_ = 0;
};

}  // namespace lapse
