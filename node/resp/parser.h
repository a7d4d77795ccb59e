#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace lapse {

// The arguments of several requests, end to end. They borrow the input.
struct ParsedArguments {
  std::vector<std::string_view> views;
  std::deque<std::string> unquoted;  // The words of inline requests.

  void Clear();
};

// Reads RESP requests from one connection. A declared length or count costs no
// memory, and a request that arrives in pieces is scanned no more than twice.
class RequestParser {
 public:
  enum class Outcome : uint8_t { kComplete, kIncomplete, kMalformed };

  // Takes the first request from `input`, and appends its arguments, of which
  // there may be none. After kIncomplete, call again with the same start.
  Outcome Parse(std::string_view& input, size_t max_bulk_bytes, ParsedArguments& arguments);

  // While set, a request may be only about as large as a login.
  void set_before_login(bool before_login) { before_login_ = before_login; }

  // After kIncomplete: the argument of which only a part has come. It is all zero if there is none.
  struct Partial {
    size_t bytes = 0;
    size_t end = 0;  // From the request's start.
  };
  Partial partial() const { return partial_; }

  // After kIncomplete: how many of its arguments are whole.
  size_t whole_arguments() const { return items_left_ > 0 ? items_ - items_left_ : 0; }

  // After kMalformed.
  const std::string& error() const { return error_; }

 private:
  Outcome ParseInline(std::string_view& input, ParsedArguments& arguments);
  // Goes on from scanned_bytes_. With null `views` it only checks.
  Outcome ScanArray(std::string_view input, size_t max_bulk_bytes,
                    std::vector<std::string_view>* views);
  [[gnu::cold]] Outcome Malformed(std::string_view error);

  // How far an incomplete request has been checked.
  size_t scanned_bytes_ = 0;
  int64_t items_ = 0;
  int64_t items_left_ = 0;
  Partial partial_;
  bool before_login_ = false;
  std::string error_;
};

}  // namespace lapse
