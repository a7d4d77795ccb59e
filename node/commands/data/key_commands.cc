#include <array>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/glob.h"
#include "common/text.h"
#include "node/commands/data/families.h"
#include "node/commands/data/scan_options.h"
#include "node/exec/call.h"
#include "storage/keyspace/walks.h"

namespace lapse {
namespace {

void Del(Call& call) {
  int64_t removed = 0;
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    Item item = call.Find(i, Lookup::kPeek);
    if (!item) continue;
    call.Delete(item);
    ++removed;
  }
  call.reply.Integer(removed);
}

void DelIfEq(Call& call) {
  Item item = call.FindToWrite();
  if (!call.Expect(item, ValueType::kString)) return;
  const bool applies = item && item.string() == call.arguments[2];
  if (applies) call.Delete(item);
  call.reply.Boolean(applies);
}

template <Lookup kLookup>
void CountExisting(Call& call) {
  int64_t found = 0;
  for (size_t i = 1; i < call.arguments.size(); ++i) found += call.Find(i, kLookup) ? 1 : 0;
  call.reply.Integer(found);
}

void Type(Call& call) {
  const Item item = call.Find(1, Lookup::kInspect);
  call.reply.Status(item ? TypeName(item.type()) : "none");
}

void Keys(Call& call) {
  const Store& store = call.store();
  std::vector<std::string_view> keys;
  for (size_t stripe = 0; stripe < store.stripe_count(); ++stripe) {
    const DatabasePart* part = call.transaction->part(stripe, call.session.database);
    if (part == nullptr) continue;
    part->table().ForEach(store.HashesOf(stripe), [&](const Entry& entry) {
      if (GlobMatches(call.arguments[1], entry.key()) && call.transaction->Visible(entry)) {
        call.Collect(keys, entry.key());
      }
    });
  }
  if (!call.stopped()) call.ReplyStrings(keys);
}

void Scan(Call& call) {
  std::optional<uint64_t> cursor = CursorAt(call, 1);
  const std::optional<ScanOptions> options = cursor ? ParseScanOptions(call, {}) : std::nullopt;
  if (!options) return;
  std::vector<std::string_view> keys;
  cursor = ScanKeys(*call.transaction, call.session.database, *cursor, options->count,
                    [&](const Entry& entry) {
                      const std::string_view type = options->type_name;
                      if ((type.empty() || EqualsIgnoreCase(type, TypeName(entry.type()))) &&
                          GlobMatches(options->pattern, entry.key())) {
                        call.Collect(keys, entry.key());
                      }
                    });
  if (call.stopped() || !call.CheckStringsSize(keys)) return;
  call.reply.Array(2);
  call.reply.Bulk(absl::StrCat(*cursor));
  call.ReplyStrings(keys);
}

void RandomKey(Call& call) {
  const std::optional<std::string_view> key =
      PickRandomKey(*call.transaction, call.session.database);
  if (!key) return call.reply.Nil();
  call.ReplyBulk(*key);
}

void DbSize(Call& call) { call.reply.Count(CountKeys(*call.transaction, call.session.database)); }

// Either way the keys vanish at once, and their memory is freed in the background.
bool CheckFlushMode(const Call& call) {
  const size_t count = call.arguments.size();
  const bool legal = count == 1 || (count == 2 && (call.Is(1, "sync") || call.Is(1, "async")));
  return legal || call.Deny(kSyntaxError);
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

std::optional<int64_t> SwappedAt(const Call& call, size_t index, std::string_view error) {
  const std::optional<int64_t> database = call.IntegerAt(index, INT32_MIN, error);
  return database > INT32_MAX ? call.Refuse(error) : database;
}

void SwapDb(Call& call) {
  const std::optional<int64_t> first = SwappedAt(call, 1, "ERR invalid first DB index");
  if (!first) return;
  const std::optional<int64_t> second = SwappedAt(call, 2, "ERR invalid second DB index");
  if (!second || !call.DatabaseAt(1) || !call.DatabaseAt(2)) return;
  if (*first != *second) call.transaction->SwapDatabases(*first, *second);
  call.reply.Ok();
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kKeyCommands = std::to_array<Command>({
    {"del", -2, kWrite, kAll, Del, "key...", "Removes keys, and returns how many there were."},
    {"unlink", -2, kWrite, kAll, Del, "key...",
     "The same as DEL: both free large values in the background.", kFast},
    {"delifeq", 3, kWrite, kFirst, DelIfEq, "key value", "Removes the key if it holds the value.",
     kFast},
    {"exists", -2, kRead, kAll, CountExisting<Lookup::kInspect>, "key...",
     "Returns how many of the keys exist.", kFast},
    {"touch", -2, kRead, kAll, CountExisting<Lookup::kRead>, "key...",
     "EXISTS that counts as a use.", kFast},
    {"type", 2, kRead, kFirst, Type, "key",
     "Returns `string`, `hash`, `list`, `set`, `zset` or `none`.", kFast},
    {"keys", 2, kRead, kKeyspace, Keys, "pattern",
     "Lists the keys that match. Every other command waits meanwhile, so prefer SCAN.", kDangerous},
    {"scan", -2, kRead, kKeyspace, Scan, "cursor [MATCH pattern] [COUNT n] [TYPE type]",
     "Lists keys a page at a time. A key that exists throughout comes exactly once."},
    {"randomkey", 1, kRead, kKeyspace, RandomKey, "", "Returns some key, or nil."},
    {"dbsize", 1, kRead, kKeyspace, DbSize, "", "Counts the database's keys, due ones included.",
     kFast},
    {"flushdb", -1, kWrite, kKeyspace, FlushDb, "[SYNC|ASYNC]", "Empties the database.",
     kDangerous},
    {"flushall", -1, kWrite, kKeyspace, FlushAll, "[SYNC|ASYNC]", "Empties every database.",
     kDangerous},
    {"swapdb", 3, kWrite, kKeyspace, SwapDb, "database database",
     "Exchanges the keys of two databases, in constant time.", kFast | kDangerous},
});

}  // namespace

std::span<const Command> KeyCommands() { return kKeyCommands; }

}  // namespace lapse
