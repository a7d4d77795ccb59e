#include <array>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/text.h"
#include "node/commands/command.h"

namespace lapse {
namespace {

void Add(const Call& call, int64_t delta) {
  Item item = call.FindToWrite();
  const std::optional<int64_t> old = item ? ParseInteger(item.string()) : 0;
  if (!old) return call.Fail(kNotAnInteger);
  int64_t sum = 0;
  if (__builtin_add_overflow(*old, delta, &sum)) {
    return call.Fail("ERR increment or decrement would overflow");
  }
  call.transaction->PutString(item, ToStd(absl::AlphaNum(sum).Piece()), item.deadline_ms());
  call.reply.Integer(sum);
}

void Incr(Call& call) { Add(call, 1); }

void Decr(Call& call) { Add(call, -1); }

void IncrBy(Call& call) {
  if (const std::optional<int64_t> delta = call.IntegerAt(2)) Add(call, *delta);
}

void DecrBy(Call& call) {
  const std::optional<int64_t> delta = call.IntegerAt(2);
  if (!delta) return;
  if (*delta == INT64_MIN) return call.Fail("ERR decrement would overflow");
  Add(call, -*delta);
}

// Redis adds in long double and prints 17 decimals, which is why 0.1 + 0.2 is 0.3.
std::optional<long double> ParseFloat(std::string_view text) {
  constexpr size_t kMaxBytes = size_t{5} << 10;
  if (text.empty() || text.size() >= kMaxBytes || absl::ascii_isspace(text[0])) return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const long double number = std::strtold(terminated.c_str(), &end);
  const bool out_of_range = errno == ERANGE && (std::isinf(number) || number == 0);
  if (end != terminated.c_str() + terminated.size() || out_of_range || std::isnan(number)) {
    return std::nullopt;
  }
  return number;
}

std::string FormatFloat(long double number) {
  std::string text = absl::StrFormat("%.17Lf", number);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text == "-0" ? "0" : text;
}

void IncrByFloat(Call& call) {
  Item item = call.FindToWrite();
  const std::optional<long double> old = item ? ParseFloat(item.string()) : 0;
  const std::optional<long double> delta = ParseFloat(call.arguments[2]);
  if (!old || !delta) return call.Fail("ERR value is not a valid float");
  const long double sum = *old + *delta;
  if (!std::isfinite(sum)) return call.Fail("ERR increment would produce NaN or Infinity");
  const std::string text = FormatFloat(sum);
  call.transaction->PutString(item, text, item.deadline_ms());
  call.reply.Bulk(text);
}

using enum Command::Access;
using enum Command::Keys;

constexpr auto kCommands = std::to_array<Command>({
    {"incr", 2, kWrite, kFirst, Incr, "key", "Adds 1 to an integer. A missing key counts as 0."},
    {"decr", 2, kWrite, kFirst, Decr, "key", "Subtracts 1 from an integer."},
    {"incrby", 3, kWrite, kFirst, IncrBy, "key amount", "Adds to an integer."},
    {"decrby", 3, kWrite, kFirst, DecrBy, "key amount", "Subtracts from an integer."},
    {"incrbyfloat", 3, kWrite, kFirst, IncrByFloat, "key amount", "Adds to a decimal number."},
});

}  // namespace

std::span<const Command> NumberCommands() { return kCommands; }

}  // namespace lapse
