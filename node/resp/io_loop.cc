#include "node/resp/io_loop.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>
#include <span>
#include <utility>

#include "node/net/listener.h"
#include "node/sentinel/sentinel.h"

namespace lapse {
namespace {

constexpr absl::Duration kExpirySlice = absl::Microseconds(250);
// A step of the wall clock can bring deadlines nearer, unannounced.
constexpr absl::Duration kLongestExpiryWait = absl::Seconds(1);
constexpr absl::Duration kLingerTime = absl::Seconds(5);
constexpr absl::Duration kLimitCheckInterval = absl::Seconds(1);
constexpr size_t kLargeOutputBytes = size_t{16} << 10;
constexpr size_t kMaxWriteBytes = size_t{4} << 20;
constexpr std::string_view kPlainRefusal = "-ERR this port speaks TLS\r\n";

bool WouldBlock() { return errno == EAGAIN || errno == EINTR; }

ssize_t SendParts(int socket, const std::array<std::string_view, 3>& parts) {
  // The kernel takes longer over a list.
  if (parts[1].empty() || parts[0].size() >= kMaxWriteBytes) {
    return send(socket, parts[0].data(), std::min(parts[0].size(), kMaxWriteBytes), MSG_NOSIGNAL);
  }
  std::array<iovec, 3> list{};
  std::ranges::transform(parts, list.begin(), [](std::string_view part) {
    return iovec{const_cast<char*>(part.data()), std::min(part.size(), kMaxWriteBytes)};
  });
  const msghdr message{.msg_iov = list.data(), .msg_iovlen = list.size()};
  return sendmsg(socket, &message, MSG_NOSIGNAL);
}

bool HasHungUp(const Descriptor& socket) {
  pollfd state{.fd = socket.get(), .events = POLLRDHUP};
  return poll(&state, 1, 0) > 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<IoLoop>> IoLoop::Create(Node& node, std::vector<size_t> stripes,
                                                       bool sentinel) {
  Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  Descriptor wakeup(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  epoll_event event{.events = EPOLLIN, .data = {.ptr = nullptr}};
  if (!epoll || !wakeup || epoll_ctl(epoll.get(), EPOLL_CTL_ADD, wakeup.get(), &event) != 0) {
    return SystemError("create", "an I/O loop");
  }
  return std::unique_ptr<IoLoop>(
      new IoLoop(node, std::move(stripes), sentinel, std::move(epoll), std::move(wakeup)));
}

IoLoop::IoLoop(Node& node, std::vector<size_t> stripes, bool sentinel, Descriptor epoll,
               Descriptor wakeup)
    : node_(node),
      workspace_(node, sentinel),
      epoll_(std::move(epoll)),
      wakeup_(std::move(wakeup)),
      expirer_(workspace_.gate.accessor(), node.clock(), std::move(stripes),
               [&node] { return node.pacing().ExpiryWaits(); }) {
  workspace_.gate.atomic_run().set_server([this] { ServeDuringScript(); });
}

void IoLoop::Adopt(Descriptor socket, SSL_CTX* tls) {
  const MutexLock lock(arrivals_mutex_);
  arrivals_.push_back({std::move(socket), tls});
  Wake();
}

void IoLoop::Wake() { eventfd_write(wakeup_.get(), 1); }

std::atomic<size_t>& IoLoop::connected_clients() {
  return node_.port(workspace_.sentinel).connected_clients;
}

void IoLoop::Run(const std::stop_token& stop) {
  const std::stop_callback wake_to_stop(stop, [this] { Wake(); });
  thread_ = std::this_thread::get_id();
  while (!stop.stop_requested()) {
    const absl::Duration turn_began = BeginTurn(TimeoutMs());
    evicting_ = !workspace_.sentinel && workspace_.gate.Evict();
    if (turn_began >= check_limits_at_) CheckLimits(turn_began);
    if (has_notices_) TakeNotices();
    FinishTurn();
    if (turn_began >= memory_checked_at_ + ClientMemory::kCheckInterval) CheckMemory(turn_began);
    if (turn_began >= expire_at_) Expire(turn_began);
  }
}

absl::Duration IoLoop::BeginTurn(int timeout_ms) {
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  const absl::Duration turn_began = node_.clock().Monotonic();
  workspace_.now_ms = absl::ToInt64Milliseconds(turn_began);
  overtaken_ = false;
  node_.admission().CheckLease(turn_began);
  if (!parked_.empty()) ResumeParked(turn_began);
  for (Connection* connection : turn_) {
    if (connection->handler.runnable()) Continue(*connection);
    if (overtaken_) break;
  }
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    if (overtaken_) break;
    if (auto* connection = static_cast<Connection*>(event.data.ptr)) {
      OnEvents(*connection, event.events, count > 1);
    } else {
      OnWakeup();
    }
  }
  RunDeferred();
  // Expiry wakes the loop often enough for this.
  for (Connection* connection : lingering_) {
    if (turn_began < connection->lingers_until) break;
    connection->broken = true;
    AddToTurn(*connection);
  }
  return turn_began;
}

void IoLoop::OnEvents(Connection& connection, uint32_t events, bool among_others) {
  AddToTurn(connection);
  if ((events & EPOLLIN) == 0 && !connection.must_flush()) {
    if ((events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP)) != 0) connection.broken = true;
    return;
  }
  const size_t output_before = connection.handler.output_bytes();
  Read(connection, among_others);
  if (overtaken_) return;
  if (connection.tls == nullptr && connection.handler.has_only_head()) Read(connection, false);
  WriteIfLarge(connection, output_before);
}

void IoLoop::Continue(Connection& connection) {
  const size_t output_before = connection.handler.output_bytes();
  running_ = &connection;
  connection.handler.Continue();
  WriteIfLarge(connection, output_before);
}

// These are whole turns inside the one that runs the script, without the script's connection.
void IoLoop::ServeDuringScript() {
  Connection& own = *running_;
  // It stays `in_turn`, so that nothing adds it again.
  std::erase(turn_, &own);
  parked_.Remove(&own);
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, own.socket.get(), nullptr);
  // They are runnable, and so stay in the turn.
  deferred_.clear();
  deferred_keys_.Clear();
  workspace_.RunOthers([this] {
    FinishTurn();
    const absl::Duration until = node_.clock().Monotonic() + absl::Milliseconds(1);
    for (bool more = true; more;) {
      more = BeginTurn(turn_.empty() && !has_notices_ ? 1 : 0) < until;
      if (has_notices_) TakeNotices();
      FinishTurn();
    }
  });
  Watch(own, own.events, EPOLL_CTL_ADD);
  turn_.push_back(&own);
  running_ = &own;
  overtaken_ = true;
}

int IoLoop::TimeoutMs() const {
  if (!turn_.empty() || has_notices_) return 0;
  if (evicting_) return node_.pacing().EvictionWaits() ? Pacing::kRetryMs : 0;
  absl::Duration wake_at = parked_.empty() ? expire_at_ : std::min(expire_at_, parked_.due_at());
  if (node_.client_memory().in_use()) {
    wake_at = std::min(wake_at, memory_checked_at_ + ClientMemory::kCheckInterval);
  }
  const absl::Duration wait = wake_at - node_.clock().Monotonic();
  constexpr int64_t kRoundUpUs = 999;
  return static_cast<int>(std::max<int64_t>(absl::ToInt64Microseconds(wait) + kRoundUpUs, 0) /
                          1000);
}

void IoLoop::OnWakeup() {
  eventfd_t ignored = 0;
  eventfd_read(wakeup_.get(), &ignored);
  expire_at_ = absl::ZeroDuration();
  MutexLock lock(arrivals_mutex_);
  std::vector<Arrival> arrivals = std::exchange(arrivals_, {});
  lock.unlock();
  for (auto& [socket, tls] : arrivals) {
    const int number = socket.get();
    Ends ends = EndsOf(socket);
    RespHandler handler(workspace_, {std::move(ends.remote), std::move(ends.local), number,
                                     ends.is_unix, [this, number] { Notice(number); }});
    Connection& connection =
        connections_.emplace(number, Connection{std::move(socket), std::move(handler)})
            .first->second;
    if (tls != nullptr) {
      connection.tls = TlsStream::Accept(*tls, number, kPlainRefusal);
      connection.broken = connection.tls == nullptr;
    }
    Watch(connection, EPOLLIN, EPOLL_CTL_ADD);
    if (connection.broken) Close(connection);
  }
}

void IoLoop::Notice(int socket) {
  const MutexLock lock(notices_mutex_);
  notices_.push_back(socket);
  if (!has_notices_.exchange(true) && std::this_thread::get_id() != thread_) Wake();
}

void IoLoop::TakeNotices() {
  const MutexLock lock(notices_mutex_);
  for (const int socket : notices_) {
    // It may have closed since. If another has its number now, a turn does that no harm.
    const auto found = connections_.find(socket);
    if (found != connections_.end()) AddToTurn(found->second);
  }
  notices_.clear();
  has_notices_ = false;
}

void IoLoop::CheckLimits(absl::Duration now) {
  check_limits_at_ = now + kLimitCheckInterval;
  const int64_t timeout_s = node_.live_options().idle_timeout_s;
  if (timeout_s == 0 && node_.live_options().soft_output_bytes == 0) return;
  const int64_t idle_before_ms = absl::ToInt64Milliseconds(now - absl::Seconds(timeout_s));
  for (auto& [socket, connection] : connections_) {
    const ConnectedClient& client = connection.handler.client();
    const bool waits =
        connection.in_turn || client.subscriber != nullptr || parked_.contains(&connection);
    if (timeout_s > 0 && !waits && client.active_at_ms < idle_before_ms) connection.broken = true;
    const bool had_output = connection.handler.has_output();
    if (had_output) connection.handler.CheckOutputLimit();
    if (connection.broken || had_output) AddToTurn(connection);
  }
}

void IoLoop::CheckMemory(absl::Duration now) {
  const absl::Duration elapsed = now - std::exchange(memory_checked_at_, now);
  ClientMemory& memory = node_.client_memory();
  if (memory.pressed()) {
    for (auto& [socket, connection] : connections_) connection.handler.NoteProgress(elapsed);
  }
  memory.Evict();
}

void IoLoop::AddToTurn(Connection& connection) {
  if (!std::exchange(connection.in_turn, true)) turn_.push_back(&connection);
}

void IoLoop::RunDeferred() {
  deferred_keys_.LoadEntries();
  deferred_keys_.Clear();
  for (Connection* connection : deferred_) {
    Continue(*connection);
    if (overtaken_) break;
  }
  deferred_.clear();
}

// By the end of the turn it would have left the CPU's cache, and the next one can use its memory.
void IoLoop::WriteIfLarge(Connection& connection, size_t output_before) {
  if (connection.handler.output_bytes() < output_before + kLargeOutputBytes) return;
  node_.log().Flush().IgnoreError();
  Write(connection);
  connection.handler.CountMemory();
}

void IoLoop::Read(Connection& connection, bool among_others) try {
  // It is not reading more that holds back a client who sends faster than its commands run.
  if (connection.handler.runnable() || !connection.handler.PrepareToRead()) return;
  const std::span<char> room = connection.tls != nullptr ? connection.handler.InputRoom()
                                                         : connection.handler.FittedInputRoom();
  const ssize_t count = connection.tls != nullptr
                            ? connection.tls->Receive(room)
                            : recv(connection.socket.get(), room.data(), room.size(), 0);
  running_ = &connection;
  if (count > 0 && among_others) {
    if (connection.handler.ReceivedOrDeferred(count, deferred_keys_)) {
      deferred_.push_back(&connection);
    }
    if (deferred_.size() == Lookahead::kCapacity) RunDeferred();
  } else if (count > 0) {
    connection.handler.Received(count);
  } else if (count == 0) {
    connection.input_ended = true;
  } else if (!WouldBlock()) {
    connection.broken = true;
  } else if (connection.tls != nullptr && connection.tls->refused()) {
    Linger(connection);
  }
} catch (const std::bad_alloc&) {
  connection.handler.AbandonForMemory(ClientMemory::kAllocationError);
}

void IoLoop::Write(Connection& connection) {
  RespHandler& handler = connection.handler;
  const std::array<std::string_view, 3> parts =
      connection.tls != nullptr ? std::array<std::string_view, 3>{handler.output()}
                                : handler.OutputParts();
  if (parts[0].empty()) return;
  const ssize_t count = connection.tls != nullptr
                            ? connection.tls->Send(parts[0].substr(0, kMaxWriteBytes))
                            : SendParts(connection.socket.get(), parts);
  if (count >= 0) {
    handler.Sent(count);
  } else if (!WouldBlock()) {
    connection.broken = true;
  }
}

void IoLoop::ResumeParked(absl::Duration now) {
  for (Connection* connection : parked_.TakeDue(now)) {
    // It must take nothing for a client that has gone, and this turn has not yet read.
    if (connection->handler.blocked_on_keys() && HasHungUp(connection->socket)) {
      connection->input_ended = true;
    } else {
      connection->handler.Unpark();
    }
    AddToTurn(*connection);
  }
}

void IoLoop::FinishTurn() {
  for (Connection* connection : turn_) connection->handler.Attend();
  // A client whose command took long has not been idle meanwhile.
  workspace_.now_ms = absl::ToInt64Milliseconds(node_.clock().Monotonic());
  // If it fails, the writers' output stays hidden, and the readers' goes out.
  if (!workspace_.sentinel) node_.log().Flush().IgnoreError();
  std::erase_if(turn_, [this](Connection* connection) {
    Write(*connection);
    RespHandler& handler = connection->handler;
    handler.CountMemory();
    if (connection->input_ended && handler.blocked_on_keys()) handler.DropBlocked();
    const bool nothing_more = handler.caught_up() || handler.waits_without_end();
    const bool ended = handler.finished() || (connection->input_ended && nothing_more);
    if (ended && !handler.has_output()) {
      if (handler.failed() && !connection->input_ended) {
        Linger(*connection);
      } else {
        connection->broken = true;
      }
    }
    const bool sendable = !handler.output().empty();
    const uint32_t events = EventsWanted(*connection, sendable);
    if (!connection->broken && events != connection->events) {
      Watch(*connection, events, EPOLL_CTL_MOD);
    }
    if (connection->broken) {
      Close(*connection);
      return true;
    }
    if (const Parking* parking = handler.parking()) {
      parked_.Park(connection, parking->reason, parking->until);
      if (parking->key_waiter) parked_.Listen(connection, *parking->key_waiter);
    }
    if (handler.awaits_memory()) parked_.Park(connection, WaitReason::kMemory);
    if (handler.has_output() && !sendable) parked_.Park(connection, WaitReason::kCommit);
    connection->in_turn = handler.runnable() || handler.has_mail();
    return !connection->in_turn;
  });
}

uint32_t IoLoop::EventsWanted(const Connection& connection, bool sendable) {
  if (connection.must_flush()) return EPOLLOUT;
  const bool open = !connection.input_ended;
  const bool reads = open && connection.handler.wants_input();
  // With no read to show it, a client that has left would go unnoticed.
  if (!reads && !sendable && open && connection.handler.waits_without_end()) return EPOLLRDHUP;
  return (reads ? uint32_t{EPOLLIN} : 0U) | (sendable ? uint32_t{EPOLLOUT} : 0U);
}

void IoLoop::Watch(Connection& connection, uint32_t events, int operation) {
  epoll_event event{.events = events, .data = {.ptr = &connection}};
  connection.events = events;
  if (epoll_ctl(epoll_.get(), operation, connection.socket.get(), &event) != 0) {
    connection.broken = true;
  }
}

// Closing with input unread would reset the connection, and the client would see that in place of
// the error. So its input is discarded for a while, during which it no longer counts as a client.
void IoLoop::Linger(Connection& connection) {
  if (connection.lingers_until) return;
  connection.lingers_until = node_.clock().Monotonic() + kLingerTime;
  lingering_.push_back(&connection);
  connection.handler.client().finished = true;
  --connected_clients();
  if (connection.tls != nullptr) connection.tls->End();
  shutdown(connection.socket.get(), SHUT_WR);
}

void IoLoop::Close(Connection& connection) {
  parked_.Remove(&connection);
  if (connection.lingers_until) {
    lingering_.remove(&connection);
  } else {
    --connected_clients();
  }
  connections_.erase(connection.socket.get());
}

void IoLoop::Expire(absl::Duration turn_began) {
  const Clock& clock = node_.clock();
  const LiveOptions& options = node_.live_options();
  // From here on any new deadline wakes the loop, since the slice may miss it.
  expire_at_unix_ms_ = kNever;
  // Long turns get longer slices, so that expiry keeps up with the writes of a busy loop.
  const absl::Duration budget = std::max(kExpirySlice, (clock.Monotonic() - turn_began) / 4);
  const absl::Duration wait =
      std::min(expirer_.RunSlice({options.expire_mode, options.hz}, budget), kLongestExpiryWait);
  expire_at_ = clock.Monotonic() + wait;
  const bool exact = options.expire_mode == ExpireMode::kExact && !node_.is_replica();
  expire_at_unix_ms_ = exact ? clock.UnixMillis() + absl::ToInt64Milliseconds(wait) : 0;
  node_.log().Flush().IgnoreError();
}

}  // namespace lapse
