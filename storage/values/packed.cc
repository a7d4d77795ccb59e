#include "storage/values/packed.h"

#include <cmath>
#include <optional>

namespace lapse {
namespace {

struct FoundMember {
  size_t offset;
  size_t bytes;
  Member member;
};

template <typename Predicate>
std::optional<FoundMember> FindFirst(std::string_view packed, ValueType type, Predicate matches) {
  for (PackedReader reader(packed); !reader.done();) {
    const size_t offset = reader.offset();
    const Member member = reader.Next(type);
    if (matches(member)) return FoundMember{offset, reader.offset() - offset, member};
  }
  return std::nullopt;
}

std::optional<FoundMember> FindNamed(std::string_view packed, ValueType type,
                                     std::string_view name) {
  return FindFirst(packed, type, [name](const Member& member) { return member.name == name; });
}

Edited Add(std::string& packed, ValueType type, std::string_view members) {
  Edited edited;
  for (PackedReader reader(members); !reader.done();) {
    const size_t start = reader.offset();
    const Member member = reader.Next(type);
    const std::optional<FoundMember> old = FindNamed(packed, type, member.name);
    if (old && old->member.value == member.value) continue;
    edited.changed = true;
    edited.members += old ? 0 : 1;
    size_t offset = old ? old->offset : packed.size();
    if (old) packed.erase(old->offset, old->bytes);
    if (type == ValueType::kSortedSet) {
      const std::optional<FoundMember> next = FindFirst(packed, type, [&](const Member& other) {
        return RanksBefore(member.score(), member.name, other);
      });
      offset = next ? next->offset : packed.size();
    }
    packed.insert(offset, members, start, reader.offset() - start);
  }
  return edited;
}

Edited Remove(std::string& packed, ValueType type, std::string_view names) {
  size_t removed = 0;
  for (PackedReader reader(names); !reader.done();) {
    if (const std::optional<FoundMember> old = FindNamed(packed, type, reader.Item())) {
      packed.erase(old->offset, old->bytes);
      ++removed;
    }
  }
  return {removed, removed > 0};
}

Edited Splice(std::string& packed, const Change& change) {
  PackedReader reader(packed);
  reader.Skip(change.offset);
  const size_t start = reader.offset();
  reader.Skip(change.count);
  packed.replace(start, reader.offset() - start, change.value);
  return {change.count, change.count > 0 || !change.value.empty()};
}

Edited RemoveEqual(std::string& packed, const Change& change) {
  const std::string_view unwanted = PackedReader(change.value).Item();
  PackedReader reader(packed);
  reader.Skip(change.offset);
  size_t kept_end = reader.offset();
  size_t removed = 0;
  while (!reader.done() && removed < change.count) {
    const size_t start = reader.offset();
    if (reader.Item() == unwanted) {
      ++removed;
      continue;
    }
    if (removed > 0) std::memmove(&packed[kept_end], &packed[start], reader.offset() - start);
    kept_end += reader.offset() - start;
  }
  packed.erase(kept_end, reader.offset() - kept_end);
  return {removed, removed > 0};
}

}  // namespace

void PackItem(std::string& packed, std::string_view item) {
  size_t size = item.size();
  for (; size >= 0x80; size >>= 7) packed.push_back(static_cast<char>(size | 0x80));
  packed.push_back(static_cast<char>(size));
  packed.append(item);
}

void PackMember(std::string& packed, ValueType type, const Member& member) {
  PackItem(packed, member.name);
  if (HasPairs(type)) PackItem(packed, member.value);
}

void PackScored(std::string& packed, std::string_view name, double score) {
  score += 0.0;  // Turns -0 into 0, so that equal scores have equal bytes.
  PackItem(packed, name);
  PackItem(packed, {reinterpret_cast<const char*>(&score), sizeof score});
}

size_t CountMembers(ValueType type, std::string_view packed) {
  size_t items = 0;
  for (PackedReader reader(packed); !reader.done(); reader.Item()) ++items;
  return HasPairs(type) ? items / 2 : items;
}

bool IsWellFormed(ValueType type, std::string_view packed) {
  constexpr size_t kMaxLengthBytes = 5;
  bool is_value = false;
  for (; !packed.empty(); is_value = HasPairs(type) && !is_value) {
    size_t length_bytes = 1;
    while (static_cast<uint8_t>(packed[length_bytes - 1]) >= 0x80) {
      if (++length_bytes > packed.size() || length_bytes > kMaxLengthBytes) return false;
    }
    size_t size = 0;
    for (size_t i = length_bytes; i-- > 0;) size = size << 7 | (packed[i] & 0x7f);
    if (size > packed.size() - length_bytes) return false;
    const Member member{.value = packed.substr(length_bytes, size)};
    if (is_value && type == ValueType::kSortedSet &&
        (size != sizeof(double) || std::isnan(member.score()))) {
      return false;
    }
    packed.remove_prefix(length_bytes + size);
  }
  return !is_value;
}

Edited EditPacked(std::string& packed, const Change& change) {
  if (change.effect == Effect::kAdd) return Add(packed, change.type, change.value);
  if (change.effect == Effect::kRemove) return Remove(packed, change.type, change.value);
  return change.effect == Effect::kSplice ? Splice(packed, change) : RemoveEqual(packed, change);
}

}  // namespace lapse
