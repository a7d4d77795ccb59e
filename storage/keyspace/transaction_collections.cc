// The parts of Transaction that change collections. A primary builds the
// change that it will log and makes it as a replica will, so the two cannot differ.

#include <string>
#include <utility>

#include "storage/keyspace/transaction.h"
#include "storage/values/collection.h"

namespace lapse {
namespace {

// Well below the size at which it was unpacked, so that the two do not take turns.
constexpr size_t kRepackedMembers = kMaxPackedMembers / 4;
constexpr size_t kRepackedBytes = 2 * kMaxPackedValueBytes;

bool IsSmall(ValueType type, std::string_view packed) {
  // An item takes a byte at least, which saves counting short ones.
  return packed.size() <= kMaxPackedMembers ||
         (packed.size() <= kMaxPackedValueBytes && CountMembers(type, packed) <= kMaxPackedMembers);
}

bool CanPack(std::string_view key, ValueType type, std::string_view packed) {
  return IsSmall(type, packed) && Entry::FitsUnboxed(key, packed.size());
}

Collection& CollectionOf(Object* object) { return *static_cast<Collection*>(object); }

}  // namespace

Payload Transaction::Box(ValueType type, std::string_view packed) const {
  ObjectRef object = Collection::Make(type, *hasher_);
  CollectionOf(object.get()).Edit(Extension(type, 0, packed));
  return {.object = object.Release(), .type = type};
}

void Transaction::PutCollection(Item& item, ValueType type, std::string_view members,
                                int64_t deadline_ms) {
  Report(item,
         {.effect = Effect::kPut, .value = members, .deadline_ms = deadline_ms, .type = type});
  if (!TryPack(item, type, members, deadline_ms)) Write(item, Box(type, members), deadline_ms);
}

void Transaction::PutCopy(Item& target, const Item& source) {
  const Payload value = source.value();
  const int64_t deadline_ms = source.deadline_ms();
  const bool is_string = value.type == ValueType::kString;
  if (value.object == nullptr) {
    return is_string ? PutString(target, value.bytes, deadline_ms)
                     : PutCollection(target, value.type, value.bytes, deadline_ms);
  }
  const std::string members = is_string ? "" : CollectionOf(value.object).PackAll();
  Report(target, {.effect = Effect::kPut,
                  .value = is_string ? source.string() : members,
                  .deadline_ms = deadline_ms,
                  .type = value.type});
  // The keys share the object until one of them changes.
  if (target.value().object != value.object) ObjectRef::Share(value.object).Release();
  Write(target, value, deadline_ms);
}

size_t Transaction::AddMembers(Item& item, ValueType type, std::string_view members) {
  return Edit(item, {.effect = Effect::kAdd, .value = members, .type = type});
}

size_t Transaction::RemoveMembers(Item& item, std::string_view names) {
  return item ? Edit(item, {.effect = Effect::kRemove, .value = names, .type = item.type()}) : 0;
}

void Transaction::Splice(Item& item, size_t index, size_t count, std::string_view items) {
  if (count > 0 && items.empty() && count == item.list().size()) return Erase(item);
  Edit(item, {.effect = Effect::kSplice,
              .value = items,
              .offset = index,
              .type = ValueType::kList,
              .count = count});
}

size_t Transaction::RemoveEqual(Item& item, size_t index, size_t most, std::string_view unwanted) {
  std::string packed;
  PackItem(packed, unwanted);
  return Edit(item, {.effect = Effect::kRemoveEqual,
                     .value = packed,
                     .offset = index,
                     .type = ValueType::kList,
                     .count = most});
}

size_t Transaction::Edit(Item& item, const Change& change) {
  const Payload old = item.value();
  const bool adds = change.effect == Effect::kAdd || change.effect == Effect::kSplice;
  if (old.object != nullptr || (adds && !IsSmall(change.type, change.value))) {
    return EditBoxed(item, change);
  }
  std::string& packed = accessor_.packed_;
  packed = old.bytes;
  const Edited edited = EditPacked(packed, change);
  if (!edited.changed) return 0;
  if (packed.empty()) {
    Erase(item);
    return edited.members;
  }
  Report(item, Change(change));
  const bool fits = CanPack(item.key_, change.type, packed);
  Write(item, fits ? Payload{.bytes = packed, .type = change.type} : Box(change.type, packed),
        item.deadline_ms());
  return edited.members;
}

size_t Transaction::EditBoxed(Item& item, const Change& change) {
  if (const Payload old = item.value(); old.object == nullptr) {
    Write(item, Box(change.type, old.bytes), item.deadline_ms());
  } else if (old.object->shared()) {
    Write(item, {.object = old.object->Clone().Release(), .type = old.type}, item.deadline_ms());
  }
  Collection& collection = CollectionOf(item.entry_->object());
  Edited edited;
  ChangeObject(item, [&] { edited = collection.Edit(change); });
  if (collection.size() == 0) {
    Erase(item);
    return edited.members;
  }
  if (edited.changed) Report(item, Change(change));
  if (change.effect != Effect::kAdd && collection.size() <= kRepackedMembers &&
      collection.memory_bytes() <= kRepackedBytes) {
    TryPack(item, change.type, collection.PackAll(), item.deadline_ms());
  }
  return edited.members;
}

bool Transaction::TryPack(Item& item, ValueType type, std::string_view members,
                          int64_t deadline_ms) {
  if (!CanPack(item.key_, type, members)) return false;
  std::string& packed = accessor_.packed_;
  packed.clear();
  EditPacked(packed, Extension(type, 0, members));
  Write(item, {.bytes = packed, .type = type}, deadline_ms);
  return true;
}

bool Transaction::ApplyToCollection(Item& item, const Change& change) {
  const bool is_list = change.type == ValueType::kList;
  const ValueType packed_as = change.effect == Effect::kRemove ? ValueType::kSet : change.type;
  if (change.type == ValueType::kString || !IsWellFormed(packed_as, change.value)) return false;
  if (change.effect == Effect::kPut) {
    if (!change.value.empty()) PutCollection(item, change.type, change.value, change.deadline_ms);
    return !change.value.empty();
  }
  if (item && item.type() != change.type) return false;
  const size_t length = is_list ? item.list().size() : 0;
  bool fits = !is_list && (item || change.effect == Effect::kAdd);
  if (change.effect == Effect::kSplice) {
    fits = is_list && change.offset <= length && change.count <= length - change.offset;
  } else if (change.effect == Effect::kRemoveEqual) {
    fits = is_list && change.offset < length && !change.value.empty();
  }
  if (fits) Edit(item, change);
  return fits;
}

}  // namespace lapse
