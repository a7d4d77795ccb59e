// One round of the scenario `threads`: GET and then SET EX on a node with its log in DIR, from one
// thread and from two. It does what an I/O thread does, but for the sockets, and prints JSON.
// Two threads with a node each share nothing, and so show what the machine allows.
//
//   thread_scaling DIR OTHER_DIR KEYS TURN_MS CORE OTHER_CORE

#include <sched.h>
#include <spdlog/spdlog.h>

#include <cstdint>
#include <deque>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/random.h"
#include "common/text.h"
#include "node/commands/all_commands.h"
#include "node/core/threads.h"
#include "node/resp/resp_handler.h"
#include "tests/bench/cpp/lock_sampler.h"

namespace lapse {
namespace {

constexpr size_t kPipeline = 16;
// The log is flushed once for all of a thread's. It is half of redis-benchmark's 50.
constexpr size_t kConnectionsPerThread = 25;
// Turns of one thread and of two alternate, since a machine's speed drifts.
constexpr int kTurns = 4;
constexpr const char* kBulkValue = "$32\r\nvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvv\r\n";

std::string BulkKey(uint64_t index) {
  return absl::StrCat("$16\r\nkey:", absl::Dec(index, absl::kZeroPad12), "\r\n");
}

struct Operation {
  std::string (*request)(uint64_t index);
  const char* reply;
  uint64_t records;  // That it adds to the log.
};

constexpr Operation kGet{[](uint64_t index) { return "*2\r\n$3\r\nGET\r\n" + BulkKey(index); },
                         kBulkValue, 0};
constexpr Operation kSetEx{[](uint64_t index) {
                             return absl::StrCat("*5\r\n$3\r\nSET\r\n", BulkKey(index), kBulkValue,
                                                 "$2\r\nEX\r\n$4\r\n3600\r\n");
                           },
                           "+OK\r\n", 1};

// One thread's connections, and the requests that they send round and round.
class alignas(64) Worker {
 public:
  Worker(Node& node, int core) : node_(node), core_(core), workspace_(node) {
    for (size_t i = 0; i < kConnectionsPerThread; ++i) handlers_.emplace_back(workspace_);
  }

  int core() const { return core_; }
  // That its commands should have added to the log.
  uint64_t records() const { return records_; }

  absl::Status Fill(uint64_t keys) {
    uint64_t filled = 0;
    Prepare(kSetEx, keys, [&] { return filled++ % keys; });
    for (uint64_t sent = 0; sent < keys;) sent += Serve();
    return node_.log().Sync();
  }

  // Makes at least `count` requests, each for the key that `next_index` names.
  void Prepare(const Operation& operation, uint64_t count,
               absl::FunctionRef<uint64_t()> next_index) {
    requests_.clear();
    replies_.clear();
    for (uint64_t i = 0; i < count || i % kPipeline != 0; ++i) {
      requests_ += operation.request(next_index());
    }
    for (size_t i = 0; i < kPipeline; ++i) replies_ += operation.reply;
    batch_bytes_ = kPipeline * operation.request(0).size();
    offset_ = 0;
    records_each_ = operation.records;
  }

  // Returns how many commands it ran.
  uint64_t RunUntil(absl::Duration end) {
    uint64_t commands = Serve();
    while (node_.clock().Monotonic() < end) commands += Serve();
    return commands;
  }

  // Runs a batch on each connection, and returns how many commands that was.
  uint64_t Serve() {
    for (RespHandler& handler : handlers_) {
      handler.Received(requests_.copy(handler.InputRoom().data(), batch_bytes_, offset_));
      offset_ = (offset_ + batch_bytes_) % requests_.size();
    }
    workspace_.gate.Evict();
    LAPSE_CHECK(node_.log().Flush().ok());
    for (RespHandler& handler : handlers_) {
      LAPSE_CHECK(handler.output() == replies_);
      handler.Sent(replies_.size());
    }
    constexpr uint64_t kCommands = kConnectionsPerThread * kPipeline;
    records_ += kCommands * records_each_;
    return kCommands;
  }

 private:
  Node& node_;
  const int core_;
  RespHandler::Workspace workspace_;
  std::deque<RespHandler> handlers_;
  std::string requests_;
  std::string replies_;  // To one batch.
  size_t batch_bytes_ = 0;
  size_t offset_ = 0;
  uint64_t records_each_ = 0;
  uint64_t records_ = 0;
};

struct Throughput {
  uint64_t commands = 0;
  absl::Duration elapsed;

  double ns_each() const {
    return absl::ToDoubleNanoseconds(elapsed) / static_cast<double>(commands);
  }
};

void MoveToCore(int core) {
  cpu_set_t cores{};
  CPU_SET(core, &cores);
  LAPSE_CHECK(sched_setaffinity(0, sizeof(cores), &cores) == 0);
}

// `first` runs on the calling thread, and `second`, if there is one, on another.
void TakeTurn(Worker& first, Worker* second, absl::Duration length, Throughput& total) {
  const absl::Duration began = SystemClock().Monotonic();
  uint64_t of_second = 0;
  std::jthread other;
  if (second != nullptr) {
    MoveToCore(second->core());  // The new thread inherits it.
    other = std::jthread([&] { of_second = second->RunUntil(began + length); });
  }
  MoveToCore(first.core());
  total.commands += first.RunUntil(began + length);
  other = {};
  total.commands += of_second;
  total.elapsed += SystemClock().Monotonic() - began;
}

// `first` and `second` are on `node`, and `apart` is on another.
struct Workers {
  Worker first;
  Worker second;
  Worker apart;
};

nlohmann::json Measure(Node& node, Workers& workers, const Operation& operation, uint64_t keys,
                       absl::Duration turn) {
  auto& [first, second, apart] = workers;
  Random random(1);
  for (Worker* worker : {&first, &second, &apart}) {
    worker->Prepare(operation, keys, [&] { return random.Below(keys); });
  }
  Throughput one;
  Throughput two;
  Throughput two_apart;
  Throughput sampled;
  for (int i = 0; i < kTurns; ++i) {
    TakeTurn(first, nullptr, turn, one);
    TakeTurn(first, &second, turn, two);
    TakeTurn(first, &apart, turn, two_apart);
  }
  // With two threads, since a hold is longer when its data comes from the other core.
  const std::vector<LockUse> locks =
      SampleLocks(node, [&] { TakeTurn(workers.first, &workers.second, 2 * turn, sampled); });
  const uint64_t records = first.records() + second.records();
  LAPSE_CHECK(node.log().active() && node.log().committed().sequence == records);

  nlohmann::json result{{"one_thread_ns", one.ns_each()},
                        {"two_threads_ns", two.ns_each()},
                        {"two_nodes_ns", two_apart.ns_each()}};
  for (const LockUse& lock : locks) {
    result["held_ns"][lock.name] = lock.share_held * two.ns_each();
    result["most_copies"][lock.name] = lock.most_copies;
  }
  return result;
}

// A primary, with the thread that syncs its log.
struct LoggingNode {
  explicit LoggingNode(std::unique_ptr<Disk> opened)
      : disk(std::move(opened)),
        node(TwoThreads(), *disk, SystemClock(), {.epoch_id = 1, .hash = 2}, AllCommands()) {}

  static Options TwoThreads() {
    Options options;
    options.io_threads = 2;
    return options;
  }

  std::unique_ptr<Disk> disk;
  Node node;
  std::jthread syncer;
};

absl::StatusOr<std::unique_ptr<LoggingNode>> StartNode(const std::string& directory) {
  LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<Disk> disk, OpenDirectory(directory));
  auto started = std::make_unique<LoggingNode>(std::move(disk));
  Node& node = started->node;
  LAPSE_RETURN_IF_ERROR(node.roles().Open());
  LAPSE_RETURN_IF_ERROR(node.roles().Load({}));
  started->syncer =
      StartSteps("sync", node.log().wakeup(), [&node] { return node.log().Maintain(); });
  return started;
}

absl::Status MeasureAll(const std::vector<std::string>& words) {
  const auto number = [&](size_t place) {
    return words.size() == 6 ? ParseInteger(words[place]).value_or(-1) : -1;
  };
  const int64_t keys = number(2);
  const absl::Duration turn = absl::Milliseconds(number(3));
  if (keys <= 0 || number(3) <= 0 || number(4) < 0 || number(5) < 0) {
    return absl::InvalidArgumentError(
        "usage: thread_scaling DIR OTHER_DIR KEYS TURN_MS CORE OTHER_CORE");
  }
  LAPSE_ASSIGN_OR_RETURN(const auto shared, StartNode(words[0]));
  LAPSE_ASSIGN_OR_RETURN(const auto other, StartNode(words[1]));
  Node& node = shared->node;
  Workers workers{Worker(node, number(4)), Worker(node, number(5)), Worker(other->node, number(5))};
  LAPSE_RETURN_IF_ERROR(workers.first.Fill(keys));
  LAPSE_RETURN_IF_ERROR(workers.apart.Fill(keys));

  nlohmann::json results;
  results["Reads"] = Measure(node, workers, kGet, keys, turn);
  results["Logged writes"] = Measure(node, workers, kSetEx, keys, turn);
  std::cout << results << '\n';
  return absl::OkStatus();
}

}  // namespace
}  // namespace lapse

int main(int argc, char** argv) {
  spdlog::set_level(spdlog::level::off);
  const absl::Status status = lapse::MeasureAll({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
