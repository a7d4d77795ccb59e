// Typed views of one key that holds a collection. Each call is one command, named in its comment,
// and fails as Client's calls do: INVALID_ARGUMENT (WRONGTYPE) if the key holds another type. A
// missing key is an empty collection. Client::Command runs the commands that have no call here.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "lapse/client.h"

namespace lapse::sdk {

class Collection {
 public:
  Collection(Client client, std::string key) : client_(std::move(client)), key_(std::move(key)) {}

  const std::string& key() const { return key_; }

 protected:
  using Strings = std::vector<std::string>;

  // Runs `command` with the key as its first argument.
  absl::StatusOr<Value> Run(const char* command, Strings arguments = {}) const;

 private:
  Client client_;
  std::string key_;
};

class Hash : public Collection {
 public:
  using Collection::Collection;

  // HSET. Returns how many of the fields are new.
  absl::StatusOr<int64_t> Set(const std::map<std::string, std::string>& fields) const;
  // HGET
  absl::StatusOr<std::optional<std::string>> Get(std::string_view field) const;
  // HGETALL
  absl::StatusOr<std::map<std::string, std::string>> GetAll() const;
  // HDEL. Returns how many of the fields were there.
  absl::StatusOr<int64_t> Remove(const Strings& fields) const;
  // HINCRBY. Returns the sum.
  absl::StatusOr<int64_t> Increment(std::string_view field, int64_t delta = 1) const;
  // HEXISTS
  absl::StatusOr<bool> Contains(std::string_view field) const;
  // HLEN
  absl::StatusOr<int64_t> Size() const;
};

// An index below zero counts from the end, and a range includes its last index.
class List : public Collection {
 public:
  using Collection::Collection;

  // LPUSH and RPUSH. They return the new length.
  absl::StatusOr<int64_t> PushFront(const Strings& items) const;
  absl::StatusOr<int64_t> PushBack(const Strings& items) const;
  // LPOP and RPOP
  absl::StatusOr<std::optional<std::string>> PopFront() const;
  absl::StatusOr<std::optional<std::string>> PopBack() const;
  // LINDEX
  absl::StatusOr<std::optional<std::string>> At(int64_t index) const;
  // LRANGE
  absl::StatusOr<Strings> Range(int64_t first = 0, int64_t last = -1) const;
  // LTRIM. Keeps only the range.
  absl::Status Trim(int64_t first, int64_t last) const;
  // LLEN
  absl::StatusOr<int64_t> Size() const;
};

class Set : public Collection {
 public:
  using Collection::Collection;

  // SADD. Returns how many of the members are new.
  absl::StatusOr<int64_t> Add(const Strings& members) const;
  // SREM. Returns how many of the members were there.
  absl::StatusOr<int64_t> Remove(const Strings& members) const;
  // SISMEMBER
  absl::StatusOr<bool> Contains(std::string_view member) const;
  // SMEMBERS, in no order.
  absl::StatusOr<Strings> Members() const;
  // SCARD
  absl::StatusOr<int64_t> Size() const;
};

struct Scored {
  std::string member;
  double score = 0;

  bool operator==(const Scored&) const = default;
};

// Ranks count from 0 at the lowest score, or from -1 at the highest. Ranges include both ends.
class SortedSet : public Collection {
 public:
  using Collection::Collection;

  // ZADD. Returns how many of the members are new.
  absl::StatusOr<int64_t> Add(const std::vector<Scored>& members) const;
  // ZREM. Returns how many of the members were there.
  absl::StatusOr<int64_t> Remove(const Strings& members) const;
  // ZINCRBY. Returns the new score.
  absl::StatusOr<double> Increment(std::string_view member, double delta = 1) const;
  // ZSCORE
  absl::StatusOr<std::optional<double>> Score(std::string_view member) const;
  // ZRANK
  absl::StatusOr<std::optional<int64_t>> Rank(std::string_view member) const;
  // ZRANGE
  absl::StatusOr<std::vector<Scored>> Range(int64_t first = 0, int64_t last = -1) const;
  // ZRANGEBYSCORE
  absl::StatusOr<std::vector<Scored>> RangeByScore(double min, double max) const;
  // ZCARD
  absl::StatusOr<int64_t> Size() const;
};

}  // namespace lapse::sdk
