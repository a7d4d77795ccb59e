#pragma once

#include <cstddef>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "client/cpp/call.h"
#include "client/cpp/discovery.h"
#include "client/cpp/lane.h"
#include "common/random.h"

namespace lapse::sdk::internal {

// Takes each call to a node that may answer it, retries it where that is safe, and ends it by its
// deadline. Its thread starts with the first call, and runs the callbacks. Thread-safe.
class Router final : Lane::Owner {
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
  using CallPtr = Lane::CallPtr;

  Router(std::shared_ptr<const Access> access, const std::vector<std::string>& addresses,
         bool only_first);
  ~Router() = default;

  bool InCallback() const;
  void Close();
  void Loop();
  // Does what is due, and returns when something next is.
  Instant Tick();
  void Expire(Instant now);
  void LeaveUnfitLanes(Instant now);

  // Returns the lane that took the call, if one did.
  Lane* Route(CallPtr call, Instant now);
  bool Classify(Call& call) const;
  const Discovery::MemberPtr& Choose(Call& call, Instant now);
  Lane& LaneFor(const Discovery::MemberPtr& member, const Call& call);
  // Takes the lane out of service, and routes its unsent calls anew.
  void Retire(Lane& lane, Instant now);
  void Retry(CallPtr call, absl::Status error);
  void Fail(CallPtr call, absl::Status error);

  // Why a read must be made again, or OK if `answer` stands.
  absl::Status Review(Member& member, Call& call, const Answer& answer);

  void OnHeader(Member& member, bool primary, const Position& position) override;
  void OnAnswer(Member& member, CallPtr call, const Answer& answer) override;
  void OnExpiry(const Member& member, CallPtr call, bool sent) override;
  void OnFailure(Lane& lane, const absl::Status& status) override;

  const bool only_first_;
  std::mutex mu_;  // Guards everything below.
  EventQueue queue_;
  Discovery discovery_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<CallPtr> waiting_;   // For a node, or for their backoff.
  std::vector<CallPtr> finished_;  // For their callbacks.
  size_t live_calls_ = 0;
  size_t next_replica_ = 0;
  Random random_;
  Instant expire_at_ = kNever;  // No deadline is earlier.
  Instant retry_at_ = kNever;
  Instant asleep_until_ = Instant::min();
  bool closing_ = false;
  bool frees_itself_ = false;
  std::thread thread_;
};

// The primary, or the only node of a client from ConnectToNode.
absl::StatusOr<std::shared_ptr<Connection>> FindPrimary(const Context& context);

}  // namespace lapse::sdk::internal
