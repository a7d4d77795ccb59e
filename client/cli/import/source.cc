#include "client/cli/import/source.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

using ReplyKind = RedisReply::Kind;

constexpr const char* kKeysPerPage = "1000";
// What is kept of the replies to one request, however wrong the estimates were.
constexpr size_t kMostReplyBytes = 2 * Source::kMostWholeBytes;
constexpr int64_t kMostWholeMembers = 100'000;
constexpr size_t kPieceBytes = size_t{1} << 20;
constexpr int64_t kFirstPieceMembers = 16;
constexpr int64_t kMostPieceMembers = 4096;
// For a source that does not allow MEMORY USAGE.
constexpr size_t kAssumedKeyBytes = size_t{16} << 10;
// MULTI, the read, the deadline and EXEC.
constexpr size_t kTransactionCommands = 4;
constexpr int64_t kNoDeadline = -1;
constexpr int64_t kMissing = -2;

// An error may go on to quote the request.
std::string WithoutQuotes(const std::string& error) {
  return error.substr(0, error.find_first_of("'`\""));
}

// `from` is a cursor or an index.
RedisCommand ReadCommand(const Key& key, const std::string& from, int64_t count) {
  if (key.type->scans) return {key.type->read, key.name, from, "COUNT", absl::StrCat(count)};
  RedisCommand command{key.type->read, key.name, from,
                       absl::StrCat(ParseInteger(from).value_or(0) + count - 1)};
  if (key.type == &kSortedSetType) command.emplace_back("WITHSCORES");
  return command;
}

int64_t MostWholeItems(const Key& key) {
  return key.type == &kStringType ? Source::kMostWholeBytes : kMostWholeMembers;
}

// Moves the reply to ReadCommand into `key.words`, and returns the next `from`, or "0" at the end.
std::string TakePiece(RedisReply& reply, const std::string& from, int64_t count, Key& key) {
  key.words.clear();
  if (key.type->scans) reply.items.resize(2);
  for (RedisReply& item : (key.type->scans ? reply.items[1] : reply).items) {
    key.words.push_back(std::move(item.text));
  }
  if (key.type->scans) return reply.items[0].text;
  int64_t taken = std::ssize(key.words) / key.type->width;
  if (key.type == &kStringType) {
    taken = std::ssize(reply.text);
    key.words.push_back(std::move(reply.text));
  } else if (key.type == &kSortedSetType) {
    for (int64_t i = 0; i < taken; ++i) key.words[2 * i].swap(key.words[(2 * i) + 1]);
  }
  return taken < count ? "0" : absl::StrCat(ParseInteger(from).value_or(0) + taken);
}

int64_t NextPieceCount(const Key& key, int64_t count) {
  if (key.type == &kStringType) return count;
  size_t bytes = 1;
  for (const std::string& word : key.words) bytes += word.size();
  return std::clamp<int64_t>(count * kPieceBytes / bytes, 1,
                             std::min(2 * count, kMostPieceMembers));
}

void SetType(const std::string& name, Key& key) {
  const auto* found = std::ranges::find(kKeyTypes, name, &KeyType::name);
  if (found != kKeyTypes.end()) {
    key.type = *found;
  } else if (name == "none") {
    key.Settle(KeyOutcome::kGone);
  } else {
    name == "stream" ? key.Settle(KeyOutcome::kStream) : key.Settle(KeyOutcome::kModuleType, name);
  }
}

}  // namespace

absl::StatusOr<Source> Source::Connect(const RedisEndpoint& endpoint, absl::Duration timeout) {
  LAPSE_ASSIGN_OR_RETURN(RedisConnection connection, RedisConnection::Open(endpoint, timeout));
  Source source(std::move(connection), endpoint.address());
  LAPSE_RETURN_IF_ERROR(source.LogIn(endpoint));
  // Any of these may be refused. NO-TOUCH keeps the reads out of the source's LRU, and READONLY
  // lets a replica in a cluster answer.
  LAPSE_ASSIGN_OR_RETURN(const auto replies,
                         source.connection_.Run({{"PEXPIRETIME", ""},
                                                 {"CLIENT", "SETNAME", "lapse-import"},
                                                 {"CLIENT", "NO-TOUCH", "ON"},
                                                 {"READONLY"}}));
  source.tells_deadlines_ = !replies.front().text.starts_with("ERR unknown command");
  return source;
}

absl::Status Source::LogIn(const RedisEndpoint& endpoint) {
  // Alone, since a source that is full or protected answers once and hangs up.
  RedisCommand command{"PING"};
  if (!endpoint.password.empty()) command = {"AUTH", endpoint.password};
  if (!endpoint.user.empty()) command = {"AUTH", endpoint.user, endpoint.password};
  LAPSE_ASSIGN_OR_RETURN(const auto replies, connection_.Run({command}));
  const std::string& error = replies.front().text;
  const bool needs_none = absl::StrContains(error, "without any password configured") ||
                          absl::StrContains(error, "no password is set");
  if (!replies.front().failed() || needs_none || error.starts_with("NOPERM")) {
    return absl::OkStatus();
  }
  if (error.starts_with("WRONGPASS") || error.starts_with("ERR invalid password")) {
    return absl::UnauthenticatedError(absl::StrCat(
        "the source ", address_, " refused the user or the password",
        endpoint.user.empty() ? "; for another user than default, write USER:PASSWORD@HOST" : ""));
  }
  return Refusal(WithoutQuotes(error));
}

absl::Status Source::Refusal(const std::string& error) const {
  const std::string source = "the source " + address_;
  if (error.starts_with("NOAUTH")) {
    return absl::UnauthenticatedError(source +
                                      " needs a password; put it in the URL or in REDISCLI_AUTH");
  }
  auto code = absl::StatusCode::kFailedPrecondition;
  if (error.starts_with("NOPERM") || error.starts_with("DENIED")) {
    code = absl::StatusCode::kUnauthenticated;
  }
  for (const char* passing : {"LOADING", "MASTERDOWN", "BUSY", "CLUSTERDOWN", "ERR max number"}) {
    if (error.starts_with(passing)) code = absl::StatusCode::kUnavailable;
  }
  return {code, absl::StrCat(source, " refused: ", error)};
}

absl::StatusOr<RedisReply> Source::Ask(const RedisCommand& command) {
  LAPSE_ASSIGN_OR_RETURN(auto replies, connection_.Run({command}));
  if (replies.front().failed()) return Refusal(replies.front().text);
  return std::move(replies.front());
}

absl::Status Source::Check(const RedisReply& reply, Key& key) const {
  if (key.settled()) return absl::OkStatus();
  if (!reply.failed()) {
    const auto item = std::ranges::find_if(reply.items, &RedisReply::failed);
    return item == reply.items.end() ? absl::OkStatus() : Check(*item, key);
  }
  const std::string& error = reply.text;
  if (error.starts_with("WRONGTYPE")) {
    key.Settle(KeyOutcome::kChanging);
  } else if (error.starts_with("MOVED") || error.starts_with("ASK") ||
             (error.starts_with("NOPERM") && !absl::StrContains(error, "to run the"))) {
    key.Settle(KeyOutcome::kUnreadable, error);
  } else {
    return Refusal(error);
  }
  return absl::OkStatus();
}

absl::StatusOr<Info> Source::ReadInfo(const char* section) {
  LAPSE_ASSIGN_OR_RETURN(const RedisReply reply, Ask({"INFO", section}));
  return Info(reply.text);
}

absl::StatusOr<std::map<uint32_t, int64_t>> Source::ListDatabases() {
  LAPSE_ASSIGN_OR_RETURN(const Info keyspace, ReadInfo("keyspace"));
  std::map<uint32_t, int64_t> databases;
  for (const auto& [name, line] : keyspace.fields) {
    if (!name.starts_with("db")) continue;
    const Info counts(line, ",", '=');
    databases[ParseInteger(name.substr(2)).value_or(0)] = counts.Number("keys");
    // Redis's name, and Valkey's.
    if (counts.Number("subexpiry") > 0 || counts.Number("keys_with_volatile_items") > 0) {
      has_field_deadlines_ = true;
    }
  }
  return databases;
}

absl::Status Source::Select(uint32_t database) {
  cursor_ = "0";
  if (std::exchange(database_, database) == database) return absl::OkStatus();
  return Ask({"SELECT", absl::StrCat(database)}).status();
}

absl::StatusOr<std::optional<std::vector<Key>>> Source::NextKeys() {
  if (!cursor_.has_value()) return std::nullopt;
  LAPSE_ASSIGN_OR_RETURN(RedisReply page, Ask({"SCAN", *cursor_, "COUNT", kKeysPerPage}));
  if (page.items.size() != 2) return Refusal("its reply to SCAN is not a page of keys");
  cursor_ = page.items[0].text;
  if (cursor_ == "0") cursor_.reset();
  std::vector<Key> keys;
  keys.reserve(page.items[1].items.size());
  for (RedisReply& name : page.items[1].items) keys.push_back({.name = std::move(name.text)});
  return keys;
}

absl::Status Source::Describe(std::span<Key> keys) {
  std::vector<RedisCommand> commands;
  for (const Key& key : keys) {
    if (key.settled()) continue;
    commands.push_back({"TYPE", key.name});
    commands.push_back({"MEMORY", "USAGE", key.name});
  }
  LAPSE_ASSIGN_OR_RETURN(const auto replies, connection_.Run(commands));
  auto reply = replies.begin();
  for (Key& key : keys) {
    if (key.settled()) continue;
    const RedisReply& type = *reply++;
    const RedisReply& usage = *reply++;
    LAPSE_RETURN_IF_ERROR(Check(type, key));
    if (!key.settled()) SetType(type.text, key);
    key.bytes = usage.kind == ReplyKind::kInteger ? usage.integer : kAssumedKeyBytes;
  }
  // A field may have got the first deadline since the last page.
  const bool has_hash = std::ranges::count(keys, &kHashType, &Key::type) > 0;
  return has_hash && !has_field_deadlines_ ? ListDatabases().status() : absl::OkStatus();
}

void Source::AddTransaction(RedisCommand read, const Key& key,
                            std::vector<RedisCommand>& commands) const {
  commands.push_back({"MULTI"});
  commands.push_back(std::move(read));
  // Last, since an old Redis can expire a key inside a transaction.
  commands.push_back({tells_deadlines_ ? "PEXPIRETIME" : "PTTL", key.name});
  commands.push_back({"EXEC"});
}

absl::StatusOr<RedisReply> Source::TakeTransaction(std::span<RedisReply> replies,
                                                   absl::Time sent_at, Key& key) const {
  for (const RedisReply& reply : replies) LAPSE_RETURN_IF_ERROR(Check(reply, key));
  if (key.settled()) return RedisReply();
  RedisReply& results = replies.back();
  if (results.items.size() != 2) {  // A watched key was written.
    key.Settle(KeyOutcome::kChanging);
    return RedisReply();
  }
  const int64_t time_ms = results.items[1].integer;
  key.deadline_unix_ms.reset();
  if (time_ms == kMissing) {
    key.Settle(KeyOutcome::kGone);
  } else if (time_ms != kNoDeadline) {
    const int64_t base_ms = tells_deadlines_ ? 0 : absl::ToUnixMillis(sent_at);
    key.deadline_unix_ms = base_ms + std::min(time_ms, INT64_MAX - base_ms);
  }
  results.items[0].cut = results.cut;
  return std::move(results.items[0]);
}

absl::Status Source::ReadWhole(std::span<Key> keys) {
  std::vector<RedisCommand> commands;
  for (const Key& key : keys) {
    if (!key.settled()) AddTransaction(ReadCommand(key, "0", MostWholeItems(key)), key, commands);
  }
  const absl::Time sent_at = absl::Now();
  LAPSE_ASSIGN_OR_RETURN(auto replies, connection_.Run(commands, kMostReplyBytes));
  std::span<RedisReply> rest(replies);
  for (Key& key : keys) {
    if (key.settled()) continue;
    LAPSE_ASSIGN_OR_RETURN(RedisReply value,
                           TakeTransaction(rest.first(kTransactionCommands), sent_at, key));
    rest = rest.subspan(kTransactionCommands);
    if (key.settled() || value.cut) continue;
    if (TakePiece(value, "0", MostWholeItems(key), key) != "0") key.words.clear();
  }
  return CheckFieldDeadlines(keys);
}

absl::StatusOr<int64_t> Source::ReadInPieces(Key& key, absl::FunctionRef<absl::Status()> take) {
  const RedisCommand count{key.type->count, key.name};
  LAPSE_ASSIGN_OR_RETURN(const auto start, connection_.Run({{"WATCH", key.name}, count}));
  for (const RedisReply& reply : start) LAPSE_RETURN_IF_ERROR(Check(reply, key));
  const int64_t length = start.back().integer;
  LAPSE_RETURN_IF_ERROR(ReadPieces(key, length, take));
  if (key.settled()) {
    LAPSE_RETURN_IF_ERROR(Ask({"UNWATCH"}).status());
    return 0;
  }
  std::vector<RedisCommand> commands;
  AddTransaction(count, key, commands);
  const absl::Time sent_at = absl::Now();
  LAPSE_ASSIGN_OR_RETURN(auto end, connection_.Run(commands));
  LAPSE_RETURN_IF_ERROR(TakeTransaction(end, sent_at, key).status());
  return length;
}

absl::Status Source::ReadPieces(Key& key, int64_t length, absl::FunctionRef<absl::Status()> take) {
  std::string from = "0";
  int64_t count = key.type == &kStringType ? kPieceBytes : kFirstPieceMembers;
  while (!key.settled()) {
    LAPSE_ASSIGN_OR_RETURN(
        auto replies, connection_.Run({ReadCommand(key, from, count), {key.type->count, key.name}},
                                      count == 1 ? SIZE_MAX : kMostReplyBytes));
    for (const RedisReply& reply : replies) LAPSE_RETURN_IF_ERROR(Check(reply, key));
    // WATCH would tell only at the end, which a growing value may never reach.
    if (!key.settled() && replies.back().integer != length) key.Settle(KeyOutcome::kChanging);
    if (key.settled()) break;
    if (replies.front().cut) {
      count = std::max<int64_t>(count / 16, 1);
      continue;
    }
    from = TakePiece(replies.front(), from, count, key);
    count = NextPieceCount(key, count);
    LAPSE_RETURN_IF_ERROR(CheckFieldDeadlines({&key, 1}));
    if (!key.settled()) LAPSE_RETURN_IF_ERROR(take());
    if (from == "0") break;
  }
  return absl::OkStatus();
}

absl::Status Source::CheckFieldDeadlines(std::span<Key> keys) {
  if (!has_field_deadlines_) return absl::OkStatus();
  std::vector<Key*> hashes;
  std::vector<RedisCommand> commands;
  for (Key& key : keys) {
    if (key.settled() || key.type != &kHashType || key.words.empty()) continue;
    hashes.push_back(&key);
    commands.push_back({"HPTTL", key.name, "FIELDS", absl::StrCat(key.words.size() / 2)});
    for (size_t i = 0; i < key.words.size(); i += 2) commands.back().push_back(key.words[i]);
  }
  LAPSE_ASSIGN_OR_RETURN(const auto replies, connection_.Run(commands));
  for (size_t i = 0; i < hashes.size(); ++i) {
    Key& key = *hashes[i];
    LAPSE_RETURN_IF_ERROR(Check(replies[i], key));
    for (const RedisReply& field : replies[i].items) {
      if (field.integer >= 0) key.Settle(KeyOutcome::kFieldDeadlines);
      // It may have had a deadline, which has just passed.
      if (field.integer == kMissing && !key.settled()) key.Settle(KeyOutcome::kChanging);
    }
  }
  return absl::OkStatus();
}

}  // namespace lapse::cli
