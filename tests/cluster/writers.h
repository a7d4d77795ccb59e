// Load that runs beside a test.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/random.h"
#include "tests/cluster/test_node.h"

namespace lapse::cluster {

// Changes the keys of TestNode::Fill in three databases, for as long as it and the node live.
class Writer {
 public:
  Writer(int port, uint64_t seed)
      : client_(port), random_(seed), thread_([this](const std::stop_token& stop) {
          while (!stop.stop_requested() && Write()) ++writes_;
        }) {}

  void AwaitWrites(int count) const {
    const int goal = writes_ + count;
    AWAIT(writes_ >= goal);
  }

 private:
  std::string Key() { return absl::StrCat("key:", random_.Below(3000)); }

  // False once the node is gone.
  bool Write() {
    // Most are not idempotent, so a record that is applied twice shows.
    const Words requests[] = {
        {"APPEND", Key(), "x"},
        {"APPEND", "large", "x"},
        {"INCR", "count:" + Key()},
        {"SETRANGE", Key(), absl::StrCat(random_.Below(2000)), "patch"},
        {"MSET", Key(), "1", Key(), Noise(random_.Below(2000), random_.Next())},
        {"DEL", Key(), Key()},
        {"RPUSH", "list:" + Key(), "x"},
        {"HINCRBY", "hash", Key(), "1"},
        {"EXPIRE", Key(), "100000"},
        {"PERSIST", Key()},
        {"SELECT", absl::StrCat(random_.Below(3))},
    };
    const std::string reply = client_.Run(requests[random_.Below(std::size(requests))]);
    EXPECT_FALSE(reply.starts_with('-')) << reply;
    return reply != "closed";
  }

  RespClient client_;
  Random random_;
  std::atomic<int> writes_ = 0;
  std::jthread thread_;
};

}  // namespace lapse::cluster
