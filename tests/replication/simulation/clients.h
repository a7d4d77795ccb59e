#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tests/replication/simulation/machine.h"

namespace lapse::simulation {

// The applications. They pass tokens to one another, and judge each reply by the chronicle.
class Clients {
 public:
  Clients(Run& run, const Chronicle& chronicle, std::deque<Machine>& machines)
      : run_(run), chronicle_(chronicle), machines_(machines), bulky_(run.OneIn(10)) {}

  // One client of `machine` goes on with its request, or makes a new one.
  void Step(Machine& machine);
  // All go on with theirs. True if none is left waiting.
  bool Finish(Machine& machine);

 private:
  Words NextRequest(Machine& machine, Client& client);
  // False if it had nothing to wait for.
  bool Resume(Machine& machine, Client& client);
  void Submit(Machine& machine, Client& client, Words request);
  // Some writes as one script, which may be doomed to run out of memory after them.
  Words NextScript();
  void JudgeUndone(Machine& machine, const Fingerprint& before, const std::string& reply);
  void JudgeRead(Machine& machine, Client& client, const std::string& reply);
  void JudgeWait(Machine& machine, Client& client, const std::string& reply);
  void JudgeLost(Machine& machine, const Client& client, const Token& token);

  Run& run_;
  const Chronicle& chronicle_;
  std::deque<Machine>& machines_;
  const bool bulky_;
  std::vector<std::string> tokens_{"NONE"};  // Of acknowledged writes, oldest first.
};

}  // namespace lapse::simulation
