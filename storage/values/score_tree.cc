#include "storage/values/score_tree.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

namespace lapse {
namespace {

constexpr size_t kFanOut = 64;
// Well below a full node, so that merging and splitting do not take turns.
constexpr size_t kMergedMost = kFanOut * 3 / 4;

bool Before(const ScoreTree::Ranked& a, const ScoreTree::Ranked& b) {
  return a.score < b.score || (a.score == b.score && a.entry->key() < b.entry->key());
}

template <typename T>
void MoveTail(std::vector<T>& from, size_t first, std::vector<T>& to) {
  if (from.empty()) return;
  std::move(from.begin() + first, from.end(), std::back_inserter(to));
  from.erase(from.begin() + first, from.end());
}

}  // namespace

struct ScoreTree::Node : Counted {
  struct Branch {
    size_t members;
    Ref<Node> node;
  };

  explicit Node(bool is_leaf) {
    row.reserve(kFanOut);
    if (!is_leaf) branches.reserve(kFanOut);
  }

  // A leaf's members, or the first member under each branch.
  std::vector<Ranked> row;
  std::vector<Branch> branches;

  bool leaf() const { return branches.empty(); }

  Ref<Node> Copy() const {
    Ref<Node> copy = Ref<Node>::Make(leaf());
    copy->row.assign(row.begin(), row.end());
    copy->branches.assign(branches.begin(), branches.end());
    return copy;
  }

  size_t Bytes() const {
    return sizeof(Node) + row.capacity() * sizeof(Ranked) + branches.capacity() * sizeof(Branch);
  }

  size_t CountMembers() const {
    size_t members = leaf() ? row.size() : 0;
    for (const Branch& branch : branches) members += branch.members;
    return members;
  }

  size_t BranchFor(const Ranked& member) const {
    return std::upper_bound(row.begin() + 1, row.end(), member, Before) - row.begin() - 1;
  }

  void ForRange(size_t first, size_t count, absl::FunctionRef<void(const Entry&)> visit) const {
    for (size_t i = 0; leaf() && i < count; ++i) visit(*row[first + i].entry);
    for (auto branch = branches.begin(); branch != branches.end() && count > 0; ++branch) {
      if (first >= branch->members) {
        first -= branch->members;
        continue;
      }
      const size_t here = std::min(count, branch->members - first);
      branch->node->ForRange(std::exchange(first, 0), here, visit);
      count -= here;
    }
  }
};

ScoreTree::ScoreTree() : root_(NewNode(true)) {}

ScoreTree::ScoreTree(const ScoreTree& other) = default;

ScoreTree::~ScoreTree() = default;

Ref<ScoreTree::Node> ScoreTree::NewNode(bool leaf) {
  Ref<Node> node = Ref<Node>::Make(leaf);
  memory_bytes_ += node->Bytes();
  return node;
}

inline ScoreTree::Node& ScoreTree::Own(Ref<Node>& node) {
  if (!node->shared()) return *node;
  node = node->Copy();
  copied_bytes_ += node->Bytes();
  return *node;
}

size_t ScoreTree::MoveLeaf(size_t rank) {
  size_t passed = 0;
  Ref<Node>* node = &root_;
  while (!(*node)->leaf()) {
    auto branch = (*node)->branches.begin();
    for (; passed + branch->members <= rank; ++branch) passed += branch->members;
    node = &branch->node;
  }
  *node = (*node)->Copy();
  return passed + (*node)->row.size();
}

void ScoreTree::Insert(const Ranked& member) {
  InsertUnder(Own(root_), member);
  if (root_->row.size() < kFanOut) return;
  Ref<Node> old = std::exchange(root_, NewNode(false));
  root_->row.push_back(old->row.front());
  root_->branches.push_back({old->CountMembers(), std::move(old)});
  Split(*root_, 0);
}

void ScoreTree::InsertUnder(Node& node, const Ranked& member) {
  if (node.leaf()) {
    node.row.insert(std::lower_bound(node.row.begin(), node.row.end(), member, Before), member);
    return;
  }
  const size_t index = node.BranchFor(member);
  Node& child = Own(node.branches[index].node);
  InsertUnder(child, member);
  ++node.branches[index].members;
  node.row[index] = child.row.front();
  if (child.row.size() == kFanOut) Split(node, index);
}

void ScoreTree::Split(Node& parent, size_t index) {
  Node& lower = *parent.branches[index].node;
  Ref<Node> upper = NewNode(lower.leaf());
  MoveTail(lower.row, kFanOut / 2, upper->row);
  MoveTail(lower.branches, kFanOut / 2, upper->branches);
  const size_t moved = upper->CountMembers();
  parent.branches[index].members -= moved;
  parent.row.insert(parent.row.begin() + index + 1, upper->row.front());
  parent.branches.insert(parent.branches.begin() + index + 1, {moved, std::move(upper)});
}

void ScoreTree::Erase(const Ranked& member) {
  EraseUnder(Own(root_), member);
  while (root_->branches.size() == 1) {
    memory_bytes_ -= root_->Bytes();
    root_ = root_->branches.front().node;
  }
}

void ScoreTree::EraseUnder(Node& node, const Ranked& member) {
  if (node.leaf()) {
    node.row.erase(std::lower_bound(node.row.begin(), node.row.end(), member, Before));
    return;
  }
  const size_t index = node.BranchFor(member);
  Node::Branch& branch = node.branches[index];
  EraseUnder(Own(branch.node), member);
  if (--branch.members == 0) {
    memory_bytes_ -= branch.node->Bytes();
    node.branches.erase(node.branches.begin() + index);
    node.row.erase(node.row.begin() + index);
    return;
  }
  node.row[index] = branch.node->row.front();
  if (!Merge(node, index) && index > 0) Merge(node, index - 1);
}

bool ScoreTree::Merge(Node& parent, size_t index) {
  if (index + 1 == parent.branches.size()) return false;
  Node::Branch& lower = parent.branches[index];
  Node::Branch& upper = parent.branches[index + 1];
  if (lower.node->row.size() + upper.node->row.size() > kMergedMost) return false;
  MoveTail(Own(upper.node).row, 0, Own(lower.node).row);
  MoveTail(upper.node->branches, 0, lower.node->branches);
  lower.members += upper.members;
  memory_bytes_ -= upper.node->Bytes();
  parent.branches.erase(parent.branches.begin() + index + 1);
  parent.row.erase(parent.row.begin() + index + 1);
  return true;
}

size_t ScoreTree::CountWhile(absl::FunctionRef<bool(const Ranked&)> holds) const {
  size_t count = 0;
  for (const Node* node = root_.get();;) {
    const size_t held =
        std::partition_point(node->row.begin(), node->row.end(), holds) - node->row.begin();
    if (node->leaf() || held == 0) return count + held;
    for (size_t index = 0; index + 1 < held; ++index) count += node->branches[index].members;
    node = node->branches[held - 1].node.get();
  }
}

void ScoreTree::ForRange(size_t first, size_t count,
                         absl::FunctionRef<void(const Entry&)> visit) const {
  root_->ForRange(first, count, visit);
}

}  // namespace lapse
