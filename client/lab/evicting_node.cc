#include "client/lab/evicting_node.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/lab/os/interrupt.h"
#include "common/check.h"

namespace lapse::lab {
namespace {

// Of each value, and of all together: enough that the table's own growth costs few keys.
constexpr size_t kLeastValueBytes = 200;
constexpr size_t kLeastDataBytes = 20'000;
// No trace has so many keys.
constexpr KeyId kUnusedKey = UINT32_MAX;

std::string NameOf(KeyId key) { return absl::StrCat(absl::Hex(key, absl::kZeroPad8)); }

}  // namespace

absl::StatusOr<EvictingNode> EvictingNode::Start(
    const std::string& lapsed, size_t capacity_keys,
    const std::map<std::string, std::string>& options) {
  LAPSE_ASSIGN_OR_RETURN(auto node,
                         LocalNode::Start(lapsed, {"--appendonly", "no", "--io-threads", "1"}));
  LAPSE_RETURN_IF_ERROR(node->admin().SetOptions(options));
  return EvictingNode(std::move(node), std::max(kLeastValueBytes, kLeastDataBytes / capacity_keys));
}

absl::Status EvictingNode::LimitToPresentSize() const {
  LAPSE_ASSIGN_OR_RETURN(const sdk::NodeStatus status, node_->admin().Status());
  const uint64_t limit = status.used_memory_bytes + (value_.size() / 2);
  return node_->admin().SetOptions({{"maxmemory", absl::StrCat(limit)}});
}

absl::StatusOr<int64_t> EvictingNode::Request(std::span<const KeyId> keys) const {
  LAPSE_ASSIGN_OR_RETURN(const auto missing, FindMissing("SET", keys, {value_, "NX", "GET"}));
  return std::ranges::count(missing, true);
}

absl::Status EvictingNode::Read(std::span<const KeyId> keys) const {
  return FindMissing("GET", keys).status();
}

absl::StatusOr<std::vector<bool>> EvictingNode::Holds(std::span<const KeyId> keys) const {
  LAPSE_ASSIGN_OR_RETURN(auto answers, FindMissing("EXISTS", keys));
  answers.flip();
  return answers;
}

absl::StatusOr<int64_t> EvictingNode::CountKeys() const {
  sdk::Batch batch;
  // This writes nothing, but has the node make room as it does before each request.
  batch.Set(NameOf(kUnusedKey), value_, {.condition = sdk::IfPresent{}});
  const auto size = batch.Command({"DBSIZE"});
  LAPSE_ASSIGN_OR_RETURN(const auto results, node_->client().Run(std::move(batch)));
  LAPSE_RETURN_IF_ERROR(results.FirstError());
  return results[size]->integer;
}

absl::StatusOr<std::vector<bool>> EvictingNode::FindMissing(const char* name,
                                                            std::span<const KeyId> keys,
                                                            std::vector<std::string> rest) const {
  std::vector<std::string> command = std::move(rest);
  command.insert(command.begin(), {name, ""});
  std::vector<bool> missing;
  while (missing.size() < keys.size()) {
    LAPSE_RETURN_IF_ERROR(CheckInterrupted());
    sdk::Batch batch;
    std::vector<sdk::Slot<sdk::Value>> slots;
    for (const KeyId key :
         keys.subspan(missing.size(), std::min(kBatchKeys, keys.size() - missing.size()))) {
      command[1] = NameOf(key);
      slots.push_back(batch.Command(command));
    }
    LAPSE_ASSIGN_OR_RETURN(const auto results, node_->client().Run(std::move(batch)));
    for (const auto slot : slots) {
      LAPSE_ASSIGN_OR_RETURN(const sdk::Value reply, results[slot]);
      missing.push_back(reply.kind != sdk::Value::Kind::kBulk && reply.integer == 0);
    }
  }
  return missing;
}

}  // namespace lapse::lab
