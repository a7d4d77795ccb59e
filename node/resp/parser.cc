#include "node/resp/parser.h"

#include <cstring>
#include <optional>
#include <utility>

#include "common/text.h"
#include "common/words.h"

namespace lapse {
namespace {

constexpr size_t kMaxInlineBytes = size_t{64} << 10;
// A sign, 19 digits and the framing.
constexpr size_t kMaxLengthLineBytes = 23;
constexpr size_t kKeptViews = 4096;
constexpr int64_t kMaxItemsBeforeLogin = 10;
constexpr size_t kMaxBulkBytesBeforeLogin = 16384;

// A line such as "$3". One that holds no number has the length INT64_MAX.
struct LengthLine {
  const char* end;  // Null if it has not all arrived.
  int64_t length;
};

bool IsLineEnd(const char* at) { return std::memcmp(at, "\r\n", 2) == 0; }

[[gnu::noinline]] LengthLine ReadAnyLength(std::string_view input) {
  const size_t newline = input.substr(0, kMaxLengthLineBytes).find('\n');
  if (newline == std::string_view::npos) {
    return {input.size() < kMaxLengthLineBytes ? nullptr : input.data(), INT64_MAX};
  }
  if (input[newline - 1] != '\r') return {input.data(), INT64_MAX};
  return {input.data() + newline + 1,
          ParseInteger(input.substr(1, newline - 2)).value_or(INT64_MAX)};
}

// Nearly every length has one or two digits.
[[gnu::always_inline]] inline LengthLine ReadLength(const char* line, const char* end) {
  const auto digit = [&](size_t at) { return static_cast<unsigned char>(line[at] - '0'); };
  if (end - line >= 5 && digit(1) <= 9) {
    if (IsLineEnd(line + 2)) return {line + 4, digit(1)};
    if (digit(1) != 0 && digit(2) <= 9 && IsLineEnd(line + 3)) {
      return {line + 5, 10 * digit(1) + digit(2)};
    }
  }
  return ReadAnyLength({line, end});
}

}  // namespace

void ParsedArguments::Clear() {
  if (views.capacity() > kKeptViews) views = std::vector<std::string_view>();
  views.clear();
  if (!unquoted.empty()) unquoted.clear();
}

RequestParser::Outcome RequestParser::Parse(std::string_view& input, size_t max_bulk_bytes,
                                            ParsedArguments& arguments) {
  if (input.empty()) return Outcome::kIncomplete;
  if (input[0] != '*') return ParseInline(input, arguments);
  if (scanned_bytes_ > 0) {
    partial_ = {};
    const Outcome outcome = ScanArray(input, max_bulk_bytes, nullptr);
    if (outcome != Outcome::kComplete) return outcome;
    scanned_bytes_ = 0;
  }
  const size_t views_before = arguments.views.size();
  const Outcome outcome = ScanArray(input, max_bulk_bytes, &arguments.views);
  if (outcome == Outcome::kComplete) {
    input.remove_prefix(std::exchange(scanned_bytes_, 0));
  } else {
    arguments.views.resize(views_before);
  }
  return outcome;
}

RequestParser::Outcome RequestParser::ParseInline(std::string_view& input,
                                                  ParsedArguments& arguments) {
  // A TLS client would wait for ever, unless its greeting happened to hold a line's end.
  if (input.starts_with("\x16\x03")) return Malformed("this port does not speak TLS");
  const size_t newline = input.substr(0, kMaxInlineBytes + 1).find('\n', scanned_bytes_);
  if (newline == std::string_view::npos) {
    scanned_bytes_ = input.size();
    return input.size() > kMaxInlineBytes ? Malformed("too big inline request")
                                          : Outcome::kIncomplete;
  }
  scanned_bytes_ = 0;
  std::optional<std::vector<std::string>> words = SplitWords(input.substr(0, newline));
  if (!words) return Malformed("unbalanced quotes in request");
  for (std::string& word : *words) {
    arguments.views.emplace_back(arguments.unquoted.emplace_back(std::move(word)));
  }
  input.remove_prefix(newline + 1);
  return Outcome::kComplete;
}

RequestParser::Outcome RequestParser::ScanArray(std::string_view input, size_t max_bulk_bytes,
                                                std::vector<std::string_view>* views) {
  // Members would be stored and loaded again around each read of the input.
  const char* next = input.data() + scanned_bytes_;
  const char* const end = input.data() + input.size();
  int64_t items_left = items_left_;
  if (scanned_bytes_ == 0) {
    const LengthLine line = ReadLength(next, end);
    if (line.end == nullptr) return Outcome::kIncomplete;
    if (line.length > INT32_MAX) return Malformed("invalid multibulk length");
    if (line.length > kMaxItemsBeforeLogin && before_login_) {
      return Malformed("unauthenticated multibulk length");
    }
    items_ = items_left = line.length;
    next = line.end;
  }
  for (; items_left > 0 && next != end; --items_left) {
    if (*next != '$') return Malformed(std::string("expected '$', got '") + *next + "'");
    const LengthLine line = ReadLength(next, end);
    if (line.end == nullptr) break;
    if (line.length < 0 || line.length == INT64_MAX) return Malformed("invalid bulk length");
    const size_t bytes = line.length;
    if (bytes > max_bulk_bytes) return Malformed("invalid bulk length (above proto-max-bulk-len)");
    if (bytes > kMaxBulkBytesBeforeLogin && before_login_) {
      return Malformed("unauthenticated bulk length");
    }
    if (static_cast<size_t>(end - line.end) < bytes + 2) {
      partial_ = {bytes, line.end - input.data() + bytes};
      break;
    }
    if (!IsLineEnd(line.end + bytes)) return Malformed("invalid CRLF in request");
    if (views != nullptr) views->emplace_back(line.end, bytes);
    next = line.end + bytes + 2;
  }
  scanned_bytes_ = next - input.data();
  items_left_ = items_left;
  return items_left > 0 ? Outcome::kIncomplete : Outcome::kComplete;
}

RequestParser::Outcome RequestParser::Malformed(std::string_view error) {
  error_ = error;
  return Outcome::kMalformed;
}

}  // namespace lapse
