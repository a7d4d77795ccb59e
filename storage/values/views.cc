#include "storage/values/views.h"

#include <unordered_set>
#include <utility>

#include "storage/values/member_table.h"
#include "storage/values/sorted_set.h"

namespace lapse {

MemberView::MemberView(const Payload& value)
    : type_(value.type),
      packed_(value.bytes),
      table_(static_cast<const MemberTable*>(value.object)) {}

size_t MemberView::size() const {
  return table_ != nullptr ? table_->size() : CountMembers(type_, packed_);
}

std::optional<Member> MemberView::Find(std::string_view name) const {
  if (table_ != nullptr) {
    const Entry* entry = table_->Find(name);
    return entry != nullptr ? std::optional(MemberTable::MemberOf(*entry)) : std::nullopt;
  }
  for (PackedReader reader(packed_); !reader.done();) {
    if (const Member member = reader.Next(type_); member.name == name) return member;
  }
  return std::nullopt;
}

std::vector<Member> MemberView::All() const {
  std::vector<Member> members;
  members.reserve(size());
  Scan(0, SIZE_MAX, [&members](const Member& member) { members.push_back(member); });
  return members;
}

uint64_t MemberView::Scan(uint64_t cursor, size_t count, Visitor visit) const {
  if (table_ != nullptr) return table_->Scan(cursor, count, visit);
  for (PackedReader reader(packed_); !reader.done();) visit(reader.Next(type_));
  return 0;
}

std::vector<Member> MemberView::Sample(size_t count, Random& random) const {
  std::vector<Member> members;
  // Draws seldom repeat while they cover a small part.
  if (table_ != nullptr && count < table_->size() / 8) {
    std::unordered_set<const char*> drawn;
    while (members.size() < count) {
      const Member member = table_->RandomMember(random);
      if (drawn.insert(member.name.data()).second) members.push_back(member);
    }
    return members;
  }
  members = All();
  if (count >= members.size()) return members;
  for (size_t i = 0; i < count; ++i) {
    std::swap(members[i], members[i + random.Below(members.size() - i)]);
  }
  members.resize(count);
  return members;
}

void MemberView::Draw(size_t count, Random& random, Visitor visit) const {
  const std::vector<Member> few = table_ != nullptr ? std::vector<Member>() : All();
  for (; count > 0; --count) {
    visit(table_ != nullptr ? table_->RandomMember(random) : few[random.Below(few.size())]);
  }
}

size_t MemberView::CountWhile(
    absl::FunctionRef<bool(double score, std::string_view name)> holds) const {
  if (table_ != nullptr) {
    return static_cast<const SortedSet*>(table_)->tree().CountWhile(
        [&](const ScoreTree::Ranked& member) { return holds(member.score, member.entry->key()); });
  }
  size_t count = 0;
  for (PackedReader reader(packed_); !reader.done(); ++count) {
    const Member member = reader.Next(type_);
    if (!holds(member.score(), member.name)) break;
  }
  return count;
}

std::vector<Member> MemberView::Range(size_t first, size_t count) const {
  std::vector<Member> members;
  if (count == 0) return members;
  members.reserve(count);
  if (table_ != nullptr) {
    static_cast<const SortedSet*>(table_)->tree().ForRange(
        first, count, [&](const Entry& entry) { members.push_back(MemberTable::MemberOf(entry)); });
    return members;
  }
  PackedReader reader(packed_);
  for (reader.Skip(2 * first); members.size() < count;) members.push_back(reader.Next(type_));
  return members;
}

size_t ListView::size() const {
  return blocks_ != nullptr ? blocks_->size() : CountMembers(ValueType::kList, packed_);
}

std::vector<std::string_view> ListView::Range(size_t first, size_t count) const {
  std::vector<std::string_view> items;
  if (count == 0) return items;
  items.reserve(count);
  if (blocks_ != nullptr) {
    blocks_->AppendRange(first, count, items);
    return items;
  }
  PackedReader reader(packed_);
  for (reader.Skip(first); items.size() < count;) items.push_back(reader.Item());
  return items;
}

void ListView::Walk(bool from_back, ListVisitor visit) const {
  if (blocks_ != nullptr) return blocks_->Walk(from_back, visit);
  WalkPacked(packed_, 0, from_back, visit);
}

}  // namespace lapse
