#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/commands/command.h"
#include "node/glob.h"
#include "node/node.h"

namespace lapse {
namespace {

void Del(Call& call) {
  int64_t removed = 0;
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    Item item = call.FindToWrite(i);
    if (!item) continue;
    call.transaction->Erase(item);
    ++removed;
  }
  call.reply.Integer(removed);
}

void DelIfEq(Call& call) {
  Item item = call.FindToWrite();
  const bool applies = item && item.string() == call.arguments[2];
  if (applies) call.transaction->Erase(item);
  call.reply.Boolean(applies);
}

void Exists(Call& call) {
  int64_t found = 0;
  for (size_t i = 1; i < call.arguments.size(); ++i) found += call.Read(i) ? 1 : 0;
  call.reply.Integer(found);
}

void Type(Call& call) { call.reply.Status(call.Read() ? "string" : "none"); }

template <typename Strings>
size_t TotalBytes(const Strings& strings) {
  size_t bytes = 0;
  for (const auto& string : strings) bytes += string.size();
  return bytes;
}

void Keys(Call& call) {
  const Store& store = call.node.store();
  std::vector<std::string_view> keys;
  for (size_t stripe = 0; stripe < store.stripe_count(); ++stripe) {
    const Shard* shard = call.transaction->shard(stripe, call.session.database);
    if (shard == nullptr) continue;
    shard->table().ForEach(store.HashesOf(stripe), [&](const Entry& entry) {
      if (GlobMatches(call.arguments[1], entry.key()) && call.transaction->Visible(entry)) {
        keys.push_back(entry.key());
      }
    });
  }
  if (!call.CheckReplySize(TotalBytes(keys))) return;
  call.reply.Array(keys.size());
  for (const std::string_view key : keys) call.reply.Bulk(key);
}

struct ScanOptions {
  std::string_view pattern = "*";
  size_t count = 10;
  bool wants_strings = true;
};

std::optional<ScanOptions> ParseScanOptions(const Call& call) {
  constexpr std::array kTypes{"string", "list", "set", "zset", "hash", "stream"};
  constexpr size_t kBytesShown = 128;
  ScanOptions options;
  for (size_t i = 2; i < call.arguments.size(); i += 2) {
    const bool has_value = i + 1 < call.arguments.size();
    std::string error;
    if (has_value && call.Is(i, "match")) {
      options.pattern = call.arguments[i + 1];
    } else if (has_value && call.Is(i, "count")) {
      const std::optional<int64_t> count = call.IntegerAt(i + 1);
      if (!count) return std::nullopt;
      if (*count < 1) error = kSyntaxError;
      options.count = *count;
    } else if (has_value && call.Is(i, "type")) {
      options.wants_strings = call.Is(i + 1, "string");
      if (std::none_of(kTypes.begin(), kTypes.end(),
                       [&](const char* type) { return call.Is(i + 1, type); })) {
        error = absl::StrCat("ERR unknown type name '",
                             ToAbsl(call.arguments[i + 1].substr(0, kBytesShown)), "'");
      }
    } else {
      error = kSyntaxError;
    }
    if (!error.empty()) {
      call.Fail(error);
      return std::nullopt;
    }
  }
  return options;
}

void Scan(Call& call) {
  const std::string_view text = call.arguments[1];
  uint64_t cursor = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), cursor);
  if (error != std::errc() || end != text.end()) return call.Fail("ERR invalid cursor");
  const std::optional<ScanOptions> options = ParseScanOptions(call);
  if (!options) return;
  // Copied, because expiring one key may move another.
  std::vector<std::string> keys;
  cursor = call.transaction->Scan(
      call.session.database, cursor, options->count, [&](const Entry& entry) {
        if (options->wants_strings && GlobMatches(options->pattern, entry.key())) {
          keys.emplace_back(entry.key());
        }
      });
  if (!call.CheckReplySize(TotalBytes(keys))) return;
  call.reply.Array(2);
  call.reply.Bulk(absl::StrCat(cursor));
  call.reply.Array(keys.size());
  for (const std::string& key : keys) call.reply.Bulk(key);
}

void RandomKey(Call& call) {
  const std::optional<std::string_view> key = call.transaction->RandomKey(call.session.database);
  if (!key) return call.reply.Nil();
  if (call.CheckReplySize(key->size())) call.reply.Bulk(*key);
}

void DbSize(Call& call) {
  call.reply.Integer(static_cast<int64_t>(call.transaction->KeyCount(call.session.database)));
}

// Either way the keys vanish at once, and their memory is freed in the background.
bool CheckFlushMode(const Call& call) {
  const size_t count = call.arguments.size();
  const bool legal = count == 1 || (count == 2 && (call.Is(1, "sync") || call.Is(1, "async")));
  if (!legal) call.Fail(kSyntaxError);
  return legal;
}

void FlushDb(Call& call) {
  if (!CheckFlushMode(call)) return;
  call.transaction->FlushDatabase(call.session.database);
  call.reply.Ok();
}

void FlushAll(Call& call) {
  if (!CheckFlushMode(call)) return;
  call.transaction->FlushAll();
  call.reply.Ok();
}

using enum Command::Access;
using enum Command::Keys;

constexpr auto kCommands = std::to_array<Command>({
    {"del", -2, kWrite, kAll, Del, "key...", "Removes keys, and returns how many there were."},
    {"unlink", -2, kWrite, kAll, Del, "key...",
     "The same as DEL: both free large values in the background."},
    {"delifeq", 3, kWrite, kFirst, DelIfEq, "key value", "Removes the key if it holds the value."},
    {"exists", -2, kRead, kAll, Exists, "key...", "Returns how many of the keys exist."},
    {"type", 2, kRead, kFirst, Type, "key", "Returns `string` or `none`."},
    {"keys", 2, kRead, kKeyspace, Keys, "pattern",
     "Lists the keys that match. Every other command waits meanwhile, so prefer SCAN."},
    {"scan", -2, kRead, kKeyspace, Scan, "cursor [MATCH pattern] [COUNT n] [TYPE type]",
     "Lists keys a page at a time. A key that exists throughout comes exactly once."},
    {"randomkey", 1, kRead, kKeyspace, RandomKey, "", "Returns some key, or nil."},
    {"dbsize", 1, kRead, kKeyspace, DbSize, "", "Counts the database's keys, due ones included."},
    {"flushdb", -1, kWrite, kKeyspace, FlushDb, "[SYNC|ASYNC]", "Empties the database."},
    {"flushall", -1, kWrite, kKeyspace, FlushAll, "[SYNC|ASYNC]", "Empties every database."},
});

}  // namespace

std::span<const Command> KeyCommands() { return kCommands; }

}  // namespace lapse
