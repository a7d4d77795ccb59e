#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "node/exec/recorded_reply.h"

namespace lapse::scripts {

// What redis.call() reaches, and what decides whether a script goes on.
class Host {
 public:
  // Writes exactly one reply, unless it is false, which stops the script.
  virtual bool RunCommand(std::span<const std::string_view> arguments, RecordedReply& reply) = 0;
  virtual bool HasCommand(std::string_view name) const = 0;
  // Called every few milliseconds once the script has run for long, and never inside a command.
  // `overdue` says that it is past its time `limit`. False stops it.
  virtual bool Attend(bool overdue, absl::Duration limit) = 0;

 protected:
  ~Host() = default;
};

// What the libraries keep outside Lua's heap, for one run of a script.
struct RunState {
  // Of JSON, MessagePack and patterns, which are read by recursion.
  static constexpr int kMaxNesting = 1000;

  struct JsonSettings {
    int max_depth = kMaxNesting;
    int sparse_ratio = 2;
    int sparse_safe = 10;
    // cjson holds a setting or a large buffer, which the next script must not inherit.
    bool needs_reset = false;
  };

  void Begin(Host& new_host, uint64_t seed) {
    host = &new_host;
    resp3 = false;
    random = {static_cast<uint16_t>(seed), static_cast<uint16_t>(seed >> 16),
              static_cast<uint16_t>(seed >> 32)};
    error_line = 0;
  }

  // Those that have grown large.
  void FreeBuffers() {
    reply.Restart(false, 0);
    if (text.capacity() > RecordedReply::kKeptBytes) std::string().swap(text);
  }

  Host* host = nullptr;
  bool resp3 = false;  // By redis.setresp().
  std::array<uint16_t, 3> random{};
  JsonSettings json;
  int error_line = 0;

  // Buffers, which mean nothing between calls.
  std::vector<std::string_view> arguments;
  std::vector<std::array<char, 32>> numbers;
  // Going through here, no command is under way when Lua raises an error, and no client gets half
  // a reply.
  RecordedReply reply;
  std::string text;
};

}  // namespace lapse::scripts
