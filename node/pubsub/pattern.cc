#include "node/pubsub/pattern.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <span>

#include "absl/strings/str_cat.h"
#include "common/glob.h"

namespace lapse {
namespace {

// A bit for each item of a wild part.
using ItemSet = uint32_t;
static_assert(Pattern::kMaxWildPartBytes <= 8 * sizeof(ItemSet));

ItemSet ItemsThatFit(std::string_view items, char byte) {
  ItemSet fitting = 0;
  for (ItemSet item = 1; !items.empty(); item <<= 1) {
    if (TakeGlobItem(items, byte)) fitting |= item;
  }
  return fitting;
}

// The shift-and search, which follows a match from every offset at once.
size_t FindWild(std::string_view items, size_t item_count, std::string_view text) {
  std::array<ItemSet, 256> fitting;
  std::bitset<256> known;
  ItemSet reached = 0;
  for (size_t end = 0; end < text.size(); ++end) {
    const auto byte = static_cast<uint8_t>(text[end]);
    if (!known[byte]) {
      fitting[byte] = ItemsThatFit(items, text[end]);
      known[byte] = true;
    }
    reached = (reached << 1 | 1) & fitting[byte];
    if (reached >> (item_count - 1) != 0) return end + 1 - item_count;
  }
  return std::string_view::npos;
}

}  // namespace

absl::StatusOr<Pattern> Pattern::Compile(std::string_view text) {
  if (text.size() > kMaxBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a pattern may have at most ", kMaxBytes, " bytes"));
  }
  Pattern pattern;
  pattern.text_ = text;
  for (pattern.AddPart(text); !text.empty();) {
    text.remove_prefix(std::min(text.find_first_not_of('*'), text.size()));
    pattern.AddPart(text);
    const Part& part = pattern.parts_.back();
    if (!text.empty() && part.wild && part.bytes > kMaxWildPartBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("a part of a pattern that lies between two stars and has ? or [ may have "
                       "at most ",
                       kMaxWildPartBytes, " bytes"));
    }
  }
  return pattern;
}

void Pattern::AddPart(std::string_view& rest) {
  const std::string_view start = rest;
  Part& part = parts_.emplace_back();
  std::string literal;
  while (!rest.empty() && rest[0] != '*') {
    part.wild = part.wild || rest[0] == '?' || rest[0] == '[';
    literal += rest[rest[0] == '\\' && rest.size() > 1 ? 1 : 0];
    TakeGlobItem(rest, 0);
  }
  part.offset = parts_text_.size();
  parts_text_ += part.wild ? start.substr(0, start.size() - rest.size()) : literal;
  part.bytes = parts_text_.size() - part.offset;
  part.length = literal.size();
}

bool Pattern::Begins(const Part& part, std::string_view text) const {
  std::string_view items(&parts_text_[part.offset], part.bytes);
  if (!part.wild) return text.starts_with(items);
  return std::ranges::all_of(text.substr(0, part.length),
                             [&](char byte) { return TakeGlobItem(items, byte); });
}

size_t Pattern::Find(const Part& part, std::string_view text) const {
  const std::string_view items(&parts_text_[part.offset], part.bytes);
  if (part.wild) return FindWild(items, part.length, text);
  // Unlike string_view::find(), it is linear.
  const void* found = memmem(text.data(), text.size(), items.data(), items.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

bool Pattern::Matches(std::string_view channel) const {
  // As in Redis, not even a star matches the empty channel.
  if (channel.empty()) return text_.empty();
  const Part& first = parts_.front();
  if (channel.size() < first.length || !Begins(first, channel)) return false;
  channel.remove_prefix(first.length);
  if (parts_.size() == 1) return channel.empty();
  const Part& last = parts_.back();
  if (channel.size() < last.length) return false;
  if (!Begins(last, channel.substr(channel.size() - last.length))) return false;
  channel.remove_suffix(last.length);
  // The earliest match of each leaves the most room for the rest.
  for (const Part& part : std::span(parts_).subspan(1, parts_.size() - 2)) {
    const size_t offset = Find(part, channel);
    if (offset == std::string_view::npos) return false;
    channel.remove_prefix(offset + part.length);
  }
  return true;
}

}  // namespace lapse
