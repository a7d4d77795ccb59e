#include "node/exec/command.h"

#include <array>
#include <iterator>

#include "common/text.h"

namespace lapse {
namespace {

constexpr KeySpec Sources(uint8_t first, int count) { return {first, count, 1, true}; }

template <KeySpec... kSpecs>
constexpr std::array kSpecList{kSpecs...};

// It skips the options' own words, since a group may be called STREAMS.
Arguments KeysAfterStreams(Arguments words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t after = words.size() - i - 1;
    if (EqualsIgnoreCase(words[i], "streams")) {
      return words.subspan(i + 1, after % 2 == 0 ? after / 2 : 0);
    }
    if (EqualsIgnoreCase(words[i], "group")) i += 2;
  }
  return {};
}

}  // namespace

KeyList KeySpec::In(Arguments arguments) const {
  if (first >= arguments.size()) return {};
  const Arguments rest = arguments.subspan(first);
  if (count == kToEnd) return {rest, step};
  if (count == kAllButLast) return {rest.first(rest.size() - 1)};
  if (count == kAfterStreams) return {KeysAfterStreams(rest)};
  const int64_t wanted = count == kCounted ? ParseInteger(arguments[first - 1]).value_or(0) : count;
  return {rest.first(wanted >= 0 && wanted <= std::ssize(rest) ? wanted : 0)};
}

std::span<const KeySpec> KeySpecsOf(const Command& command) {
  using Keys = Command::Keys;
  constexpr int kToEnd = KeySpec::kToEnd;
  constexpr int kCounted = KeySpec::kCounted;
  switch (command.keys) {
    case Keys::kNone:
    case Keys::kKeyspace:
      break;
    case Keys::kDeclared:
    case Keys::kSecondCounted:
      return kSpecList<KeySpec{3, kCounted}>;
    case Keys::kCounted:
      return kSpecList<KeySpec{2, kCounted}>;
    case Keys::kStreams:
      return kSpecList<KeySpec{1, KeySpec::kAfterStreams}>;
    case Keys::kAllButLast:
      return kSpecList<KeySpec{1, KeySpec::kAllButLast}>;
    case Keys::kSecond:
      return kSpecList<KeySpec{2, 1}>;
    case Keys::kSecondAndSources:
      return kSpecList<KeySpec{2, 1}, Sources(3, kToEnd)>;
    case Keys::kFirst:
      return kSpecList<KeySpec{1, 1}>;
    case Keys::kFirstTwo:
      return kSpecList<KeySpec{1, 2}>;
    case Keys::kAll:
      return kSpecList<KeySpec{1, kToEnd}>;
    case Keys::kPairs:
      return kSpecList<KeySpec{1, kToEnd, 2}>;
    case Keys::kSourceAndSecond:
      return kSpecList<Sources(1, 1), KeySpec{2, 1}>;
    case Keys::kFirstAndSource:
      return kSpecList<KeySpec{1, 1}, Sources(2, 1)>;
    case Keys::kFirstAndSources:
      return kSpecList<KeySpec{1, 1}, Sources(2, kToEnd)>;
    case Keys::kFirstAndCounted:
      return kSpecList<KeySpec{1, 1}, Sources(3, kCounted)>;
  }
  return {};
}

void AppendKeys(const Command& command, Arguments arguments, std::vector<std::string_view>& keys) {
  for (const KeySpec& spec : KeySpecsOf(command)) {
    const KeyList run = spec.In(arguments);
    for (size_t i = 0; i < run.names.size(); i += run.step) keys.push_back(run.names[i]);
  }
}

size_t GrowthOf(Arguments arguments) {
  size_t bytes = 0;
  for (const std::string_view argument : arguments) bytes += sizeof(Entry) + argument.size();
  return bytes;
}

}  // namespace lapse
