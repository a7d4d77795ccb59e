#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "client/cpp/call.h"
#include "client/cpp/discovery.h"
#include "client/cpp/rpc/exchange.h"

namespace lapse::sdk::internal {

// One stream to one node, onto which calls are gathered in batches. It needs the lock of its queue.
class Batcher final : Exchange::Listener {
 public:
  using CallPtr = std::unique_ptr<Call>;

  // None of these may destroy the batcher.
  class Owner {
   public:
    virtual void OnHeader(Member& member, bool primary, const Position& position) = 0;
    virtual void OnAnswer(Member& member, CallPtr call, const Answer& answer) = 0;
    virtual void OnExpiry(const Member& member, CallPtr call, bool sent) = 0;
    // The stream has ended. Its calls are still in the batcher.
    virtual void OnFailure(Batcher& batcher, const absl::Status& status) = 0;

   protected:
    ~Owner() = default;
  };

  // What a message holds besides its calls, at most.
  static constexpr size_t kBoundBytes = 80;

  Batcher(Owner& owner, EventQueue& queue, std::shared_ptr<Member> member);

  Member& member() const { return *member_; }
  // Whether any call that was sent is still waited for.
  bool awaited() const { return awaited_ > 0; }
  bool empty() const { return !awaited() && unsent_.empty(); }
  // True if every call that it has sent has timed out.
  bool stuck() const { return ready_ && !awaited() && !batches_.empty(); }

  void Add(CallPtr call);
  // Sends a batch, if one is due.
  void Flush();
  // Gives up the calls whose deadline has passed, and returns the earliest of the others'.
  Instant Expire(Instant now);

  std::deque<CallPtr> TakeUnsent();
  std::vector<CallPtr> TakeSent();

 private:
  struct Sent {
    CallPtr call;  // Null once it has timed out.
    size_t operations = 0;
  };

  void OnMessage(std::string_view message) override;
  void OnEnd(const absl::Status& status) override { owner_.OnFailure(*this, status); }

  Owner& owner_;
  const std::shared_ptr<Member> member_;
  // An empty batch has been answered. So a write is never sent to a node that was dead all along,
  // which would leave its outcome unknown.
  bool ready_ = false;
  std::deque<CallPtr> unsent_;
  size_t unsent_bytes_ = 0;
  std::deque<std::vector<Sent>> batches_;  // Unanswered, oldest first.
  size_t awaited_ = 0;
  Exchange exchange_;
};

}  // namespace lapse::sdk::internal
