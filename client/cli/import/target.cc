#include "client/cli/import/target.h"

#include <algorithm>
#include <iterator>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

using Command = std::vector<std::string>;
using Slots = std::vector<sdk::Slot<sdk::Value>>;

// Twice this fits the least that grpc-max-message-size and proto-max-bulk-len can be.
constexpr size_t kBatchBytes = size_t{512} << 10;
// What a message spends on a word, and on the commands for a key, at most.
constexpr size_t kWordBytes = 8;
constexpr size_t kKeyBytes = 512;
constexpr const char* kDraftLifeSeconds = "600";
// RENAME logs the whole value. This is far slower than any node does that.
constexpr size_t kRenamedBytesPerSecond = size_t{4} << 20;

size_t BytesOf(std::span<const std::string> words) {
  size_t bytes = 0;
  for (const std::string& word : words) bytes += kWordBytes + word.size();
  return bytes;
}

size_t BytesOf(const Key& key) { return kKeyBytes + key.name.size() + BytesOf(key.words); }

// Calls `run` on as many keys at a time as fit a batch. A larger key goes alone.
absl::Status InBatches(std::span<Key* const> keys, const auto& run) {
  while (!keys.empty()) {
    size_t count = 1;
    for (size_t bytes = BytesOf(*keys[0]); count < keys.size(); ++count) {
      bytes += BytesOf(*keys[count]);
      if (bytes > kBatchBytes) break;
    }
    LAPSE_RETURN_IF_ERROR(run(keys.first(count)));
    keys = keys.subspan(count);
  }
  return absl::OkStatus();
}

// Settles `key` if `error` is about it alone, and otherwise returns the error.
absl::Status Blame(const absl::Status& error, Key& key) {
  if (!absl::IsResourceExhausted(error) && !absl::IsInvalidArgument(error)) return error;
  if (sdk::ReasonOf(error) == sdk::ErrorReason::kOutOfMemory) {
    key.Settle(KeyOutcome::kNoRoom);
  } else {
    key.Settle(KeyOutcome::kRefused, MessageOf(error));
  }
  return absl::OkStatus();
}

Command With(Command command, std::span<std::string> words) {
  std::ranges::move(words, std::back_inserter(command));
  return command;
}

// The last two slots are those of the deadline and of the renaming.
void AddRenaming(const std::string& draft, const Key& key, bool replace, sdk::Batch& batch,
                 Slots& slots) {
  slots.push_back(
      batch.Command(key.deadline_unix_ms.has_value()
                        ? Command{"PEXPIREAT", draft, absl::StrCat(*key.deadline_unix_ms)}
                        : Command{"PERSIST", draft}));
  slots.push_back(batch.Command({replace ? "RENAME" : "RENAMENX", draft, key.name}));
  batch.Delete(draft);
}

void AddWhole(const std::string& draft, Key& key, bool replace, sdk::Batch& batch, Slots& slots) {
  if (key.type != &kStringType) {
    slots.push_back(batch.Command(With({key.type->write, draft}, key.words)));
    return AddRenaming(draft, key, replace, batch, slots);
  }
  Command set = With({"SET", key.name}, key.words);
  if (!replace) set.emplace_back("NX");
  if (key.deadline_unix_ms.has_value()) {
    set.insert(set.end(), {"PXAT", absl::StrCat(*key.deadline_unix_ms)});
  }
  slots.push_back(batch.Command(set));
}

// The last slot is that of a SET or a renaming.
absl::Status Settle(const absl::StatusOr<sdk::BatchResults>& results, const Slots& slots,
                    Key& key) {
  if (!results.ok()) return Blame(results.status(), key);
  absl::StatusOr<sdk::Value> reply;
  bool had_draft = false;
  for (const sdk::Slot<sdk::Value> slot : slots) {
    had_draft = reply.ok() && reply->integer == 1;
    reply = (*results)[slot];
    if (reply.ok()) continue;
    if (sdk::ReasonOf(reply.status()) != sdk::ErrorReason::kNoSuchKey) {
      return Blame(reply.status(), key);
    }
    // Its deadline had passed, or else it was evicted.
    key.Settle(had_draft && key.deadline_unix_ms.has_value() ? KeyOutcome::kGone
                                                             : KeyOutcome::kNoRoom);
    return absl::OkStatus();
  }
  const bool written = reply->kind == sdk::Value::Kind::kStatus || reply->integer == 1;
  key.Settle(written ? KeyOutcome::kCopied : KeyOutcome::kKept);
  return absl::OkStatus();
}

}  // namespace

Target::Draft::~Draft() {
  if (may_exist_) target_.client_.Delete(name_).IgnoreError();
}

absl::Status Target::Draft::Append() {
  const char* write = key_.type->write;
  std::vector<std::string> words = std::exchange(key_.words, {});
  if (key_.type == &kStringType) {
    // An empty string takes one APPEND too.
    size_t at = 0;
    do {
      LAPSE_RETURN_IF_ERROR(Send({write, name_, words.front().substr(at, kBatchBytes)}));
    } while ((at += kBatchBytes) < words.front().size() && !key_.settled());
    return absl::OkStatus();
  }
  const size_t width = key_.type->width;
  for (std::span rest(words); rest.size() >= width && !key_.settled();) {
    size_t count = width;
    for (size_t bytes = BytesOf(rest.first(width)); count + width <= rest.size(); count += width) {
      bytes += BytesOf(rest.subspan(count, width));
      if (bytes > kBatchBytes) break;
    }
    LAPSE_RETURN_IF_ERROR(Send(With({write, name_}, rest.first(count))));
    rest = rest.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status Target::Draft::Send(const std::vector<std::string>& command) {
  sdk::Batch batch;
  batch.Command(command);
  batch.Command({"EXPIRE", name_, kDraftLifeSeconds});
  const auto length = batch.Command({key_.type->count, name_});
  bytes_ += BytesOf(command);
  may_exist_ = true;
  const auto results = target_.client_.Run(std::move(batch));
  if (const absl::Status error = results.ok() ? results->FirstError() : results.status();
      !error.ok()) {
    return Blame(error, key_);
  }
  length_ = (*results)[length]->integer;
  return absl::OkStatus();
}

absl::Status Target::Draft::Finish(int64_t length) {
  if (key_.settled()) return absl::OkStatus();
  // The next piece makes an evicted draft anew, without the earlier ones.
  if (length_ != length) {
    key_.Settle(KeyOutcome::kNoRoom);
    return absl::OkStatus();
  }
  sdk::Batch batch;
  Slots slots;
  AddRenaming(name_, key_, target_.replace_, batch, slots);
  const absl::Duration timeout = target_.timeout_ + absl::Seconds(bytes_ / kRenamedBytesPerSecond);
  return Settle(target_.client_.WithTimeout(timeout).Run(std::move(batch)), slots, key_);
}

Target::Target(sdk::Client client, absl::Duration timeout, bool replace)
    : client_(std::move(client)), timeout_(timeout), replace_(replace) {
  std::random_device device;
  const uint64_t id = std::uniform_int_distribution<uint64_t>()(device);
  draft_prefix_ = absl::StrCat("lapse-import:", absl::Hex(id, absl::kZeroPad16), ":");
}

absl::StatusOr<Target> Target::Connect(const std::string& address,
                                       const sdk::ClientOptions& options, bool replace) {
  LAPSE_ASSIGN_OR_RETURN(const auto client, sdk::Client::ConnectToNode(address, options));
  Target target(client.WithDatabase(0), options.timeout, replace);
  LAPSE_ASSIGN_OR_RETURN(const Info info, target.ReadInfo());
  if (info.Text("role") != "master") {
    return absl::FailedPreconditionError(address + " is a replica; give its primary as --url");
  }
  LAPSE_ASSIGN_OR_RETURN(const sdk::Value option,
                         target.client_.Command({"CONFIG", "GET", "databases"}));
  if (option.elements.empty()) return absl::InternalError(address + " has no option `databases`");
  target.databases_ = ParseInteger(option.elements.back().bytes).value_or(0);
  return target;
}

absl::StatusOr<Info> Target::ReadInfo() const {
  LAPSE_ASSIGN_OR_RETURN(const sdk::Value text, client_.Command({"INFO"}));
  return Info(text.bytes);
}

std::string Target::NameDraft() { return absl::StrCat(draft_prefix_, ++drafts_); }

absl::Status Target::KeepExisting(std::span<Key> keys) const {
  if (replace_) return absl::OkStatus();
  std::vector<Key*> all;
  for (Key& key : keys) all.push_back(&key);
  return InBatches(all, [&](std::span<Key* const> some) -> absl::Status {
    sdk::Batch batch;
    for (const Key* key : some) batch.Command({"EXISTS", key->name});
    const auto results = client_.Run(std::move(batch));
    for (size_t i = 0; i < some.size(); ++i) {
      const absl::StatusOr<sdk::Value> found =
          results.ok() ? (*results)[sdk::Slot<sdk::Value>{i}] : results.status();
      LAPSE_RETURN_IF_ERROR(Blame(found.status(), *some[i]));
      if (found.ok() && found->integer == 1) some[i]->Settle(KeyOutcome::kKept);
    }
    return absl::OkStatus();
  });
}

absl::Status Target::Write(std::span<Key> keys) {
  std::vector<Key*> small;
  for (Key& key : keys) {
    if (key.settled() || key.words.empty()) continue;
    if (BytesOf(key) <= kBatchBytes) {
      small.push_back(&key);
    } else {
      LAPSE_RETURN_IF_ERROR(WriteLarge(key));
    }
  }
  return InBatches(small, [&](std::span<Key* const> some) { return WriteSmall(some); });
}

absl::Status Target::WriteSmall(std::span<Key* const> keys) {
  sdk::Batch batch;
  std::vector<Slots> slots(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    AddWhole(NameDraft(), *keys[i], replace_, batch, slots[i]);
  }
  const auto results = client_.Run(std::move(batch));
  absl::Status status;
  for (size_t i = 0; i < keys.size(); ++i) status.Update(Settle(results, slots[i], *keys[i]));
  LAPSE_RETURN_IF_ERROR(status);
  if (std::ranges::none_of(keys,
                           [](const Key* key) { return key->outcome == KeyOutcome::kNoRoom; })) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError("the node is full; raise its maxmemory and run this again");
}

absl::Status Target::WriteLarge(Key& key) {
  const size_t length =
      key.type == &kStringType ? key.words.front().size() : key.words.size() / key.type->width;
  Draft draft(*this, key);
  LAPSE_RETURN_IF_ERROR(draft.Append());
  return draft.Finish(length);
}

}  // namespace lapse::cli
