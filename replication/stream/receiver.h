#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/byte_buffer.h"
#include "common/mutex.h"
#include "lapse/v1/replication.pb.h"
#include "replication/format/compatibility.h"
#include "replication/journal/journal.h"
#include "replication/stream/applier.h"
#include "replication/stream/primary_clock.h"

namespace lapse {

// The replica's end of one stream. It logs what arrives, and leaves applying to
// the Applier. After an error the stream is dropped, and a new Receiver begins.
class Receiver {
 public:
  Receiver(Journal& journal, Applier& applier, PrimaryClock& clock, uint64_t node_id)
      : journal_(journal), applier_(applier), clock_(clock), node_id_(node_id) {}
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  ~Receiver();

  // Unless `may_be_wiped`, it accepts a full sync only of a history that it shares. Given the
  // epoch that etcd names, it accepts no older one.
  absl::StatusOr<v1::Hello> MakeHello(bool may_be_wiped, uint64_t elected_epoch = 0);
  // Any thread may call it.
  v1::Probe MakeProbe();
  // Empty while the log is not a whole copy. Any thread may call it.
  std::optional<v1::Receipt> MakeReceipt() const;
  // Whether the other end has accepted the Hello.
  bool started() const { return started_; }
  // Whether the error was a record that this node cannot apply, and has not kept.
  bool refused() const { return record_check_.refused(); }

  // True while `response` would change the data of a replica that is paused.
  bool WaitsForResume(const v1::FollowResponse& response) const;
  // True then too, and while room is being made for it. WaitReason::kPause and kPosition may end
  // it.
  bool MustWait(const v1::FollowResponse& response) const;
  absl::Status Receive(const v1::FollowResponse& response);

 private:
  Throttle::Verdict JudgeRoom(const v1::FollowResponse& response) const;
  absl::Status CheckRoom(const v1::FollowResponse& response);
  void NoteChain(const v1::FollowResponse& response);
  absl::Status Begin(const v1::Start& start);
  // Appends `bytes`, unless they go on with a frame that is too large for the memory.
  absl::Status Gather(std::string_view bytes, ByteBuffer& frames);
  absl::Status ReceiveLog(std::string_view bytes);
  absl::Status ReceiveSnapshot(std::string_view bytes);
  void ReceivePublication(const v1::Publication& publication);

  Journal& journal_;
  Applier& applier_;
  PrimaryClock& clock_;
  const uint64_t node_id_;
  absl::Duration hello_sent_at_;
  bool may_resume_ = false;
  uint64_t elected_epoch_ = 0;
  std::atomic<bool> started_ = false;
  RecordCheck record_check_{journal_.store()};
  Mutex promise_mutex_;
  std::optional<v1::Promise> promise_ ABSL_GUARDED_BY(promise_mutex_);  // The last.
  // During a full sync, the log since the last chunk. A large frame counts only in part.
  uint64_t unchunked_bytes_ = 0;
  ByteBuffer log_bytes_;
  ByteBuffer snapshot_bytes_;
  // Of a message that is arriving in parts. Empty while one that is too large is passed over.
  std::optional<std::string> payload_ = "";
};

}  // namespace lapse
