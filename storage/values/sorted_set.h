#pragma once

#include <cstddef>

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
  void OnAdded(const Entry& entry) override { tree_.Insert({MemberOf(entry).score(), &entry}); }
  void OnRemoving(const Entry& entry) override { tree_.Erase({MemberOf(entry).score(), &entry}); }

  ScoreTree tree_;
};

}  // namespace lapse
