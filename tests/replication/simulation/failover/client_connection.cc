#include "tests/replication/simulation/failover/client_connection.h"

#include <algorithm>
#include <utility>

namespace lapse::simulation {

bool SaysItIsPrimary(NodeClient& client) {
  return client.RunInBatch({"ROLE"}).starts_with("*3 master");
}

ClientConnection::ClientConnection(Run& run, Checker& checker, Node& node, std::string node_name,
                                   size_t replicas)
    : run_(run),
      checker_(checker),
      client_(node),
      connected_(node.port().clients, node.client_memory(), {.notify = [] {}},
                 node.clock().Monotonic()),
      name_(std::move(node_name)),
      replicas_(replicas) {
  client_.session().client = &connected_;
}

void ClientConnection::SendWrite() {
  if (run_.OneIn(20)) {
    // It leaves the primary something to append of its own accord.
    request_ = {"PSETEX", "brief", absl::StrCat(1 + run_.Below(3'000)), "value"};
    return;
  }
  write_ = checker_.OnWriteSent();
  request_ = {"SET", Checker::KeyOf(write_), "value"};
  if (const std::string first = Checker::FirstKeyOf(write_); !first.empty()) {
    // One in three runs out of memory between its writes.
    const char* script =
        "redis.call('SET', KEYS[1], 1) string.rep('x', ARGV[1]) "
        "return redis.call('SET', KEYS[2], 'value')";
    request_ = {"EVAL", script, "2", first, Checker::KeyOf(write_), write_ % 3 == 0 ? "1e15" : "1"};
  }
}

void ClientConnection::SendRead() {
  if (checker_.writes() == 0) return;
  // The latest writes are those that a node is most likely to lack, or to lose.
  const size_t age = run_.Below(std::min(checker_.writes(), size_t{1} << run_.Below(8)));
  read_ = {.write = checker_.writes() - 1 - age, .sent_at = run_.now()};
  ReadBound& bound = client_.session().bound = {};
  if (const std::optional<Token> token = checker_.TokenOf(read_.write); token && run_.OneIn(5)) {
    read_.with_token = true;
    bound.after = *token;
  } else if (run_.OneIn(4)) {
    bound.max_staleness = read_.max_staleness = absl::Milliseconds(1 + run_.Below(500));
  } else {
    read_.on_primary = said_primary_ = said_primary_ || SaysItIsPrimary(client_);
  }
  request_ = {"GET", Checker::KeyOf(read_.write)};
  Execute();
}

void ClientConnection::Serve() {
  if (idle()) {
    // A request may still arrive before the node hangs up.
    if (connected_.must_look_again() && run_.OneIn(4)) closed_ = true;
    return;
  }
  if (!reply_) {
    Execute();
    // Other things happen before the reply leaves.
    if (!reply_ || run_.OneIn(2)) return;
  }
  Answer();
}

void ClientConnection::Execute() {
  std::string reply = client_.RunInBatch(request_);
  if (!client_.session().parking) {
    run_.Trace(name_, request_[0], " ", request_[1], ": ", reply);
    reply_ = std::move(reply);
  } else if (request_[0] == "SET") {
    run_.Count(name_, "write parked");
  }
}

// As RespHandler::Released() does it.
void ClientConnection::Answer() {
  Core& node = client_.gate().core();
  Session& session = client_.session();
  node.log().Flush().IgnoreError();
  const bool may_tell = node.admission().CanSendReply(session.barrier);
  const bool disowned = node.admission().LostLeaseSinceWrite(session.barrier);
  if (!may_tell && !disowned) {
    const bool waits_for_log = !node.log().HasCommitted(
        std::max(session.barrier.written_sequence, session.barrier.seen_sequence));
    if (!waits_for_log && !std::exchange(was_held_, true)) {
      run_.Count(name_, request_[0] == "GET"           ? "read held for a replica"
                        : node.in_sync().synchronous() ? "synchronous write"
                                                       : "write held for a slow replica");
    }
    return;
  }
  const Words request = std::exchange(request_, {});
  const std::string reply = *std::exchange(reply_, std::nullopt);
  session.barrier = {};
  session.bound = {};
  was_held_ = false;
  closed_ = disowned || session.closing;
  disowned ? run_.Count(name_, "request left unanswered") : OnReply(request, reply);
}

void ClientConnection::OnReply(const Words& request, const std::string& reply) {
  if (reply.starts_with("-READONLY")) {
    run_.Count(name_, "READONLY");
  } else if (reply.starts_with("-MASTERDOWN")) {
    run_.Count(name_, "MASTERDOWN");
  } else if (reply.starts_with("-ERR Script stopped")) {
    run_.Count(name_, "script undone");
  } else if ((request[0] == "SET" || request[0] == "EVAL") && reply == "+OK") {
    checker_.OnAcknowledged(name_, write_, client_.session().last_write);
    if (run_.OneIn(10)) request_ = {"WAIT", absl::StrCat(replicas_), "300"};
  } else if (request[0] == "WAIT" && reply == absl::StrCat(":", replicas_)) {
    checker_.OnConfirmedByAll(write_);
  } else if (request[0] == "GET" && !reply.starts_with("-")) {
    read_.found = reply != "(nil)";
    checker_.OnRead(name_, read_);
  }
}

}  // namespace lapse::simulation
