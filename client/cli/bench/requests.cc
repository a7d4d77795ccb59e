#include "client/cli/bench/requests.h"

#include <algorithm>
#include <array>

#include "absl/random/distributions.h"

namespace lapse::cli::bench {
namespace {

// The nth key is drawn 1/n as often as the first. Abseil needs an exponent above 1.
constexpr double kPowerLawExponent = 1.001;
constexpr char kPadding = 'x';

std::array<char, kKeyDigits> DigitsOf(uint64_t key) {
  std::array<char, kKeyDigits> digits{};
  for (size_t i = kKeyDigits; i-- > 0; key /= 10) digits[i] = static_cast<char>('0' + (key % 10));
  return digits;
}

}  // namespace

RequestSource::RequestSource(const Load& load)
    : load_(load),
      bits_(load.seed),
      power_law_(std::max<int64_t>(load.keys - 1, 1), kPowerLawExponent) {}

Request RequestSource::Next() {
  return {.key = NextKey(), .is_set = absl::Uniform(bits_, 0, 100) < load_.write_percent};
}

int64_t RequestSource::NextKey() {
  if (load_.distribution == Distribution::kSequential) return drawn_++ % load_.keys;
  if (load_.distribution == Distribution::kPowerLaw && load_.keys > 1) return power_law_(bits_);
  return absl::Uniform<int64_t>(bits_, 0, load_.keys);
}

Values::Values(size_t value_bytes)
    : digits_(std::min(value_bytes, kKeyDigits)), padding_(value_bytes - digits_, kPadding) {}

bool Values::IsOf(int64_t key, std::string_view value) const {
  const auto digits = DigitsOf(key);
  return value.starts_with({digits.end() - digits_, digits_}) && value.substr(digits_) == padding_;
}

Encoder::Encoder(const Data& data, Format format)
    : get_(Cut(data, format, /*is_set=*/false)), set_(Cut(data, format, /*is_set=*/true)) {}

// The digits lie where two requests with other digits differ.
Encoder::RequestTemplate Encoder::Cut(const Data& data, Format format, bool is_set) {
  const size_t value_digits = is_set ? std::min(data.value_bytes, kKeyDigits) : 0;
  const auto encode = [&](char key_digit, char value_digit) {
    std::optional<std::string> value;
    if (is_set) value.emplace(value_digits, value_digit).resize(data.value_bytes, kPadding);
    return format(data.prefix + std::string(kKeyDigits, key_digit), value);
  };
  RequestTemplate pattern{.bytes = encode('0', '0'), .value_digits = value_digits};
  const auto first_difference = [&](const std::string& other) {
    return std::ranges::mismatch(pattern.bytes, other).in2 - other.begin();
  };
  pattern.key_at = first_difference(encode('1', '0'));
  pattern.value_at = first_difference(encode('0', '1'));
  return pattern;
}

void Encoder::Append(std::span<const Request> requests, ByteBuffer& out) const {
  for (const Request& request : requests) {
    const RequestTemplate& pattern = request.is_set ? set_ : get_;
    const auto digits = DigitsOf(request.key);
    char* const copy = out.Room(pattern.bytes.size());
    std::ranges::copy(pattern.bytes, copy);
    std::ranges::copy(digits, copy + pattern.key_at);
    std::copy(digits.end() - pattern.value_digits, digits.end(), copy + pattern.value_at);
    out.Commit(pattern.bytes.size());
  }
}

}  // namespace lapse::cli::bench
