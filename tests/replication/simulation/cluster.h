#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "tests/replication/simulation/clients.h"
#include "tests/replication/simulation/machine.h"

namespace lapse::simulation {

// Three or four machines, and the scheduler that decides what happens to them next.
class Cluster {
 public:
  explicit Cluster(Run& run);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // Lets one thread of one machine take a turn, or injects a fault.
  void Step();
  // Ends all faults, and requires that the machines come to agree.
  void Converge();

 private:
  enum class Fault : uint8_t;
  // A planned promotion, while the primary is paused at `last`.
  struct Handover {
    Machine* from;
    Machine* to;
    Place last;
  };

  void Advance(absl::Duration time);
  void Work(Machine& machine);
  void Stream(Machine& replica);
  void Expire(Machine& machine);
  // One fair turn for each of its threads. True if it is level with `primary` and verified.
  bool Settle(Machine& machine, Machine& primary);

  // These are in faults.cc.
  void DrawFaults();
  void Inject(Fault fault, Machine& machine);
  void Crash(Machine& machine, bool loses_power);
  void BeginHandover(Machine& replica);
  void ContinueHandover();
  void Heal(Machine& machine);
  // Null if it is in a cycle, or below one.
  Machine* PrimaryOf(Machine& machine) const;

  Run& run_;
  Chronicle chronicle_;
  std::deque<Machine> machines_;
  Clients clients_{run_, chronicle_, machines_};
  std::vector<Fault> faults_;
  uint64_t steps_per_fault_ = 0;
  std::optional<Handover> handover_;
};

}  // namespace lapse::simulation
