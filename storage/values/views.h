#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/random.h"
#include "storage/table/entry.h"
#include "storage/values/block_list.h"
#include "storage/values/packed.h"

// Read a collection, whether it is packed or not. A missing key reads as an
// empty one. A view, and what it returns, last until the key is changed.
namespace lapse {

class MemberTable;

// A hash, a set or a sorted set.
class MemberView {
 public:
  using Visitor = absl::FunctionRef<void(const Member&)>;

  explicit MemberView(const Payload& value);

  size_t size() const;
  std::optional<Member> Find(std::string_view name) const;
  std::vector<Member> All() const;
  // As ScanKeys(). A packed collection comes whole, whatever the cursor.
  uint64_t Scan(uint64_t cursor, size_t count, Visitor visit) const;

  // At most `count` different members, at random.
  std::vector<Member> Sample(size_t count, Random& random) const;
  // Draws `count` times, so a member may repeat. Requires: not empty.
  void Draw(size_t count, Random& random, Visitor visit) const;

  // These two are for a sorted set, and are as in ScoreTree.
  size_t CountWhile(absl::FunctionRef<bool(double score, std::string_view name)> holds) const;
  std::vector<Member> Range(size_t first, size_t count) const;

 private:
  ValueType type_;
  std::string_view packed_;
  const MemberTable* table_;
};

class ListView {
 public:
  explicit ListView(const Payload& value)
      : packed_(value.bytes), blocks_(static_cast<const BlockList*>(value.object)) {}

  size_t size() const;
  // Requires: there are that many from `first` on.
  std::vector<std::string_view> Range(size_t first, size_t count) const;
  void Walk(bool from_back, ListVisitor visit) const;

 private:
  std::string_view packed_;
  const BlockList* blocks_;
};

}  // namespace lapse
