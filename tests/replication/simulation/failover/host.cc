#include "tests/replication/simulation/failover/host.h"

#include <algorithm>
#include <sstream>

#include "replication/tools/dump.h"

namespace lapse::simulation {
namespace {

constexpr int kFirstPort = 7000;
constexpr int kFirstGrpcPort = 8000;

Words DrawHostFlags(Run& run, int number, bool durable, const ClusterSettings& settings) {
  const bool trims = run.OneIn(4);
  // clang-format off
  return {"--port", absl::StrCat(kFirstPort + number),
          "--grpc-port", absl::StrCat(kFirstGrpcPort + number),
          "--etcd-endpoints", "http://etcd.invalid:2379",
          "--cluster-name", "simulated",
          "--etcd-lease-seconds", absl::StrCat(absl::ToInt64Seconds(kLeaseTime)),
          "--election-wait", absl::StrCat(absl::ToInt64Seconds(settings.election_wait)),
          "--failover-max-loss-ms", absl::StrCat(absl::ToInt64Milliseconds(settings.max_loss)),
          "--cluster-name", "simulation",
          "--databases", "1",
          "--appendonly", durable ? "yes" : "no",
          "--appendfsync", run.OneIn(3) ? "always" : "everysec",
          "--repl-backlog-size", trims ? "1kb" : "1mb",
          "--auto-aof-rewrite-min-size", trims ? "2kb" : "64mb"};
  // clang-format on
}

}  // namespace

Host::Host(Run& owner, EtcdModel& etcd, int number, const ClusterSettings& settings,
           const std::function<void(Host&, absl::Duration)>& wait)
    : run(owner),
      name(1, static_cast<char>('A' + number)),
      grpc_port(kFirstGrpcPort + number),
      durable(!run.OneIn(5)),
      clock_rate(run.Pick(kClockRates)),
      priority(run.OneIn(8) ? 0 : 1 + static_cast<int>(run.Below(2))),
      apply_delay_ms(run.OneIn(5) ? 4'000 : 0),
      // The role is only that of having no replicaof.
      memory(clock, kPrimary, DrawHostFlags(run, number, durable, settings), run.random().Next()),
      line(run, etcd, name, [this, wait](absl::Duration time) { wait(*this, time); }) {
  clock.Advance(absl::Milliseconds(run.Below(100'000)));
}

bool Host::IsTroubled() {
  const EtcdLine::Faults& etcd = line.faults();
  return priority == 0 || !line.open() ||
         run.now() < std::max({faults.frozen, faults.failing_disk, faults.hung_disk, etcd.flaky,
                               etcd.misled, etcd.late_commits});
}

std::string Host::ListKeys() {
  NodeClient client(node());
  client.RunInBatch({"READONLY"});
  return client.RunInBatch({"KEYS", "<*"});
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
  elector.emplace(node(), node().failover(), *KnownMembers::Load(node()), line);
  running = true;
  Configure();
  WakeElector();
}

void Host::Load() {
  memory.disk().Mend();
  const absl::Status status = node().roles().Load({});
  run.Require(status.ok(), name, "cannot load: ", status.ToString());
  run.Trace(name, "has loaded up to ", node().log().last_sequence());
}

void Host::Kill() {
  running = stopping = refuses_wipe = false;
  upstream = nullptr;
  connections.clear();
  wish.reset();
  elector.reset();
}

void Host::Stop() {
  running = false;
  elector->Leave();
  node().journal().Close().IgnoreError();
  Kill();
}

void Host::LosePower() { memory.disk().LosePowerAndTear(run.random()); }

void Host::Configure() {
  if (!running) return;
  run.Trace(name, "has priority ", priority, " and an apply delay of ", apply_delay_ms, " ms");
  const absl::Status status =
      node().config().Set({{"replica-priority", absl::StrCat(priority)},
                           {"replica-apply-delay-ms", absl::StrCat(apply_delay_ms)}});
  run.Require(status.ok(), name, "refuses an option: ", status.ToString());
}

void Host::OverrunBacklog() {
  run.Count(name, "backlog overrun");
  memory.Run({"CONFIG", "SET", "repl-backlog-size", "1kb"});
  // From now on each snapshot pauses in its first stripe, be it for a full sync or a compaction.
  memory.Run({"SET", FirstStripeKey(node().store(), "ballast"), std::string(300'000, '.')});
  for (int round = 0; round < 3; ++round) {
    memory.Run({"SET", "bulk", std::string(4'000, '.')});
    memory.Maintain();
    if (durable) node().compactor().Request();
    for (int slice = 0; slice < 10; ++slice) {
      node().compactor().RunSlice();
      if (IsWritingSnapshot(node().store())) RenameToFirstStripe();
    }
  }
}

void Host::RenameToFirstStripe() {
  const std::string source = LastStripeKey(node().store(), "source");
  const std::string target = FirstStripeKey(node().store(), absl::StrCat("target", run.Below(3)));
  NodeClient client(node());
  client.Run({"SET", source, absl::StrCat(run.Below(1'000'000), std::string(200, '.'))});
  client.Run({"RENAME", source, target});
  client.Run({"APPEND", target, "!"});
  if (HasLateKeys(node().store())) run.Count(name, "rename behind a primary's snapshot");
}

void Host::Wish(v1::Wish kind, absl::Duration until) {
  wish.emplace(node().failover(), kind);
  wish_until = until;
  WakeElector();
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

}  // namespace lapse::simulation
