#include "tests/fuzz/fuzzed_node.h"

#include <algorithm>

#include "common/check.h"
#include "node/commands/all_commands.h"
#include "node/resp/resp_handler.h"

namespace lapse {
namespace {

Options SmallOptions() {
  Options options;
  options.log_level = LogLevel::kNothing;
  options.io_threads = 1;
  options.databases = FuzzedNode::kDatabases;
  options.max_bulk_bytes = options.max_reply_bytes = 1 << 20;
  return options;
}

}  // namespace

void Require(const absl::Status& status) {
  if (!status.ok()) CheckFailed(status.ToString().c_str(), __FILE__, __LINE__);
}

FuzzedNode::FuzzedNode(MemoryDisk& disk)
    : node_(SmallOptions(), disk, clock_, {.epoch_id = 1, .hash = kHashSeed}, AllCommands()) {}

absl::Status FuzzedNode::Start() {
  LAPSE_RETURN_IF_ERROR(node_.roles().Open());
  return node_.roles().Load({});
}

std::string FuzzedNode::Converse(std::string_view requests, size_t piece_bytes) {
  RespHandler::Workspace workspace(node_);
  RespHandler handler(workspace);
  std::string replies;
  while (!requests.empty() && !handler.finished()) {
    const std::span<char> room = handler.FittedInputRoom();
    const size_t count = requests.copy(room.data(), std::min(room.size(), piece_bytes));
    requests.remove_prefix(count);
    handler.Received(count);
    while (true) {
      Require(node_.log().Flush());
      const std::string_view output = handler.output();
      replies += output;
      handler.Sent(output.size());
      if (!handler.runnable()) break;
      handler.Continue();
    }
  }
  return replies;
}

void FuzzedNode::Compact() {
  Compactor& compactor = node_.compactor();
  for (const uint64_t awaited = compactor.Request(); compactor.state().ended < awaited;) {
    compactor.RunSlice();
  }
  Require(compactor.state().last_status);
}

}  // namespace lapse
