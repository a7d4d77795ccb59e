#include "node/resp/parser.h"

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

inline RequestParser::Outcome RequestParser::TakeLength(std::string_view& input, int64_t& length) {
  // Nearly every length has one or two digits.
  const auto digit = [&](size_t at) { return static_cast<unsigned char>(input[at] - '0'); };
  if (input.size() >= 5 && digit(1) <= 9) {
    const size_t end = digit(1) != 0 && digit(2) <= 9 ? 3 : 2;
    if (input[end] == '\r' && input[end + 1] == '\n') {
      length = end == 2 ? digit(1) : 10 * digit(1) + digit(2);
      input.remove_prefix(end + 2);
      return Outcome::kComplete;
    }
  }
  const size_t newline = input.substr(0, kMaxLengthLineBytes).find('\n');
  if (newline == std::string_view::npos && input.size() < kMaxLengthLineBytes) {
    return Outcome::kIncomplete;
  }
  length = INT64_MAX;
  if (newline != std::string_view::npos && input[newline - 1] == '\r') {
    length = ParseInteger(input.substr(1, newline - 2)).value_or(INT64_MAX);
    input.remove_prefix(newline + 1);
  }
  return Outcome::kComplete;
}

RequestParser::Outcome RequestParser::ScanArray(std::string_view input, size_t max_bulk_bytes,
                                                std::vector<std::string_view>* views) {
  std::string_view rest = input.substr(scanned_bytes_);
  if (scanned_bytes_ == 0) {
    if (TakeLength(rest, items_left_) == Outcome::kIncomplete) return Outcome::kIncomplete;
    if (items_left_ > INT32_MAX) return Malformed("invalid multibulk length");
    if (items_left_ > kMaxItemsBeforeLogin && before_login_) {
      return Malformed("unauthenticated multibulk length");
    }
  }
  for (;; --items_left_) {
    scanned_bytes_ = input.size() - rest.size();
    if (items_left_ <= 0) return Outcome::kComplete;
    if (rest.empty()) return Outcome::kIncomplete;
    if (rest[0] != '$') return Malformed(std::string("expected '$', got '") + rest[0] + "'");
    int64_t length = 0;
    if (TakeLength(rest, length) == Outcome::kIncomplete) return Outcome::kIncomplete;
    if (length < 0 || length == INT64_MAX) return Malformed("invalid bulk length");
    const size_t bytes = length;
    if (bytes > max_bulk_bytes) return Malformed("invalid bulk length (above proto-max-bulk-len)");
    if (bytes > kMaxBulkBytesBeforeLogin && before_login_) {
      return Malformed("unauthenticated bulk length");
    }
    if (rest.size() < bytes + 2) return Outcome::kIncomplete;
    if (rest[bytes] != '\r' || rest[bytes + 1] != '\n') return Malformed("invalid CRLF in request");
    if (views != nullptr) views->emplace_back(rest.data(), bytes);
    rest.remove_prefix(bytes + 2);
  }
}

RequestParser::Outcome RequestParser::Malformed(std::string error) {
  error_ = std::move(error);
  return Outcome::kMalformed;
}

}  // namespace lapse
