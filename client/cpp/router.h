#pragma once

#include <cstddef>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "client/cpp/batcher.h"
#include "client/cpp/call.h"
#include "client/cpp/discovery.h"
#include "common/mutex.h"
#include "common/random.h"

namespace lapse::sdk::internal {

// Takes each call to a node that may answer it, retries it where that is safe, and ends it by its
// deadline. Its thread starts with the first call, and runs the callbacks. Thread-safe.
class Router final : Batcher::Owner {
 public:
  // With `only_first`, all goes to that address, and whatever the node answers is the outcome.
  // Dropping the last pointer waits for the calls under way, unless a callback does it.
  static std::shared_ptr<Router> Create(std::shared_ptr<const Access> access,
                                        const std::vector<std::string>& addresses, bool only_first);

  void Submit(std::unique_ptr<Call> call);

  // The primary as last heard of, or null. Asking keeps that knowledge fresh.
  std::shared_ptr<Connection> KnownPrimary();

  // Submits the call that `make` builds around a callback, and waits for it.
  template <typename T, typename Make>
  absl::StatusOr<T> Run(Make make) {
    if (InCallback()) {
      return absl::FailedPreconditionError(
          "a callback cannot wait for a call, which only its own thread could end: use Async()");
    }
    return AsFuture<T>([&](Callback<T> done) { Submit(make(std::move(done))); }).get();
  }

 private:
  using CallPtr = Batcher::CallPtr;

  Router(std::shared_ptr<const Access> access, const std::vector<std::string>& addresses,
         bool only_first);
  ~Router() = default;

  bool InCallback() const;
  void Close();
  void Loop();
  // Does what is due, and returns when something next is.
  Instant Tick() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Expire(Instant now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void LeaveUnfitBatchers(Instant now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // Returns the batcher that took the call, if one did.
  Batcher* Route(CallPtr call, Instant now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool Classify(Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  const Discovery::MemberPtr& Choose(Call& call, Instant now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  Batcher& BatcherFor(const Discovery::MemberPtr& member, const Call& call)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Takes the batcher out of service, and routes its unsent calls anew.
  void Retire(Batcher& batcher, Instant now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Retry(CallPtr call, absl::Status error) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Fail(CallPtr call, absl::Status error) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // Why a read must be made again, or OK if `answer` stands.
  absl::Status Review(Member& member, Call& call, const Answer& answer);

  void OnHeader(Member& member, bool primary, const Position& position) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void OnAnswer(Member& member, CallPtr call, const Answer& answer) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void OnExpiry(const Member& member, CallPtr call, bool sent) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void OnFailure(Batcher& batcher, const absl::Status& status) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const bool only_first_;
  Mutex mu_;
  EventQueue queue_;  // All but Wait() needs `mu_`.
  Discovery discovery_ ABSL_GUARDED_BY(mu_);
  std::vector<std::unique_ptr<Batcher>> batchers_ ABSL_GUARDED_BY(mu_);
  std::vector<CallPtr> waiting_ ABSL_GUARDED_BY(mu_);   // For a node, or for their backoff.
  std::vector<CallPtr> finished_ ABSL_GUARDED_BY(mu_);  // For their callbacks.
  size_t live_calls_ ABSL_GUARDED_BY(mu_) = 0;
  size_t next_replica_ ABSL_GUARDED_BY(mu_) = 0;
  Random random_ ABSL_GUARDED_BY(mu_);
  Instant expire_at_ ABSL_GUARDED_BY(mu_) = kNever;  // No deadline is earlier.
  Instant retry_at_ ABSL_GUARDED_BY(mu_) = kNever;
  Instant asleep_until_ ABSL_GUARDED_BY(mu_) = Instant::min();
  bool closing_ ABSL_GUARDED_BY(mu_) = false;
  bool frees_itself_ ABSL_GUARDED_BY(mu_) = false;
  std::thread thread_;
};

// The primary, or the only node of a client from ConnectToNode.
absl::StatusOr<std::shared_ptr<Connection>> FindPrimary(const Context& context);

}  // namespace lapse::sdk::internal
