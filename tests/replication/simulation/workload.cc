#include "tests/replication/simulation/workload.h"

#include <array>
#include <sstream>

namespace lapse::simulation {
namespace {

// clang-format off
// A lower-case word is filled in by Fill(). The letters k, h, s, l and z name keys by type.
constexpr std::array kWrites{
    "SET k value", "SET k value", "SET k value PX ttl", "SET k value PX ttl", "SET k value NX",
    "MSET k value k value k value", "APPEND k value", "SETRANGE k n value", "INCR COUNTER",
    "DEL any any", "UNLINK any", "GETEX k PX ttl", "PEXPIRE any ttl", "PEXPIRE any ttl",
    "PERSIST any", "RENAME k k", "RENAME z z", "COPY h h REPLACE DB db", "MOVE any db", "SELECT db",
    "HSET h pairs", "HDEL h names", "HINCRBY h COUNT n",
    "SADD s names", "SREM s names", "SPOP s n", "SMOVE s s n", "SUNIONSTORE s s s",
    "RPUSH l names", "LPOP l n", "LMOVE l l LEFT RIGHT", "LSET l 0 n", "LREM l 2 n", "LTRIM l 1 -2",
    "ZADD z pairs", "ZINCRBY z 0.1 n", "ZPOPMIN z n", "ZUNIONSTORE z 2 z s"};
constexpr std::array kRenames{
    "RENAME k k", "RENAME k k", "COPY k k REPLACE DB db", "MOVE k db", "RENAMENX l l", "RENAME s s"};
constexpr std::array kReads{
    "STRLEN k", "EXISTS any any", "PTTL any", "HLEN h", "SRANDMEMBER s", "LINDEX l 0", "ZCARD z"};
// clang-format on

void Fill(const std::string& word, Random& random, bool bulky, std::vector<std::string>& command) {
  const auto below = [&](uint64_t bound) { return std::to_string(random.Below(bound)); };
  if (word == "any") {
    const char type = "kkkhslz"[random.Below(7)];
    command.push_back(type + below(type == 'k' ? 6 : 2));
  } else if (word == "value") {
    const size_t longest = random.Below(bulky ? 4 : 20) > 0 ? 20 : bulky ? 300'000 : 12'000;
    command.push_back(below(1'000'000));
    command.back().append(random.Below(longest), '.');
  } else if (word == "names" || word == "pairs") {
    // Now and then too many to pack.
    const size_t count = random.Below(25) == 0 ? 140 : 1 + random.Below(3);
    for (size_t i = 0; i < count * (word == "pairs" ? 2 : 1); ++i) {
      command.push_back(below(count > 3 ? 2'000 : 8));
    }
  } else if (word == "ttl") {
    command.push_back(std::to_string(1 + random.Below(400)));
  } else if (word == "n" || word == "db") {
    command.push_back(below(word == "n" ? 8 : 2));
  } else {
    command.push_back(word.size() == 1 && word[0] >= 'a' ? word + below(word == "k" ? 6 : 2)
                                                         : word);
  }
}

std::vector<std::string> Expand(const char* pattern, Random& random, bool bulky) {
  std::vector<std::string> command;
  std::istringstream words(pattern);
  for (std::string word; words >> word;) Fill(word, random, bulky, command);
  return command;
}

}  // namespace

std::vector<std::string> AnyWrite(Random& random, bool bulky) {
  if (random.Below(300) == 0) return {random.Below(2) == 0 ? "FLUSHDB" : "FLUSHALL"};
  if (random.Below(60) == 0) return Expand("SWAPDB db db", random, bulky);
  return Expand(kWrites.at(random.Below(kWrites.size())), random, bulky);
}

std::vector<std::string> AnyRename(Random& random) {
  return Expand(kRenames.at(random.Below(kRenames.size())), random, false);
}

std::vector<std::string> AnyRead(Random& random) {
  return Expand(kReads.at(random.Below(kReads.size())), random, false);
}

}  // namespace lapse::simulation
