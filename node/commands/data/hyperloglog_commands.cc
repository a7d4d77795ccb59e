#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "node/commands/data/families.h"
#include "node/commands/data/hyperloglog.h"
#include "node/core/core.h"

namespace lapse {
namespace {

constexpr std::string_view kDamagedCounter = "INVALIDOBJ Corrupted HLL object detected";

// It is empty for a missing key.
std::optional<std::string_view> CounterIn(const Call& call, const Item& item) {
  if (!call.Expect(item, ValueType::kString)) return std::nullopt;
  if (!item) return "";
  if (!item.string().paged() && hyperloglog::IsValid(item.string().flat())) {
    return item.string().flat();
  }
  call.Fail(
      {v1::ERROR_REASON_WRONG_TYPE, "WRONGTYPE Key is not a valid HyperLogLog string value."});
  return std::nullopt;
}

// It logs only the part that differs, so most additions cost a few bytes.
void SaveCounter(const Call& call, Item& item, std::string& value) {
  constexpr size_t kHeaderEnd = hyperloglog::kHeaderBytes;
  hyperloglog::DropSavedCount(value);
  const std::string_view old = item.string().flat();
  if (!item || value.size() < old.size() ||
      hyperloglog::IsDense(old) != hyperloglog::IsDense(value)) {
    call.transaction->PutString(item, value, item.deadline_ms());
  } else {
    const bool had_count = hyperloglog::SavedCount(old).has_value();
    const size_t begin =
        std::mismatch(old.begin() + kHeaderEnd, old.end(), value.begin() + kHeaderEnd).first -
        old.begin();
    size_t end = value.size();
    if (end == old.size()) {
      end = old.rend() - std::mismatch(old.rbegin(), old.rend(), value.rbegin()).first;
    }
    if (begin < end) call.transaction->Patch(item, begin, value.substr(begin, end - begin));
    if (had_count) call.transaction->Patch(item, kHeaderEnd - 1, value.substr(kHeaderEnd - 1, 1));
    call.transaction->NoteWrite(item);
  }
  call.Announce(EventClass::kString, "pfadd", item);
}

void PfAdd(Call& call) {
  Item item = call.FindToWrite();
  const std::optional<std::string_view> old = CounterIn(call, item);
  if (!old) return;
  // It is copied only when it changes, which a large count seldom does.
  std::string value = item ? "" : hyperloglog::Empty();
  bool changed = !item;
  for (const std::string_view element : call.arguments.subspan(2)) {
    const hyperloglog::Hit hit = hyperloglog::HitOf(element);
    if (value.empty() && hyperloglog::IsDense(*old) && hyperloglog::Covers(*old, hit)) continue;
    if (value.empty()) value = *old;
    const std::optional<bool> raised = hyperloglog::Raise(value, hit);
    if (!raised) return call.Fail(kDamagedCounter);
    changed = changed || *raised;
  }
  if (changed) SaveCounter(call, item, value);
  call.reply.Boolean(changed);
}

// Merges all the keys, and says whether any is dense.
std::optional<bool> MergeCounters(const Call& call, hyperloglog::Registers& registers) {
  bool dense = false;
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    const std::optional<std::string_view> value = CounterIn(call, call.Read(i));
    if (!value) return std::nullopt;
    if (value->empty()) continue;
    if (!hyperloglog::MergeInto(*value, registers)) return call.Refuse(kDamagedCounter);
    dense = dense || hyperloglog::IsDense(*value);
  }
  return dense;
}

void PfCount(Call& call) {
  hyperloglog::Registers registers;
  if (call.arguments.size() > 2) {
    registers.fill(0);
    if (MergeCounters(call, registers).has_value()) {
      call.reply.Count(hyperloglog::Estimate(registers));
    }
    return;
  }
  Item item = call.Read();
  const std::optional<std::string_view> value = CounterIn(call, item);
  if (!value) return;
  if (const std::optional<uint64_t> saved = item ? hyperloglog::SavedCount(*value) : 0) {
    return call.reply.Count(*saved);
  }
  registers.fill(0);
  if (!hyperloglog::MergeInto(*value, registers)) return call.Fail(kDamagedCounter);
  const uint64_t count = hyperloglog::Estimate(registers);
  // As with a key that a read expires, the reply does not depend on this being kept.
  if (call.store().takes_writes() && !call.core.log().throttle().full()) {
    call.transaction->Patch(item, hyperloglog::kCountOffset,
                            {reinterpret_cast<const char*>(&count), sizeof count});
  }
  call.reply.Count(count);
}

void PfMerge(Call& call) {
  hyperloglog::Registers registers{};
  const std::optional<bool> dense = MergeCounters(call, registers);
  if (!dense) return;
  Item item = call.Find(1, Lookup::kPeek);
  std::string value = item ? std::string(item.string().flat()) : hyperloglog::Empty();
  if (*dense) hyperloglog::MakeDense(value);
  for (size_t index = 0; index < registers.size(); ++index) {
    if (registers[index] > 0) hyperloglog::Raise(value, {index, registers[index]});
  }
  SaveCounter(call, item, value);
  call.reply.Ok();
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kHyperLogLogCommands = std::to_array<Command>({
    {"pfadd", -2, kGrow, kFirst, PfAdd, "key [element...]",
     "Counts elements, and says whether the estimate may have changed.", kFast},
    {"pfcount", -2, kRead, kAll, PfCount, "key...",
     "Estimates how many different elements the keys have counted, with a standard error of "
     "0.81%."},
    {"pfmerge", -2, kGrow, kFirstAndSources, PfMerge, "target [key...]",
     "Adds what the keys have counted to the target."},
});

}  // namespace

std::span<const Command> HyperLogLogCommands() { return kHyperLogLogCommands; }

}  // namespace lapse
