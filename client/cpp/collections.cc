#include "lapse/collections.h"

#include <charconv>

#include "common/text.h"

namespace lapse::sdk {
namespace {

using Reply = absl::StatusOr<Value>;

template <typename Convert>
auto As(Convert convert, Reply reply) -> absl::StatusOr<decltype(convert(*reply))> {
  if (!reply.ok()) return std::move(reply).status();
  return convert(*reply);
}

template <typename Convert>
auto OrNil(Convert convert) {
  return [convert](Value& value) {
    return value.kind == Value::Kind::kNil ? std::nullopt : std::optional(convert(value));
  };
}

int64_t Integer(const Value& value) { return value.integer; }
bool Flag(const Value& value) { return value.integer != 0; }
std::string Bytes(Value& value) { return std::move(value.bytes); }

double Double(const Value& value) {
  double number = 0;
  std::from_chars(value.bytes.data(), value.bytes.data() + value.bytes.size(), number);
  return number;
}

std::vector<std::string> Items(Value& value) {
  std::vector<std::string> items;
  items.reserve(value.elements.size());
  for (Value& element : value.elements) items.push_back(Bytes(element));
  return items;
}

std::map<std::string, std::string> Fields(Value& value) {
  std::map<std::string, std::string> fields;
  for (size_t i = 0; i + 1 < value.elements.size(); i += 2) {
    fields.emplace(Bytes(value.elements[i]), Bytes(value.elements[i + 1]));
  }
  return fields;
}

std::vector<Scored> Scores(Value& value) {
  std::vector<Scored> members;
  for (size_t i = 0; i + 1 < value.elements.size(); i += 2) {
    members.push_back({Bytes(value.elements[i]), Double(value.elements[i + 1])});
  }
  return members;
}

}  // namespace

Reply Collection::Run(const char* command, Strings arguments) const {
  arguments.insert(arguments.begin(), {command, key_});
  return client_.Command(arguments);
}

absl::StatusOr<int64_t> Hash::Set(const std::map<std::string, std::string>& fields) const {
  if (fields.empty()) return 0;
  Strings arguments;
  for (const auto& [field, value] : fields) arguments.insert(arguments.end(), {field, value});
  return As(Integer, Run("HSET", std::move(arguments)));
}

absl::StatusOr<std::optional<std::string>> Hash::Get(std::string_view field) const {
  return As(OrNil(Bytes), Run("HGET", {std::string(field)}));
}

absl::StatusOr<std::map<std::string, std::string>> Hash::GetAll() const {
  return As(Fields, Run("HGETALL"));
}

absl::StatusOr<int64_t> Hash::Remove(const Strings& fields) const {
  return fields.empty() ? 0 : As(Integer, Run("HDEL", fields));
}

absl::StatusOr<int64_t> Hash::Increment(std::string_view field, int64_t delta) const {
  return As(Integer, Run("HINCRBY", {std::string(field), std::to_string(delta)}));
}

absl::StatusOr<bool> Hash::Contains(std::string_view field) const {
  return As(Flag, Run("HEXISTS", {std::string(field)}));
}

absl::StatusOr<int64_t> Hash::Size() const { return As(Integer, Run("HLEN")); }

absl::StatusOr<int64_t> List::PushFront(const Strings& items) const {
  return items.empty() ? Size() : As(Integer, Run("LPUSH", items));
}

absl::StatusOr<int64_t> List::PushBack(const Strings& items) const {
  return items.empty() ? Size() : As(Integer, Run("RPUSH", items));
}

absl::StatusOr<std::optional<std::string>> List::PopFront() const {
  return As(OrNil(Bytes), Run("LPOP"));
}

absl::StatusOr<std::optional<std::string>> List::PopBack() const {
  return As(OrNil(Bytes), Run("RPOP"));
}

absl::StatusOr<std::optional<std::string>> List::At(int64_t index) const {
  return As(OrNil(Bytes), Run("LINDEX", {std::to_string(index)}));
}

absl::StatusOr<std::vector<std::string>> List::Range(int64_t first, int64_t last) const {
  return As(Items, Run("LRANGE", {std::to_string(first), std::to_string(last)}));
}

absl::Status List::Trim(int64_t first, int64_t last) const {
  return Run("LTRIM", {std::to_string(first), std::to_string(last)}).status();
}

absl::StatusOr<int64_t> List::Size() const { return As(Integer, Run("LLEN")); }

absl::StatusOr<int64_t> Set::Add(const Strings& members) const {
  return members.empty() ? 0 : As(Integer, Run("SADD", members));
}

absl::StatusOr<int64_t> Set::Remove(const Strings& members) const {
  return members.empty() ? 0 : As(Integer, Run("SREM", members));
}

absl::StatusOr<bool> Set::Contains(std::string_view member) const {
  return As(Flag, Run("SISMEMBER", {std::string(member)}));
}

absl::StatusOr<std::vector<std::string>> Set::Members() const { return As(Items, Run("SMEMBERS")); }

absl::StatusOr<int64_t> Set::Size() const { return As(Integer, Run("SCARD")); }

absl::StatusOr<int64_t> SortedSet::Add(const std::vector<Scored>& members) const {
  if (members.empty()) return 0;
  Strings arguments;
  for (const auto& [member, score] : members) {
    arguments.insert(arguments.end(), {FormatDouble(score), member});
  }
  return As(Integer, Run("ZADD", std::move(arguments)));
}

absl::StatusOr<int64_t> SortedSet::Remove(const Strings& members) const {
  return members.empty() ? 0 : As(Integer, Run("ZREM", members));
}

absl::StatusOr<double> SortedSet::Increment(std::string_view member, double delta) const {
  return As(Double, Run("ZINCRBY", {FormatDouble(delta), std::string(member)}));
}

absl::StatusOr<std::optional<double>> SortedSet::Score(std::string_view member) const {
  return As(OrNil(Double), Run("ZSCORE", {std::string(member)}));
}

absl::StatusOr<std::optional<int64_t>> SortedSet::Rank(std::string_view member) const {
  return As(OrNil(Integer), Run("ZRANK", {std::string(member)}));
}

absl::StatusOr<std::vector<Scored>> SortedSet::Range(int64_t first, int64_t last) const {
  return As(Scores, Run("ZRANGE", {std::to_string(first), std::to_string(last), "WITHSCORES"}));
}

absl::StatusOr<std::vector<Scored>> SortedSet::RangeByScore(double min, double max) const {
  return As(Scores, Run("ZRANGEBYSCORE", {FormatDouble(min), FormatDouble(max), "WITHSCORES"}));
}

absl::StatusOr<int64_t> SortedSet::Size() const { return As(Integer, Run("ZCARD")); }

}  // namespace lapse::sdk
