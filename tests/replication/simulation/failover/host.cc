#include "tests/replication/simulation/failover/host.h"

#include <algorithm>
#include <sstream>

#include "replication/dump.h"

namespace lapse::simulation {
namespace {

constexpr int kFirstPort = 7000;
constexpr int kFirstGrpcPort = 8000;

Words DrawHostFlags(Run& run, int number, bool durable, absl::Duration election_wait) {
  const bool trims = run.OneIn(4);
  // clang-format off
  return {"--port", absl::StrCat(kFirstPort + number),
          "--grpc-port", absl::StrCat(kFirstGrpcPort + number),
          "--etcd-endpoints", "http://etcd.invalid:2379",
          "--cluster-name", "simulated",
          "--etcd-lease-seconds", absl::StrCat(absl::ToInt64Seconds(kLeaseTime)),
          "--election-wait", absl::StrCat(absl::ToInt64Seconds(election_wait)),
          "--databases", "1",
          "--appendonly", durable ? "yes" : "no",
          "--appendfsync", run.OneIn(3) ? "always" : "everysec",
          "--replica-apply-delay-ms", run.OneIn(5) ? "4000" : "0",
          "--repl-backlog-size", trims ? "1kb" : "1mb",
          "--auto-aof-rewrite-min-size", trims ? "2kb" : "64mb"};
  // clang-format on
}

}  // namespace

Host::Host(Run& owner, EtcdModel& etcd, int number, absl::Duration election_wait,
           const std::function<void(Host&, absl::Duration)>& wait)
    : run(owner),
      name(1, static_cast<char>('A' + number)),
      grpc_port(kFirstGrpcPort + number),
      durable(!run.OneIn(5)),
      clock_rate(run.Pick(kClockRates)),
      priority(run.OneIn(8) ? 0 : 1 + static_cast<int>(run.Below(2))),
      // The role is only that of having no replicaof.
      memory(clock, kPrimary, DrawHostFlags(run, number, durable, election_wait),
             run.random().Next()),
      line(run, etcd, name, [this, wait](absl::Duration time) { wait(*this, time); }) {
  clock.Advance(absl::Milliseconds(run.Below(100'000)));
}

bool Host::Expects(Authorship record) {
  return node().journal().lineage().AuthorOf(record.sequence).epoch_id() == record.epoch_id;
}

bool Host::Holds(Authorship record) {
  return loaded() && !node().loading() && node().log().last_sequence() >= record.sequence &&
         Expects(record);
}

std::string Host::DumpSetAside() {
  std::ostringstream out;
  const auto names = memory.disk().List();
  for (const std::string& file : *names) {
    if (!file.starts_with("set-aside-")) continue;
    const absl::Status read = DumpLogFile(**memory.disk().Open(file, Disk::Mode::kRead), out);
    run.Require(read.ok(), name, "has a bad file: ", read.ToString());
  }
  return out.str();
}

void Host::Start() {
  run.Trace(name, "starts");
  memory.disk().Mend();
  const absl::Status opened = memory.Reopen();
  run.Require(opened.ok(), name, "cannot start: ", opened.ToString());
  elector.emplace(node(), line);
  running = true;
  Configure("replica-priority", priority);
  WakeElector();
}

void Host::Load() {
  memory.disk().Mend();
  const absl::Status status = node().Load({});
  run.Require(status.ok(), name, "cannot load: ", status.ToString());
  run.Trace(name, "has loaded up to ", node().log().last_sequence());
}

void Host::Kill() {
  running = has_served = false;
  link.reset();
  upstream = nullptr;
  connections.clear();
  wish.reset();
  elector.reset();
  if (!durable) stored_origin = 0;
}

void Host::Stop() {
  running = false;
  link.reset();
  elector->Leave();
  node().journal().Close().IgnoreError();
  Kill();
}

void Host::Configure(const std::string& option, int64_t value) {
  if (!running) return;
  run.Trace(name, option, " ", value);
  const absl::Status status = node().SetOptions({{option, absl::StrCat(value)}});
  run.Require(status.ok(), name, "refuses an option: ", status.ToString());
}

void Host::WakeElector() {
  node().failover().Poke();
  elector_due_at = clock.Monotonic();
}

void Host::StepElector() {
  if (in_elector || clock.Monotonic() < elector_due_at) return;
  in_elector = true;
  elector_due_at = absl::InfiniteDuration();
  const absl::Duration wait = elector->Step();
  elector_due_at = std::min(elector_due_at, clock.Monotonic() + wait);
  in_elector = false;
}

void Host::NoteData() {
  if (!loaded() || node().loading()) return;
  const bool empty = node().log().last_sequence() == 0;
  stored_origin = empty ? 0 : node().journal().lineage().AuthorOf(0).epoch_id();
}

}  // namespace lapse::simulation
