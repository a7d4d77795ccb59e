#pragma once

#include <cstddef>
#include <utility>

#include "absl/functional/function_ref.h"
#include "storage/table/entry.h"
#include "storage/table/ref.h"

namespace lapse {

// A sorted set's members in order: a B+ tree that counts what lies under each
// branch, so that ranks take logarithmic time. It owns no entry.
// A copy shares the nodes, and a change copies those on its path.
class ScoreTree {
 public:
  // The score is copied here so that a search reads an entry only to break a tie.
  struct Ranked {
    double score;
    const Entry* entry;
  };

  ScoreTree();
  ScoreTree(const ScoreTree& other);
  ~ScoreTree();

  void Insert(const Ranked& member);
  // Requires: it is there.
  void Erase(const Ranked& member);

  // How many of the first members `holds` is true of. Requires: it is false of all the rest.
  size_t CountWhile(absl::FunctionRef<bool(const Ranked&)> holds) const;
  // Requires: there are that many from rank `first` on.
  void ForRange(size_t first, size_t count, absl::FunctionRef<void(const Entry&)> visit) const;

  // Allocates the leaf that holds `rank` anew, and returns the rank that follows it.
  // Requires: there is such a rank, and no node is shared.
  size_t MoveLeaf(size_t rank);

  size_t memory_bytes() const { return memory_bytes_; }
  // Of the nodes that have been copied since the last call.
  size_t TakeCopiedBytes() { return std::exchange(copied_bytes_, 0); }

 private:
  struct Node;

  Ref<Node> NewNode(bool leaf);
  // Copies the node if it is shared. Requires: its parent is not.
  Node& Own(Ref<Node>& node);
  void InsertUnder(Node& node, const Ranked& member);
  void EraseUnder(Node& node, const Ranked& member);
  void Split(Node& parent, size_t index);
  // Joins the children `index` and `index` + 1, if there are such and they are small.
  bool Merge(Node& parent, size_t index);

  size_t memory_bytes_ = 0;
  size_t copied_bytes_ = 0;
  Ref<Node> root_;
};

}  // namespace lapse
