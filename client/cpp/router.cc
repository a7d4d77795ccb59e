#include "client/cpp/router.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "absl/strings/str_cat.h"
#include "client/cpp/rpc/errors.h"

namespace lapse::sdk::internal {
namespace {

using namespace std::chrono_literals;

// So that most calls need not wake the thread to have their deadline kept.
constexpr auto kLongestSleep = 1s;
// Each sweep visits every call.
constexpr auto kSweepGap = 2ms;
constexpr std::chrono::microseconds kMinBackoff = 4ms;
constexpr int kMaxDoublings = 6;
// How long reads with a bound pass over a replica that failed one.
constexpr auto kBehindFor = 100ms;
// The nodes may be a step behind a token that comes from another client.
constexpr int kAttemptsForNewerEpoch = 6;

thread_local const Router* router_of_thread = nullptr;

bool IsTooBig(const v1::Result& result) {
  return result.error().reason() == v1::ERROR_REASON_TOO_BIG;
}

// The node's reason for running none of a call's writes, or OK if one may have run.
absl::Status RefusalOfAll(const Call& call, Results results) {
  size_t refusals = 0;
  size_t refused_writes = 0;
  const v1::Result* refused = nullptr;
  for (const v1::Result* result : results) {
    if (!result->has_error()) continue;
    const absl::Status error = ErrorOf(*result);
    if (!absl::IsUnavailable(error) && !absl::IsFailedPrecondition(error)) continue;
    refused = result;
    ++refusals;
    // Reads are refused too, for any other reason.
    const ErrorReason reason = ReasonOf(error);
    if (absl::IsFailedPrecondition(error) || reason == ErrorReason::kLogFailing ||
        reason == ErrorReason::kNoReplicas) {
      ++refused_writes;
    }
  }
  if (refused == nullptr || (refused_writes < call.writes && refusals < results.size())) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(refused->error().message());
}

}  // namespace

std::shared_ptr<Router> Router::Create(std::shared_ptr<const Access> access,
                                       const std::vector<std::string>& addresses, bool only_first) {
  return {new Router(std::move(access), addresses, only_first),
          [](Router* router) { router->Close(); }};
}

Router::Router(std::shared_ptr<const Access> access, const std::vector<std::string>& addresses,
               bool only_first)
    : only_first_(only_first),
      discovery_(queue_, std::move(access), addresses, only_first),
      random_(std::random_device()()) {}

bool Router::InCallback() const { return router_of_thread == this; }

void Router::Close() {
  {
    const MutexLock lock(mu_);
    closing_ = true;
    if (InCallback()) {
      frees_itself_ = true;
      return thread_.detach();
    }
    if (thread_.joinable()) queue_.Wake();
  }
  if (thread_.joinable()) thread_.join();
  delete this;
}

void Router::Submit(CallPtr call) {
  const MutexLock lock(mu_);
  ++live_calls_;
  discovery_.NoteUse();
  expire_at_ = std::min(expire_at_, call->deadline);
  const Instant now = call->begun;
  Batcher* batcher = Route(std::move(call), now);
  // A callback's calls wait for those of the other callbacks, and go with them.
  if (InCallback()) return;
  if (!thread_.joinable()) thread_ = std::thread(&Router::Loop, this);
  if (batcher != nullptr) batcher->Flush();
  if (batcher == nullptr || expire_at_ < asleep_until_) queue_.Wake();
}

std::shared_ptr<Connection> Router::KnownPrimary() {
  const MutexLock lock(mu_);
  discovery_.NoteUse();
  return discovery_.primary() == nullptr ? nullptr : discovery_.primary()->connection;
}

void Router::Loop() {
  router_of_thread = this;
  std::vector<CallPtr> delivering;
  MutexLock lock(mu_);
  while (true) {
    if (!finished_.empty()) {
      delivering.swap(finished_);
      live_calls_ -= delivering.size();
      lock.unlock();
      for (CallPtr& call : delivering) std::exchange(call, nullptr)->Deliver();
      delivering.clear();
      lock.lock();
    }
    if (closing_ && live_calls_ == 0) break;
    const Instant until = asleep_until_ = Tick();
    lock.unlock();
    const std::optional<EventQueue::Event> event = queue_.Wait(until);
    lock.lock();
    asleep_until_ = Instant::min();
    if (event) queue_.Dispatch(*event);
  }
  const bool frees_itself = frees_itself_;
  lock.unlock();
  if (frees_itself) delete this;
}

Instant Router::Tick() {
  const Instant now = Now();
  if (now >= expire_at_) Expire(now);
  if (!waiting_.empty()) discovery_.Hurry();
  const Instant probe_at = discovery_.Tick(now);
  const bool changed = discovery_.TakeChange();
  if (changed) LeaveUnfitBatchers(now);
  if (changed || now >= retry_at_) {
    retry_at_ = kNever;
    for (CallPtr& call : std::exchange(waiting_, {})) Route(std::move(call), now);
    retry_at_ = std::max(retry_at_, now + kSweepGap);
  }
  std::erase_if(batchers_, [](const std::unique_ptr<Batcher>& batcher) {
    const Member& member = batcher->member();
    return batcher->empty() && batcher.get() != member.reads && batcher.get() != member.writes;
  });
  for (const auto& batcher : batchers_) batcher->Flush();
  if (!finished_.empty()) return now;
  return std::min({now + kLongestSleep, probe_at, expire_at_, retry_at_});
}

void Router::Expire(Instant now) {
  Instant earliest = kNever;
  // By index, since retiring a batcher may open another.
  for (size_t i = 0; i < batchers_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Batcher& batcher = *batchers_[i];
    earliest = std::min(earliest, batcher.Expire(now));
    // Ending the stream keeps the node from running what it has not begun.
    if (batcher.stuck()) Retire(batcher, now);
  }
  for (CallPtr& call : std::exchange(waiting_, {})) {
    if (call->deadline > now) {
      earliest = std::min(earliest, call->deadline);
      waiting_.push_back(std::move(call));
      continue;
    }
    const bool has_node = discovery_.primary() != nullptr && !call->last_error.ok();
    const absl::Status& cause = has_node ? call->last_error : discovery_.trouble();
    absl::Status error = absl::UnavailableError(absl::StrCat("no node took the call within ",
                                                             absl::FormatDuration(call->timeout),
                                                             ": ", cause.message()));
    Fail(std::move(call), std::move(error));
  }
  expire_at_ = std::max(earliest, now + kSweepGap);
}

void Router::LeaveUnfitBatchers(Instant now) {
  for (size_t i = 0; i < batchers_.size(); ++i) {  // NOLINT(modernize-loop-convert): as above.
    Batcher& batcher = *batchers_[i];
    const Member& member = batcher.member();
    if (&batcher == member.reads && !member.reachable()) {
      for (CallPtr& call : batcher.TakeSent()) Retry(std::move(call), member.error);
      Retire(batcher, now);
    } else if (!member.reachable() ||
               (&batcher == member.writes && &member != discovery_.primary().get())) {
      // What it has sent may yet be answered.
      Retire(batcher, now);
    }
  }
}

Batcher* Router::Route(CallPtr call, Instant now) {
  if (call->not_before > now) {
    retry_at_ = std::min(retry_at_, call->not_before);
    waiting_.push_back(std::move(call));
    return nullptr;
  }
  const Discovery::MemberPtr& member = Classify(*call) ? Choose(*call, now) : discovery_.primary();
  if (member == nullptr || !call->commands.empty()) {
    if (absl::IsUnauthenticated(discovery_.trouble())) {
      discovery_.Hurry();  // The node's password may change.
      Fail(std::move(call), discovery_.trouble());
    } else {
      waiting_.push_back(std::move(call));
    }
    return nullptr;
  }
  // The node would end the stream, and with it every other call.
  if (call->bytes + Batcher::kBoundBytes > member->max_message_bytes) {
    absl::Status error = absl::ResourceExhaustedError(
        absl::StrCat("the request has ", call->bytes, " bytes, and grpc-max-message-size is ",
                     member->max_message_bytes));
    Fail(std::move(call), std::move(error));
    return nullptr;
  }
  Batcher& batcher = BatcherFor(member, *call);
  batcher.Add(std::move(call));
  return &batcher;
}

bool Router::Classify(Call& call) const {
  if (call.commands.empty()) return true;
  if (!discovery_.knows_commands()) return false;
  for (const std::string& command : std::exchange(call.commands, {})) {
    const Discovery::CommandKind kind = discovery_.KindOf(command);
    if (kind != Discovery::CommandKind::kRead) ++call.writes;
    if (kind == Discovery::CommandKind::kOther) call.alone = true;
  }
  return true;
}

const Discovery::MemberPtr& Router::Choose(Call& call, Instant now) {
  const Discovery::MemberPtr& primary = discovery_.primary();
  if (call.writes == 0 && call.follows_session) {
    const SessionToken::Demand demand = call.session->ForRead();
    call.bound.after = demand.after;
    call.in_doubt = demand.in_doubt;
  }
  const bool needs_primary = call.writes > 0 || call.primary_only || call.in_doubt;
  // Only the node can refuse a script, or the reads among writes, before they have run.
  if (!only_first_) call.bound.source = needs_primary ? ReadSource::kPrimary : ReadSource::kAny;
  if (needs_primary) return primary;
  if (call.refused_by_replica && primary != nullptr) return primary;
  const bool bounded = call.bound.after != Position() || call.bound.max_staleness;
  const std::vector<Discovery::MemberPtr>& replicas = discovery_.replicas();
  for (size_t tries = replicas.size(); tries > 0; --tries) {
    const Discovery::MemberPtr& replica = replicas[next_replica_++ % replicas.size()];
    if (!bounded || primary == nullptr || now >= replica->behind_until) return replica;
  }
  return primary;
}

// Reads have a batcher of their own, so that they go on while writes are paused.
Batcher& Router::BatcherFor(const Discovery::MemberPtr& member, const Call& call) {
  Batcher* own = nullptr;
  Batcher*& shared = call.writes > 0 ? member->writes : member->reads;
  Batcher*& batcher = call.alone ? own : shared;
  if (batcher == nullptr) {
    batcher =
        batchers_
            .emplace_back(std::make_unique<Batcher>(static_cast<Owner&>(*this), queue_, member))
            .get();
  }
  return *batcher;
}

void Router::Retire(Batcher& batcher, Instant now) {
  Member& member = batcher.member();
  if (member.reads == &batcher) member.reads = nullptr;
  if (member.writes == &batcher) member.writes = nullptr;
  for (CallPtr& call : batcher.TakeUnsent()) Route(std::move(call), now);
}

void Router::Retry(CallPtr call, absl::Status error) {
  const Instant now = Now();
  call->last_error = std::move(error);
  // The first retry is at once, as it mostly goes to another node.
  if (call->attempts > 0) {
    const auto backoff = kMinBackoff * (1 << std::min(call->attempts - 1, kMaxDoublings));
    call->not_before =
        now + backoff / 2 + std::chrono::microseconds(random_.Below(backoff.count() / 2));
  }
  if (call->attempts < UINT8_MAX) ++call->attempts;
  Route(std::move(call), now);
}

void Router::Fail(CallPtr call, absl::Status error) {
  call->Fail(std::move(error));
  finished_.push_back(std::move(call));
}

void Router::OnHeader(Member& member, bool primary, const Position& position) {
  discovery_.NoteRole(member, primary, position);
}

void Router::OnAnswer(Member& member, CallPtr call, const Answer& answer) {
  absl::Status again;
  if (call->writes == 0) {
    again = Review(member, *call, answer);
  } else if (call->atomic && IsTooBig(*answer.results[0]) && !call->alone) {
    call->alone = true;  // The others in its batch have taken the room, and it has not run.
    again = ErrorOf(*answer.results[0]);
  } else if (!only_first_) {
    again = RefusalOfAll(*call, answer.results);
    if (!again.ok()) discovery_.Hurry();
  }
  if (!again.ok()) return Retry(std::move(call), std::move(again));
  if (call->writes > 0) call->session->Wrote(answer.position);
  call->Take(answer);
  finished_.push_back(std::move(call));
}

absl::Status Router::Review(Member& member, Call& call, const Answer& answer) {
  if (!answer.from_primary && (call.primary_only || call.in_doubt)) {
    return absl::UnavailableError(member.connection->address() + " is no longer the primary");
  }
  for (const v1::Result* result : answer.results) {
    if (!result->has_error()) continue;
    absl::Status error = ErrorOf(*result);
    // The others in its batch may have taken the room.
    if (IsTooBig(*result) && !std::exchange(call.alone, true)) return error;
    if (only_first_) continue;
    // LOST is DATA_LOSS, and STALE and BEHIND are OUT_OF_RANGE.
    const bool lost = absl::IsDataLoss(error);
    if (!lost && !absl::IsOutOfRange(error) && !absl::IsUnavailable(error)) continue;
    if (!answer.from_primary) {
      member.behind_until = Now() + kBehindFor;
      call.refused_by_replica = true;
    }
    if (!lost || !answer.from_primary) return error;
    if (call.bound.after.epoch_number > answer.position.epoch_number &&
        call.attempts < kAttemptsForNewerEpoch) {
      return error;
    }
    // Of the reads that find a session's token lost, one reports it.
    const bool reports =
        !call.follows_session || call.session->Settle(call.bound.after, answer.position);
    return reports ? absl::OkStatus() : error;
  }
  // A read that failed may not have been checked against the token.
  if (call.in_doubt && std::ranges::any_of(answer.results, std::not_fn(&v1::Result::has_error))) {
    call.session->Settle(call.bound.after, answer.position);
    if (call.session->ForRead().in_doubt) {
      return absl::UnavailableError("a failover may have lost another of the session's writes");
    }
  }
  return absl::OkStatus();
}

void Router::OnExpiry(const Member& member, CallPtr call, bool sent) {
  absl::Status error = TimedOut(member.connection->address(), call->timeout);
  if (sent && call->writes > 0) error = WithUnknownOutcome(error);
  Fail(std::move(call), std::move(error));
}

void Router::OnFailure(Batcher& batcher, const absl::Status& status) {
  // These are about a request, and the node is sound.
  const bool refused = absl::IsResourceExhausted(status) || absl::IsInvalidArgument(status);
  if (!refused) discovery_.NoteFailure(batcher.member(), status);
  std::vector<CallPtr> sent = batcher.TakeSent();
  std::deque<CallPtr> unsent = batcher.TakeUnsent();
  Retire(batcher, Now());
  for (CallPtr& call : sent) {
    if (call->writes > 0) {
      Fail(std::move(call), WithUnknownOutcome(status));
    } else if (refused && std::exchange(call->alone, true)) {
      Fail(std::move(call), status);
    } else {
      Retry(std::move(call), status);
    }
  }
  for (CallPtr& call : unsent) Retry(std::move(call), status);
}

absl::StatusOr<std::shared_ptr<Connection>> FindPrimary(const Context& context) {
  if (context.only_node != nullptr) return context.only_node;
  return context.router->Run<std::shared_ptr<Connection>>(
      [&](auto done) { return std::make_unique<PrimaryCall>(context, std::move(done)); });
}

}  // namespace lapse::sdk::internal
