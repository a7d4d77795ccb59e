// How a Transaction takes its changes back.

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "common/check.h"
#include "storage/keyspace/transaction.h"
#include "storage/keyspace/undo_log.h"
#include "storage/table/large_string.h"
#include "storage/values/collection.h"

namespace lapse {

void Transaction::AllowUndo(size_t edit_bytes) {
  EndGroup();
  undo_ = &accessor_.undo_log_;
  undo_->set_most_edit_bytes(edit_bytes);
}

void Transaction::Undo() {
  // A restart from the log is then the only way not to keep half.
  LAPSE_CHECK(!changing_ && undo_ != nullptr && "out of memory inside a change");
  undo_ = nullptr;
  // These first, since restoring keys takes memory.
  accessor_.events_ = std::vector<KeyEvent>();
  accessor_.event_bytes_ = 0;
  if (accessor_.sink_ != nullptr) accessor_.sink_->Discard();
  announced_ = reported_ = false;
  keys_found_due_ = 0;
  UndoLog& undo = accessor_.undo_log_;
  const bool announces = std::exchange(accessor_.announces_, false);
  while (const std::optional<UndoLog::Step> step = undo.Pop()) {
    if (step->kind == UndoLog::Kind::kFlush) {
      RestoreParts(step->database, undo.TakeParts());
    } else {
      TakeBack(*step);
    }
  }
  undo.RunActions();
  undo.Clear(store_.reclaimer_);
  accessor_.announces_ = announces;
}

void Transaction::TakeBack(const UndoLog::Step& step) {
  using enum UndoLog::Kind;
  const Change& change = step.change;
  if (step.kind == kSwap) {
    TidyParts();  // While they lie where they are listed.
    for (size_t stripe = 0; stripe < store_.stripe_count(); ++stripe) {
      data(stripe).parts[step.database].swap(data(stripe).parts[change.offset]);
    }
    return;
  }
  if (step.kind == kWatchedWrite) {
    // Its watchers may have left during a pause. None has come.
    const auto& all = DataFor(change.offset).watched;
    const KeyId key{change.offset, step.database};
    if (all != nullptr && all->contains(key)) --all->at(key).writes;
    return;
  }
  // Not Find(), which would act on a due key, and may take a key's address for its hash.
  Item item;
  item.key_ = change.key;
  item.hash_ = (*hasher_)(change.key);
  item.database_ = step.database;
  if (const DatabasePart* keys = PartFor(item.hash_, step.database)) {
    item.cell_ = keys->table().Find(item.key_, item.hash_);
    item.entry_ = item.cell_ ? item.cell_.entry() : nullptr;
    item.table_version_ = keys->table().version();
  }
  if (step.entry != nullptr) {
    // Write() takes over a reference, unless the key has that object already.
    Object* object = step.entry->object();
    const ObjectRef spare =
        ObjectRef::Adopt(step.kind == kEntry && object == item.object() ? object : nullptr);
    Write(item, step.entry->payload(), step.entry->deadline_ms());
    item.entry_->set_mark(step.entry->mark());
  } else if (step.kind == kMissing) {
    if (!item) return;
    DatabasePart& keys = BeginChange(item);
    EndChange(keys, keys.Erase(item.cell_, item.hash_));
  } else if (change.effect == Effect::kPatch) {
    auto& string = *static_cast<LargeString*>(item.object());
    ChangeObject(item, change, [&] {
      string.Patch(change.offset, change.value);
      string.Truncate(change.count);
    });
  } else {
    ChangeObject(item, change, [&] { static_cast<Collection*>(item.object())->Edit(change); });
  }
}

void Transaction::RestoreParts(uint32_t database, UndoLog::Parts parts) {
  DropParts(database);
  for (size_t stripe = 0; stripe < parts.size(); ++stripe) {
    if (parts[stripe] == nullptr) continue;
    const DatabasePart& restored = *(data(stripe).parts[database] = std::move(parts[stripe]));
    added_bytes_ += restored.used_bytes();
    store_.stripe(stripe).AddKeys(restored.table().size(), restored.deadline_count());
    PublishEarliest(stripe, restored);
  }
}

}  // namespace lapse
