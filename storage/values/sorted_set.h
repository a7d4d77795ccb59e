#pragma once

#include <cstddef>
#include <cstdint>

#include "storage/values/member_table.h"
#include "storage/values/score_tree.h"

namespace lapse {

// A large sorted set: a table from member to score, and a tree over the same entries.
class SortedSet final : public MemberTable {
 public:
  explicit SortedSet(const KeyHasher& hasher) : MemberTable(ValueType::kSortedSet, hasher) {}

  const ScoreTree& tree() const { return tree_; }
  size_t memory_bytes() const override {
    return MemberTable::memory_bytes() + tree_.memory_bytes();
  }

  Edited Edit(const Change& change) override {
    const Edited edited = MemberTable::Edit(change);
    NoteLeftBehind(tree_.TakeCopiedBytes());
    return edited;
  }

 private:
  ObjectRef NewVersion() const override { return ObjectRef::Make<SortedSet>(*this); }
  // The entries come first, and then the tree, by rank.
  Moved MoveParts(uint64_t cursor) override {
    constexpr uint64_t kFirstRank = ScanCursor::kMax + 1;
    if (cursor < kFirstRank) {
      const Moved moved = MemberTable::MoveParts(cursor);
      return {moved.cursor == 0 ? kFirstRank : moved.cursor, moved.bytes};
    }
    const size_t rank = cursor - kFirstRank;
    if (rank >= size()) return {};
    const size_t next = tree_.MoveLeaf(rank);
    return {kFirstRank + next, (next - rank) * sizeof(ScoreTree::Ranked)};
  }
  void OnAdded(const Entry& entry) override { tree_.Insert({MemberOf(entry).score(), &entry}); }
  void OnRemoving(const Entry& entry) override { tree_.Erase({MemberOf(entry).score(), &entry}); }

  ScoreTree tree_;
};

}  // namespace lapse
