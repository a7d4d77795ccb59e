// Fills DIR/log, DIR/resp and DIR/snapshot with valid inputs, made by a real node so that they
// follow the formats.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/check.h"
#include "common/text.h"
#include "node/commands/all_commands.h"
#include "node/exec/command.h"
#include "tests/fuzz/fuzzed_files.h"
#include "tests/fuzz/fuzzed_node.h"

namespace lapse {
namespace {

// Each is inline requests, with semicolons between them.
std::vector<std::string> Scripts() {
  const std::string large(300, 'x');  // Too long for a packed collection.
  return {
      "SET a 1 PX 5000;APPEND a 23;SETRANGE a 9 z;MSET b 2 c 3;PERSIST a;EXPIRE b 9;DEL c;INCR b",
      "SET a 1;FLUSHDB;SELECT 1;SET b 2;FLUSHALL;SET 'c c' \"\\x00\\n\";SCAN 0 MATCH c*;INFO",
      "HSET h f 1 g 2;HINCRBY h f 5;HDEL h g;HSET h big " + large + ";HDEL h f;HGETALL h",
      "SADD s a b c;SREM s b;SADD t a " + large + ";SUNIONSTORE u s t;SPOP t;SMEMBERS u",
      "RPUSH l a b a c;LPOP l;LSET l 0 z;LREM l 1 a;LPUSH l " + large + ";LTRIM l 0 1;LRANGE l 0 9",
      "ZADD z 1 a 2.5 b -inf c;ZREM z a;ZADD z 3 " + large + ";ZINCRBY z 1 b;ZRANGE z 0 -1",
  };
}

// Tries `command` on a key of each type.
std::string ScriptFor(const Command& command) {
  std::string script = "SET a 1;HSET h 0 1;SADD s 0;RPUSH l 0 1;ZADD z 0 1";
  for (const char* key : {"a", "h", "s", "l", "z"}) {
    absl::StrAppend(&script, ";", ToAbsl(command.name));
    for (int i = 1; i < std::abs(command.arity); ++i) {
      absl::StrAppend(&script, " ", i == 1 ? key : std::to_string(i - 2));
    }
  }
  return script;
}

std::string Encode(const std::string& script, bool as_arrays) {
  std::string requests;
  for (const absl::string_view line : absl::StrSplit(script, ';')) {
    if (!as_arrays) {
      absl::StrAppend(&requests, line, "\r\n");
      continue;
    }
    const std::vector<absl::string_view> words = absl::StrSplit(line, ' ');
    absl::StrAppend(&requests, "*", words.size(), "\r\n");
    for (const absl::string_view word : words) {
      absl::StrAppend(&requests, "$", word.size(), "\r\n", word, "\r\n");
    }
  }
  return requests;
}

std::string FramesOf(const MemoryDisk& disk, const char* type) {
  std::string frames;
  for (const auto& [name, bytes] : disk.image()) {
    if (name.starts_with(type)) frames += bytes.substr(bytes.find('\n') + 1);
  }
  LAPSE_CHECK(!frames.empty());
  return frames;
}

void WriteSeeds(const std::filesystem::path& root) {
  int count = 0;
  const auto write = [&](const char* fuzzer, char first_byte, const std::string& rest) {
    std::filesystem::create_directories(root / fuzzer);
    std::ofstream file(root / fuzzer / std::to_string(++count), std::ios::binary);
    LAPSE_CHECK(file << first_byte << rest << std::flush);
  };
  for (const Command& command : AllCommands().rows()) {
    write("resp", 0, Encode(ScriptFor(command), /*as_arrays=*/false));
  }
  constexpr auto kMended = static_cast<char>(Mending::kChecksumsAndCounts);
  for (const std::string& script : Scripts()) {
    write("resp", 0, Encode(script, /*as_arrays=*/false));
    write("resp", 7, Encode(script, /*as_arrays=*/true));
    MemoryDisk disk;
    FuzzedNode node(disk);
    Require(node.Start());
    // A byte at a time, so that each command has a frame of its own.
    node.Converse(Encode(script, /*as_arrays=*/false), 1);
    write("log", kMended, FramesOf(disk, "log"));
    write("log", static_cast<char>(Mending::kNone), FramesOf(disk, "log"));
    node.Compact();
    node.Converse(Encode(script, /*as_arrays=*/false));
    write("snapshot", kMended, FramesOf(disk, "snapshot"));
    write("snapshot", kMended, FramesOf(disk, "snapshot") + FramesOf(disk, "log"));
  }
}

}  // namespace
}  // namespace lapse

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: write_seeds DIR\n";
    return EXIT_FAILURE;
  }
  lapse::WriteSeeds(argv[1]);
  return EXIT_SUCCESS;
}
