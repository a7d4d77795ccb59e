// A key on its way from the source to the target.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lapse::cli {

// The commands that read and write one type. The items of a string are its bytes.
struct KeyType {
  std::string_view name;
  const char* count;
  const char* read;
  const char* write;
  // The words that make up one member.
  size_t width;
  // Whether `read` takes a cursor, and not a range.
  bool scans;
};

inline constexpr KeyType kStringType{"string", "STRLEN", "GETRANGE", "APPEND", 1, false};
inline constexpr KeyType kHashType{"hash", "HLEN", "HSCAN", "HSET", 2, true};
inline constexpr KeyType kListType{"list", "LLEN", "LRANGE", "RPUSH", 1, false};
inline constexpr KeyType kSetType{"set", "SCARD", "SSCAN", "SADD", 1, true};
inline constexpr KeyType kSortedSetType{"zset", "ZCARD", "ZRANGE", "ZADD", 2, false};
inline constexpr std::array kKeyTypes{&kStringType, &kHashType, &kListType, &kSetType,
                                      &kSortedSetType};

// What became of a key.
enum class KeyOutcome : uint8_t {
  kCopied,
  kKept,
  kGone,
  // From here on it was left behind.
  kChanging,
  kStream,
  kModuleType,
  kFieldDeadlines,
  kNoDatabase,
  kUnreadable,
  kNoRoom,
  kRefused,
};
inline constexpr size_t kKeyOutcomes = static_cast<size_t>(KeyOutcome::kRefused) + 1;

struct Key {
  bool settled() const { return outcome.has_value(); }
  void Settle(KeyOutcome end, std::string_view cause = {}) {
    outcome = end;
    detail = cause;
  }

  std::string name;
  const KeyType* type = nullptr;
  // The source's estimate.
  size_t bytes = 0;
  // Its value, or the piece that was read last, as arguments for `type->write`.
  std::vector<std::string> words;
  std::optional<int64_t> deadline_unix_ms;
  // Unset while it is on its way. Each step passes over a key that has one.
  std::optional<KeyOutcome> outcome;
  // A server's own words about that.
  std::string detail;
};

}  // namespace lapse::cli
