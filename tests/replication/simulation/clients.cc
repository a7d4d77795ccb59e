#include "tests/replication/simulation/clients.h"

#include <algorithm>
#include <utility>

#include "node/commands/all_commands.h"
#include "replication/format/history.h"
#include "tests/replication/simulation/workload.h"

namespace lapse::simulation {
namespace {

constexpr size_t kClientsPerMachine = 3;

// Each command in ARGV follows the count of its words. It leaves a mark, since they may all fail.
constexpr const char* kScript = R"(
  redis.call('SET', 'mark', ARGV[1])
  local at = 2
  while ARGV[at] do
    if ARGV[at] == 'doomed' then return ('x'):rep(1e15) end
    redis.pcall(unpack(ARGV, at + 1, at + ARGV[at]))
    at = at + ARGV[at] + 1
  end)";

Place PlaceOf(const Token& token) { return {token.epoch_id, token.sequence}; }

}  // namespace

void Clients::Step(Machine& machine) {
  std::list<Client>& clients = machine.clients();
  if (clients.size() < kClientsPerMachine) clients.emplace_back(machine.node());
  Client& client = *std::next(clients.begin(), static_cast<int>(run_.Below(clients.size())));
  if (Resume(machine, client)) return;
  client.arrived_at = run_.now();
  client.connection.session().barrier = {};
  Submit(machine, client, NextRequest(machine, client));
}

bool Clients::Finish(Machine& machine) {
  bool finished = true;
  for (Client& client : machine.clients()) finished = !Resume(machine, client) && finished;
  return finished;
}

Words Clients::NextRequest(Machine& machine, Client& client) {
  const bool primary = machine.upstream() == nullptr;
  if (run_.OneIn(100)) return {run_.OneIn(4) ? "SAVE" : "BGSAVE"};
  if (primary && run_.OneIn(25)) return {"WAIT", "1", absl::StrCat(1 + run_.Below(40))};
  if (primary && run_.OneIn(40)) return NextScript();
  const auto writes_snapshot = [](Machine& any) { return IsWritingSnapshot(any.node().store()); };
  if (primary && std::ranges::any_of(machines_, writes_snapshot) && !run_.OneIn(3)) {
    return AnyRename(run_.random());
  }
  if (primary && run_.OneIn(12)) {
    client.connection.RunInBatch({"MULTI"});
    for (uint64_t writes = 2 + run_.Below(3); writes > 0; --writes) {
      client.connection.RunInBatch(AnyWrite(run_.random(), bulky_));
      machine.Check();  // It may have made room.
    }
    return {"EXEC"};
  }
  if (primary != run_.OneIn(10)) return AnyWrite(run_.random(), bulky_);

  const size_t age =
      run_.Below(run_.OneIn(4) ? tokens_.size() : std::min<size_t>(2, tokens_.size()));
  const std::string limit = absl::StrCat(run_.Below(uint64_t{4} << run_.Below(8)));
  client.connection.RunInBatch({"LAPSE.AFTER", run_.OneIn(2) ? tokens_.rbegin()[age] : "NONE"});
  client.connection.RunInBatch({"LAPSE.STALENESS", run_.OneIn(2) ? limit : "NONE"});
  return AnyRead(run_.random());
}

Words Clients::NextScript() {
  Words request{"EVAL", kScript, "0", absl::StrCat(run_.random().Next())};
  for (uint64_t writes = 1 + run_.Below(6); writes > 0; --writes) {
    const Words write = AnyWrite(run_.random(), bulky_);
    request.push_back(absl::StrCat(write.size()));
    request.insert(request.end(), write.begin(), write.end());
  }
  if (run_.OneIn(2)) request.emplace_back("doomed");
  return request;
}

bool Clients::Resume(Machine& machine, Client& client) {
  if (!client.parked.empty()) {
    Submit(machine, client, std::exchange(client.parked, {}));
    return true;
  }
  if (!client.unanswered) return false;
  Session& session = client.connection.session();
  machine.node().log().Flush().IgnoreError();
  if (!machine.node().admission().CanSendReply(session.barrier)) {
    run_.Count(machine.name(), "reply held for the log");
    return true;
  }
  session.barrier = {};
  machine.OnAcknowledged(*std::exchange(client.unanswered, std::nullopt));
  tokens_.push_back(FormatToken(session.last_write.As<v1::Position>()));
  run_.Count(machine.name(), "write acknowledged");
  return true;
}

void Clients::Submit(Machine& machine, Client& client, Words request) {
  const std::string& name = machine.name();
  Session& session = client.connection.session();
  const Command& command = *AllCommands().Find(request[0]);
  const bool writes = command.writes() || request[0] == "EXEC" || request[0] == "EVAL";
  const bool doomed = request.back() == "doomed";
  const Fingerprint before = doomed ? FingerprintOf(machine.node().store()) : Fingerprint();
  const std::string reply = client.connection.RunInBatch(request);
  run_.Trace(name, request[0], " at ", machine.place().sequence, ": ", reply.substr(0, 100));
  machine.Check();
  if (session.parking) {
    run_.Count(name, writes ? "write parked" : "read parked");
    client.parked = std::move(request);
  } else if (doomed) {
    JudgeUndone(machine, before, reply);
  } else if (request[0] == "WAIT") {
    JudgeWait(machine, client, reply);
  } else if (writes && session.barrier.written_sequence != 0) {
    client.unanswered = machine.place();
    run_.Require(chronicle_.Holds(PlaceOf(session.last_write), machine.place()), name,
                 "gives a token that does not cover its write");
    // Otherwise other things happen before the log is flushed.
    if (!run_.OneIn(4)) Resume(machine, client);
  } else if (writes) {
    if (reply.starts_with("-MISCONF")) run_.Count(name, "write refused by a failing log");
  } else if (command.keys != Command::Keys::kNone) {
    JudgeRead(machine, client, reply);
  }
}

// Keys may have been evicted before it began. The chronicle holds every other node to this one.
void Clients::JudgeUndone(Machine& machine, const Fingerprint& before, const std::string& reply) {
  if (reply.starts_with("-ERR Script stopped")) run_.Count(machine.name(), "script undone");
  run_.Require(std::ranges::includes(before, FingerprintOf(machine.node().store())),
               "Whole:", machine.name(), " keeps a part of a script that it answered with ", reply);
}

void Clients::JudgeRead(Machine& machine, Client& client, const std::string& reply) {
  const std::string& name = machine.name();
  const ReadBound& bound = client.connection.session().bound;
  if (reply.starts_with("-LOST")) return JudgeLost(machine, client, bound.after);
  if (reply.starts_with("-STALE")) return run_.Count(name, "STALE");
  if (reply.starts_with("-BEHIND")) return run_.Count(name, "BEHIND");
  if (reply.starts_with("-LOADING")) return run_.Count(name, "LOADING");

  run_.Require(chronicle_.Holds(machine.place(), PlaceOf(bound.after)), name, "broke a token of ",
               bound.after.sequence, " with a read at sequence ", machine.place().sequence);
  if (machine.upstream() == nullptr) return;
  if (!bound.after.empty()) run_.Count(name, "token met");
  const absl::Duration limit = bound.max_staleness.value_or(absl::InfiniteDuration());
  if (limit == absl::InfiniteDuration()) return;
  run_.Count(name, "staleness limit met");
  run_.Require(chronicle_.IsFresh(machine.place(), client.arrived_at - limit), name,
               "broke a staleness limit of ", absl::FormatDuration(limit),
               " with a read at sequence ", machine.place().sequence);
}

void Clients::JudgeWait(Machine& machine, Client& client, const std::string& reply) {
  const Token& token = client.connection.session().last_write;
  if (reply.starts_with("-LOST")) return JudgeLost(machine, client, token);
  if (!reply.starts_with(":") || reply == ":0") return;
  run_.Count(machine.name(), "WAIT confirmed");
  const auto holders = std::ranges::count_if(machines_, [&](Machine& other) {
    return other.upstream() == &machine && !other.node().loading() &&
           chronicle_.Holds(other.place(), PlaceOf(token));
  });
  run_.Require(std::stol(reply.substr(1)) <= holders, machine.name(), "answers WAIT with ", reply,
               " though ", holders, " replicas hold the write");
}

void Clients::JudgeLost(Machine& machine, const Client& client, const Token& token) {
  run_.Count(machine.name(), "LOST");
  run_.Require(machine.knows_its_primary() &&
                   chronicle_.IsLost(PlaceOf(token), machine.newest_epoch_id(), client.arrived_at),
               machine.name(), "says LOST of ", FormatToken(token.As<v1::Position>()),
               ", which its primary may hold");
}

}  // namespace lapse::simulation
