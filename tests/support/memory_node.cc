#include "tests/support/memory_node.h"

#include <sstream>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "node/commands/all_commands.h"
#include "node/config/startup.h"
#include "replication/tools/dump.h"
#include "tests/support/test_store.h"

namespace lapse {
namespace {

class TextReply final : public Reply {
 public:
  void Status(std::string_view text) override { Add("+", text); }
  void Error(std::string_view text) override { Add("-", text); }
  void Integer(int64_t number) override { Add(":", absl::StrCat(number)); }
  void Bulk(std::string_view bytes) override { Add("", bytes); }
  void Nil() override { Add("", "(nil)"); }
  void Array(size_t items) override { Add("*", absl::StrCat(items)); }
  void Map(size_t pairs) override { Array(2 * pairs); }

  std::string Take() { return std::move(text_); }

 private:
  void Add(std::string_view mark, std::string_view text) {
    text_.append(text_.empty() ? "" : " ").append(mark).append(text);
  }

  std::string text_;
};

void Require(const absl::Status& status) {
  if (!status.ok()) CheckFailed(status.ToString().c_str(), __FILE__, __LINE__);
}

}  // namespace

std::string NodeClient::Run(const Words& command) {
  std::string reply = RunWithoutFlush(command);
  // A failure shows in Log::error(), and in the replies to later writes.
  gate_.core().log().Flush().IgnoreError();
  return reply;
}

std::string NodeClient::RunWithoutFlush(const Words& command) {
  const std::vector<std::string_view> arguments(command.begin(), command.end());
  TextReply reply;
  gate_.Run(session_, arguments, reply);
  return reply.Take();
}

std::string NodeClient::RunInBatch(const Words& command) {
  const std::vector<std::string_view> arguments(command.begin(), command.end());
  TextReply reply;
  gate_.BeginBatch();
  gate_.Run(session_, AllCommands().Find(arguments[0]), arguments, reply);
  return reply.Take();
}

MemoryNode::MemoryNode(const Clock& clock, Role role, Words flags, uint64_t seed)
    : clock_(clock),
      role_(role),
      flags_(std::move(flags)),
      seeds_(2 * seed + static_cast<uint64_t>(role)) {
  Require(Restart());
}

absl::Status MemoryNode::Restart(Role role, Words flags) {
  role_ = role;
  flags_ = std::move(flags);
  return Restart();
}

absl::Status MemoryNode::Restart() {
  LAPSE_RETURN_IF_ERROR(Reopen());
  return node_->roles().Load({});
}

absl::Status MemoryNode::Reopen() {
  expirer_.reset();
  client_.reset();
  Words flags = {"--loglevel", "nothing", "--io-threads", "2"};
  // The address only sets the role, since a Node dials no one.
  if (role_ == kReplica) flags.insert(flags.end(), {"--replicaof", "primary.invalid", "6379"});
  flags.insert(flags.end(), flags_.begin(), flags_.end());
  LAPSE_ASSIGN_OR_RETURN(const Options options, ReadStartupOptions(flags));
  node_ = std::make_unique<Node>(options, disk_, clock_, Node::Seeds{seeds_.Next(), seeds_.Next()},
                                 AllCommands());
  client_ = std::make_unique<NodeClient>(*node_);
  expirer_ =
      std::make_unique<Expirer>(client_->gate().accessor(), clock_, AllStripesOf(node_->store()),
                                [this] { return node_->pacing().ExpiryWaits(); });
  return node_->roles().Open();
}

void MemoryNode::Maintain() {
  node_->log().Maintain();
  node_->Maintain();
}

void MemoryNode::ExpireDueKeys() {
  const LiveOptions& options = node_->live_options();
  expirer_->RunSlice({options.expire_mode, options.hz}, absl::Hours(1));
  node_->log().Flush().IgnoreError();
}

void MemoryNode::Apply() {
  while (node_->pacing().RunApplier() == absl::ZeroDuration()) {
  }
}

std::string MemoryNode::DumpLog() {
  std::ostringstream out;
  Require(lapse::DumpLog(disk_, out));
  return out.str();
}

}  // namespace lapse
