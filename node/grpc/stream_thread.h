#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/time/time.h"

// Long calls that stream responses, and hold no thread of their own.
namespace lapse {

class StreamThread;

// One such call. Once it has started, it is for its StreamThread alone, which deletes it.
class StreamCall {
 public:
  explicit StreamCall(StreamThread& thread);
  StreamCall(const StreamCall&) = delete;
  StreamCall& operator=(const StreamCall&) = delete;
  virtual ~StreamCall() = default;

  // Asks gRPC for the next call of the method. `tag` comes out of `arrivals` when there is one.
  virtual void Await(grpc::ServerCompletionQueue* arrivals, void* tag) = 0;

  // These two require that no write is under way. After the call's end they do nothing.
  void Write(std::string response);
  void Finish(const grpc::Status& status);
  bool writing() const { return writing_; }
  // Ends it without waiting for the client to read.
  void Cancel() { context_.TryCancel(); }

 protected:
  virtual void OnBegin() = 0;
  virtual void OnWritten() {}
  // The last thing before it is deleted.
  virtual void OnEnd() = 0;

  grpc::ServerContext* context() { return &context_; }
  grpc::ServerAsyncWriter<grpc::ByteBuffer>* writer() { return &writer_; }
  grpc::CompletionQueue* queue();

 private:
  friend class StreamThread;

  enum class Event : uint8_t { kBegin, kWritten, kDone };
  struct Tag {
    StreamCall* call;
    Event event;
  };

  // False once nothing more can happen to it.
  bool Handle(Event event, bool ok);

  StreamThread& thread_;
  grpc::ServerContext context_;
  grpc::ServerAsyncWriter<grpc::ByteBuffer> writer_{&context_};
  grpc::Alarm begin_alarm_;
  Tag begin_tag_{this, Event::kBegin};
  Tag written_tag_{this, Event::kWritten};
  Tag done_tag_{this, Event::kDone};
  bool begun_ = false;
  bool writing_ = false;
  bool closed_ = false;  // Nothing more may be written.
  bool done_ = false;
};

// A method whose calls are such.
class StreamMethod {
 public:
  virtual ~StreamMethod() = default;

  // Any thread may call it.
  virtual std::unique_ptr<StreamCall> NewCall() = 0;
  // Does a little work on the StreamThread, and returns how long the next step can wait.
  virtual absl::Duration Step() = 0;
};

// Serves all such calls. It polls no socket, since every message on any connection would then wake
// it: CacheService's threads do that, and hand it the calls that arrive.
class StreamThread {
 public:
  StreamThread();
  ~StreamThread();

  // The methods must last until Join().
  void Start(std::vector<StreamMethod*> methods);
  // Returns when the last call has ended. Requires: no more arrive.
  void Join();

  // Any thread may call these two.
  void Adopt(std::unique_ptr<StreamCall> arrived);
  // Has the methods take a step soon.
  void Wake();

 private:
  friend class StreamCall;

  void Run(const std::stop_token& stop, const std::vector<StreamMethod*>& methods);
  // False if none came within `wait`.
  bool HandleNext(absl::Duration wait);

  const std::unique_ptr<grpc::CompletionQueue> queue_;
  grpc::Alarm alarm_;  // Its tag is `this`, and is queued once at a time.
  std::atomic<bool> alarm_set_ = false;
  std::atomic<size_t> calls_ = 0;
  std::jthread thread_;
};

}  // namespace lapse
