// Commands that move a value of any type, or tell about it.

#include <algorithm>
#include <array>
#include <optional>

#include "node/commands/data/families.h"
#include "node/exec/call.h"

namespace lapse {
namespace {

constexpr std::string_view kSameKey = "ERR source and destination objects are the same";

void Transfer(const Call& call, Item& source, Item& target, std::string_view from_event,
              std::string_view to_event) {
  call.transaction->Rename(source, target);
  call.Announce(EventClass::kGeneric, from_event, source);
  call.Announce(EventClass::kGeneric, to_event, target);
}

template <bool kReplaces>
void Rename(Call& call) {
  Item source = call.FindToWrite(1);
  if (!source) return call.Fail(kNoSuchKey);
  Item target = call.FindToWrite(2);
  const bool moves = source.key() != target.key() && (kReplaces || !target);
  if (moves) Transfer(call, source, target, "rename_from", "rename_to");
  kReplaces ? call.reply.Ok() : call.reply.Boolean(moves);
}

void Move(Call& call) {
  const std::optional<uint32_t> database = call.DatabaseAt(2);
  if (!database) return;
  if (*database == call.session.database) return call.Fail(kSameKey);
  Item source = call.FindToWrite();
  if (!source) return call.reply.Boolean(false);
  Item target = call.transaction->Find(*database, source.key(), Lookup::kWrite);
  const bool moves = !target;
  if (moves) Transfer(call, source, target, "move_from", "move_to");
  call.reply.Boolean(moves);
}

// A copy shares its value, but a restart or a new replica needs room for it in full. So a large one
// must fit in the limit, unless eviction is sure to bring the data back within it.
bool CheckRoomForCopy(const Call& call, const Item& source, const Item& target) {
  constexpr size_t kSmallShareOfLimit = 16;
  const EvictionPolicy policy = call.transaction->eviction().policy;
  if (policy.order != EvictionPolicy::Order::kNone && !policy.volatile_only) return true;
  const size_t limit = call.store().limit().bytes();
  const size_t used = call.store().used_bytes() + call.transaction->added_bytes();
  const size_t growth =
      source.memory_bytes() - std::min(source.memory_bytes(), target.memory_bytes());
  return growth <= limit / kSmallShareOfLimit || used + growth <= limit || call.Deny(kOutOfMemory);
}

void Copy(Call& call) {
  std::optional<uint32_t> database = call.session.database;
  bool replaces = false;
  for (size_t i = 3; i < call.arguments.size() && database; ++i) {
    if (call.Is(i, "replace")) {
      replaces = true;
    } else if (call.Is(i, "db") && i + 1 < call.arguments.size()) {
      database = call.DatabaseAt(++i);
    } else {
      return call.Fail(kSyntaxError);
    }
  }
  if (!database) return;
  if (*database == call.session.database && call.arguments[1] == call.arguments[2]) {
    return call.Fail(kSameKey);
  }
  const Item source = call.Read();
  if (!source) return call.reply.Boolean(false);
  Item target = call.transaction->Find(*database, call.arguments[2], Lookup::kWrite);
  const bool copies = replaces || !target;
  if (copies) {
    if (!CheckRoomForCopy(call, source, target)) return;
    call.transaction->PutCopy(target, source);
    call.Announce(EventClass::kGeneric, "copy_to", target);
  }
  call.reply.Boolean(copies);
}

// Redis's names for the nearest thing, since tools look for those.
void ObjectEncoding(const Call& call, const Item& item) {
  constexpr std::array kBoxed{"raw", "hashtable", "hashtable", "quicklist", "skiplist", "stream"};
  if (item.boxed()) return call.reply.Bulk(kBoxed.at(static_cast<size_t>(item.type())));
  call.reply.Bulk(item.type() == ValueType::kString ? "embstr" : "listpack");
}

void FailUntracked(const Call& call, std::string_view error) {
  call.Fail(std::string(error) +
            " Please note that when switching between policies at runtime LRU and LFU data will "
            "take some time to adjust.");
}

void ObjectIdleTime(const Call& call, const Item& item) {
  const EvictionPolicy policy = call.transaction->eviction().policy;
  if (policy.marks_are_times()) {
    return call.reply.Count(call.store().use_clock().IdleMs(item.mark()) / 1000);
  }
  if (policy.order == EvictionPolicy::Order::kAdaptive) {
    return call.Fail("ERR An adaptive maxmemory policy is selected, idle time not tracked.");
  }
  FailUntracked(call, "ERR An LFU maxmemory policy is selected, idle time not tracked.");
}

void ObjectFreq(const Call& call, const Item& item) {
  const EvictionSettings& settings = call.transaction->eviction();
  if (settings.policy.order == EvictionPolicy::Order::kLfu) {
    return call.reply.Count(
        call.store().use_clock().Frequency(item.mark(), settings.lfu_decay_minutes));
  }
  FailUntracked(call, "ERR An LFU maxmemory policy is not selected, access frequency not tracked.");
}

void ObjectRefCount(const Call& call, const Item& /*item*/) { call.reply.Integer(1); }

template <void (*kTell)(const Call&, const Item&)>
void Inspect(const Call& call) {
  const Item item = call.Find(2, Lookup::kInspect);
  item ? kTell(call, item) : call.reply.Nil();
}

constexpr auto kObjectSubcommands = std::to_array<Subcommand>({
    {"encoding", 3, 3, Inspect<ObjectEncoding>, "key: says how the value is stored."},
    {"idletime", 3, 3, Inspect<ObjectIdleTime>, "key: returns the seconds since its last use."},
    {"freq", 3, 3, Inspect<ObjectFreq>, "key: returns its counter under an LFU policy."},
    {"refcount", 3, 3, Inspect<ObjectRefCount>, "key: returns 1."},
});

// The figure is exact, so there is nothing to sample.
void MemoryUsage(const Call& call) {
  for (size_t i = 3; i < call.arguments.size(); i += 2) {
    if (!call.Is(i, "samples") || i + 1 == call.arguments.size()) return call.Fail(kSyntaxError);
    const std::optional<int64_t> samples = call.IntegerAt(i + 1);
    if (!samples) return;
    if (*samples < 0) return call.Fail(kSyntaxError);
  }
  const Item item = call.Find(2, Lookup::kPeek);
  constexpr size_t kCellBytes = sizeof(Bucket) / Bucket::kCells;
  item ? call.reply.Count(item.memory_bytes() + kCellBytes) : call.reply.Nil();
}

constexpr auto kMemorySubcommands = std::to_array<Subcommand>({
    {"usage", 3, SIZE_MAX, MemoryUsage, "key [SAMPLES n]: returns the bytes that it takes."},
});

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kValueCommands = std::to_array<Command>({
    {"rename", 3, kWrite, kFirstTwo, Rename<true>, "source target",
     "Moves a value and its deadline to another key, in constant time."},
    {"renamenx", 3, kWrite, kFirstTwo, Rename<false>, "source target",
     "RENAME, if the target is missing.", kFast},
    {"move", 3, kWrite, kFirst, Move, "key database", "RENAMENX to another database.", kFast},
    {"copy", -3, kGrow, kSourceAndSecond, Copy, "source target [DB database] [REPLACE]",
     "Copies a value and its deadline, in constant time."},
    {"object", -2, kRead, kSecond, BySubcommand, "ENCODING|IDLETIME|FREQ|REFCOUNT key",
     "Tells how a key is stored and used, without using it.", 0, Command::Group::kGeneric,
     kObjectSubcommands},
    {"memory", -2, kRead, kSecond, BySubcommand, "USAGE key [SAMPLES n]",
     "Returns the key's share of `used_memory`.", 0, Command::Group::kServer, kMemorySubcommands},
});

}  // namespace

std::span<const Command> ValueCommands() { return kValueCommands; }

}  // namespace lapse
