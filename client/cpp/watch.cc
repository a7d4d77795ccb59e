#include "lapse/watch.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "client/cpp/router.h"
#include "client/cpp/rpc/errors.h"
#include "common/check.h"
#include "lapse/v1/watch.pb.h"

namespace lapse::sdk {
namespace internal {
namespace {

using namespace std::chrono_literals;

// A node sends something every second.
constexpr auto kLongestSilence = 5s;
constexpr auto kReconnectGap = 100ms;
constexpr auto kPrimaryCheckGap = 500ms;

Event TakeEvent(v1::Event& event) {
  static_assert(static_cast<int>(Event::Kind::kFlushed) == v1::EVENT_KIND_FLUSHED);
  const int64_t deadline_ms = event.deadline_unix_ms();
  return {.kind = EnumOf(event.kind(), Event::Kind::kFlushed),
          .key = std::move(*event.mutable_key()),
          .key_truncated = event.key_truncated(),
          .position = FromProto(event.position()),
          .deadline =
              deadline_ms == 0 ? std::nullopt : std::optional(absl::FromUnixMillis(deadline_ms)),
          .logged_at = absl::FromUnixMillis(event.logged_at_unix_ms())};
}

}  // namespace

// It runs on the caller's thread alone, so a caller that stops asking holds the node back.
class Watch final : Exchange::Listener {
 public:
  Watch(Context context, std::string_view prefix, const WatchOptions& options)
      : context_(std::move(context)), position_(options.after.value_or(Position())) {
    request_.set_prefix(prefix.data(), prefix.size());
    request_.set_database(context_.options.database);
  }

  // Waits for the node's first response.
  absl::Status Begin() {
    const Instant until = Now() + Bounded(context_.options.timeout);
    while (!begun_) {
      LAPSE_RETURN_IF_ERROR(Advance(until));
      if (!error_.ok() && context_.only_node != nullptr) return error_;
      if (begun_ || Now() < until) continue;
      return error_.ok() ? TimedOut(address_, context_.options.timeout) : error_;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Event>> Next(absl::Duration timeout) {
    const Instant until = Now() + Bounded(timeout);
    for (bool first = true; taken_ == response_.events_size(); first = false) {
      if (!first && Now() >= until) return std::nullopt;
      LAPSE_RETURN_IF_ERROR(Advance(until));
    }
    Event event = TakeEvent(*response_.mutable_events(taken_++));
    position_ = taken_ == response_.events_size() ? End() : event.position;
    return event;
  }

  const Position& position() const { return position_; }

 private:
  Position End() const { return FromProto(response_.header().position()); }

  // A deposed primary goes on sending heartbeats, and no changes.
  bool PrimaryIsElsewhere() const {
    if (context_.only_node != nullptr) return false;
    const std::shared_ptr<Connection> primary = context_.router->KnownPrimary();
    return primary != nullptr && primary != connection_;
  }

  // Takes one step, which ends by about `until`.
  absl::Status Advance(Instant until) {
    const Instant start = Now();
    if (start >= check_at_) {
      check_at_ = start + kPrimaryCheckGap;
      if (PrimaryIsElsewhere()) exchange_.reset();
    }
    if (!exchange_) return Reconnect(until);
    const auto event =
        queue_.Wait(std::min({until, check_at_, start + kLongestSilence - silence_}));
    // Only waiting counts, since the caller may have been away for any time.
    silence_ += Now() - start;
    if (event) {
      queue_.Dispatch(*event);
    } else if (silence_ >= kLongestSilence) {
      connection_->Redial();
      OnEnd(TimedOut(address_, absl::FromChrono(kLongestSilence)));
    }
    return absl::OkStatus();
  }

  absl::Status Reconnect(Instant until) {
    if (!error_.ok()) {
      const bool passes = absl::IsUnavailable(error_) || absl::IsDeadlineExceeded(error_) ||
                          absl::IsCancelled(error_) || absl::IsUnknown(error_);
      if (!passes) return error_;
      if (Now() >= gives_up_at_) {
        gives_up_at_ = Now() + Bounded(context_.options.timeout);
        return absl::UnavailableError(error_.message());
      }
      std::this_thread::sleep_until(std::min(until, reconnect_at_));
      if (Now() < reconnect_at_) return absl::OkStatus();
    }
    Context search = context_;
    search.options.timeout = absl::FromChrono(
        std::max<std::chrono::nanoseconds>(std::min(until, gives_up_at_) - Now(), kReconnectGap));
    absl::StatusOr<std::shared_ptr<Connection>> primary = FindPrimary(search);
    if (absl::IsDeadlineExceeded(primary.status())) {
      // A caller that polls may never wait as long as a round trip takes.
      if (auto known = context_.router->KnownPrimary()) primary = std::move(known);
    }
    if (!primary.ok()) {
      OnEnd(primary.status());
      return absl::OkStatus();
    }
    connection_ = *std::move(primary);
    address_ = connection_->address();
    if (position_ != Position()) ToProto(position_, *request_.mutable_after());
    silence_ = {};
    exchange_.emplace(queue_, connection_, "/lapse.v1.WatchService/Watch",
                      static_cast<Listener&>(*this), request_.SerializeAsString());
    return absl::OkStatus();
  }

  void OnMessage(std::string_view message) override {
    taken_ = 0;
    if (!response_.ParseFromArray(message.data(), static_cast<int>(message.size()))) {
      response_.Clear();
      return OnEnd(absl::InternalError(address_ + " sent a malformed answer"));
    }
    if (response_.events().empty()) position_ = End();
    begun_ = true;
    error_ = absl::OkStatus();
    gives_up_at_ = kNever;
    silence_ = {};
  }

  void OnEnd(const absl::Status& status) override {
    exchange_.reset();
    error_ = status;
    reconnect_at_ = Now() + kReconnectGap;
    gives_up_at_ = std::min(gives_up_at_, Now() + Bounded(context_.options.timeout));
  }

  const Context context_;
  v1::WatchRequest request_;
  Position position_;
  bool begun_ = false;
  v1::WatchResponse response_;
  int taken_ = 0;

  absl::Status error_;  // The latest since the last response.
  Instant reconnect_at_;
  Instant check_at_;
  Instant gives_up_at_ = kNever;
  std::chrono::nanoseconds silence_{};
  std::shared_ptr<Connection> connection_;
  std::string address_;
  EventQueue queue_;
  std::optional<Exchange> exchange_;
};

}  // namespace internal

absl::StatusOr<Watcher> Watcher::Open(const internal::Context& context, std::string_view prefix,
                                      const WatchOptions& options) {
  auto watch = std::make_unique<internal::Watch>(context, prefix, options);
  LAPSE_RETURN_IF_ERROR(watch->Begin());
  return Watcher(std::move(watch));
}

Watcher::Watcher(std::unique_ptr<internal::Watch> watch) : watch_(std::move(watch)) {}
Watcher::Watcher(Watcher&& other) noexcept = default;
Watcher& Watcher::operator=(Watcher&& other) noexcept = default;
Watcher::~Watcher() = default;

absl::StatusOr<std::optional<Event>> Watcher::Next(absl::Duration timeout) {
  return watch_->Next(timeout);
}

Position Watcher::position() const { return watch_->position(); }

}  // namespace lapse::sdk
