#include "storage/keyspace/undo_log.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "storage/values/ordered_table.h"
#include "storage/values/packed.h"
#include "storage/values/views.h"

namespace lapse {
namespace {

constexpr size_t kChunkBytes = size_t{64} << 10;
// Saving a smaller entry again costs no more than remembering that it was saved.
constexpr size_t kSavedOnceBytes = 256;
// An item of a hash map that is half full.
constexpr size_t kMapItemBytes = 48;

// It follows its step, since steps are read from the last.
struct Trailer {
  uint64_t bytes : 40;
  uint64_t database : 16;
  uint64_t kind : 8;
};

// The key and the value follow it.
struct ChangeHead {
  uint64_t offset;
  uint64_t count;
  uint64_t value_bytes;
  uint32_t key_bytes;
  Effect effect;
  ValueType type;
};

Change ReadChange(const char* bytes) {
  ChangeHead head;
  std::memcpy(&head, bytes, sizeof head);
  bytes += sizeof head;
  return {.effect = head.effect,
          .key = {bytes, head.key_bytes},
          .value = {bytes + head.key_bytes, head.value_bytes},
          .offset = head.offset,
          .type = head.type,
          .count = head.count};
}

Change SpliceOf(const Entry& entry, size_t index, size_t count, std::string_view items) {
  return {.effect = Effect::kSplice,
          .key = entry.key(),
          .value = items,
          .offset = index,
          .type = ValueType::kList,
          .count = count};
}

void Empty(std::string& scratch) {
  scratch.clear();
  if (scratch.capacity() > kChunkBytes) scratch.shrink_to_fit();
}

}  // namespace

char* UndoLog::Push(Kind kind, uint32_t database, size_t bytes) {
  const size_t padded = (bytes + alignof(Entry) - 1) / alignof(Entry) * alignof(Entry);
  const size_t total = padded + sizeof(Trailer);
  if (chunks_.empty() || chunks_.back().capacity() - chunks_.back().size() < total) {
    ByteBuffer chunk;
    chunk.Room(std::max(total, kChunkBytes));
    chunks_.push_back(std::move(chunk));
  }
  char* room = chunks_.back().Room(total);
  const Trailer trailer{padded, database, static_cast<uint8_t>(kind)};
  std::memcpy(room + padded, &trailer, sizeof trailer);
  chunks_.back().Commit(total);
  bytes_ += total;
  return room;
}

void UndoLog::PushChange(Kind kind, uint32_t database, const Change& change) {
  const ChangeHead head{change.offset,       change.count,
                        change.value.size(), static_cast<uint32_t>(change.key.size()),
                        change.effect,       change.type};
  char* room = Push(kind, database, sizeof head + change.key.size() + change.value.size());
  std::memcpy(room, &head, sizeof head);
  std::ranges::copy(change.value, std::ranges::copy(change.key, room + sizeof head).out);
}

void UndoLog::SaveKey(uint32_t database, std::string_view key, uint64_t hash, const Entry* old,
                      const Object* next_object) {
  if (old == nullptr) {
    const auto size = static_cast<uint32_t>(key.size());
    char* room = Push(Kind::kMissing, database, sizeof size + size);
    std::memcpy(room, &size, sizeof size);
    std::ranges::copy(key, room + sizeof size);
    return;
  }
  const bool once = !old->boxed() && old->size() > kSavedOnceBytes;
  if (const auto saved = once ? saved_entries_.find(hash) : saved_entries_.end();
      saved != saved_entries_.end() && saved->second.database == database &&
      saved->second.entry->key() == key) {
    return;
  }
  Object* kept = old->object() == next_object ? nullptr : old->object();
  const Kind kind = old->boxed() && kept == nullptr ? Kind::kSameObject : Kind::kEntry;
  void* copy = std::memcpy(Push(kind, database, old->size()), old, old->size());
  if (once) {
    saved_entries_[hash] = {static_cast<const Entry*>(copy), database};
    bytes_ += kMapItemBytes;
  }
  if (kept == nullptr) return;
  const bool outlives_key = kept->shared() && !SharesAlone(*kept);
  ObjectRef::Share(kept).Release();
  ++kept_objects_;
  if (outlives_key) {
    ++shared_objects_[kept];
  } else {
    bytes_ += kept->memory_bytes();
  }
}

bool UndoLog::SharesAlone(const Object& object) const {
  const auto found = shared_objects_.find(&object);
  return found != shared_objects_.end() && object.references() == found->second + 1;
}

void UndoLog::PushEdit(uint32_t database, const Change& change) {
  edit_bytes_ += sizeof(ChangeHead) + change.key.size() + change.value.size();
  if (edit_bytes_ > most_edit_bytes_) throw std::bad_alloc();
  PushChange(Kind::kEdit, database, change);
  ++edit_steps_;
}

void UndoLog::SaveEdit(uint32_t database, const Entry& entry, const Change& change) {
  edit_bytes_ = edit_steps_ = 0;
  absl::Cleanup forget = [this] {
    for (; edit_steps_ > 0; --edit_steps_) Pop();
    Empty(members_);
    Empty(names_);
  };
  if (change.effect == Effect::kPatch) {
    const StringValue old = entry.string();
    const size_t offset = std::min<size_t>(change.offset, old.size());
    PushEdit(database, {.effect = Effect::kPatch,
                        .key = entry.key(),
                        .value = old.Copy(offset, change.value.size()),
                        .offset = offset,
                        .count = old.size()});
  } else if (change.effect == Effect::kSplice) {
    SaveSplice(database, entry, change);
  } else if (change.effect == Effect::kRemoveEqual) {
    SaveEqualItems(database, entry, change);
  } else {
    SaveMembers(database, entry, change);
  }
  std::move(forget).Cancel();
}

void UndoLog::SaveMembers(uint32_t database, const Entry& entry, const Change& change) {
  std::optional<std::string> copied;
  const auto find = [&](std::string_view name) -> std::optional<Member> {
    if (change.type != ValueType::kStream) return MemberView(entry.payload()).Find(name);
    copied = static_cast<const OrderedTable*>(entry.object())->Find(name);
    return copied ? std::optional<Member>({name, *copied}) : std::nullopt;
  };
  const auto push = [&](Effect effect, std::string& packed) {
    if (packed.empty()) return;
    PushEdit(database,
             {.effect = effect, .key = entry.key(), .value = packed, .type = change.type});
    Empty(packed);
  };
  for (PackedReader reader(change.value); !reader.done();) {
    const Member member = reader.Next(change.packed_as());
    const std::optional<Member> old = find(member.name);
    const bool adds = change.effect == Effect::kAdd;
    if (!old) {
      if (adds) PackItem(names_, member.name);
    } else if (!adds || old->value != member.value) {
      PackMember(members_, change.type, *old);
    }
    if (members_.size() > kChunkBytes) push(Effect::kAdd, members_);
  }
  push(Effect::kAdd, members_);
  push(Effect::kRemove, names_);
}

// As if the items were removed in pieces, and the new ones were then inserted.
void UndoLog::SaveSplice(uint32_t database, const Entry& entry, const Change& change) {
  constexpr size_t kPieceItems = size_t{64} << 10;
  const ListView list(entry.payload());
  const auto push = [&] {
    PushEdit(database, SpliceOf(entry, change.offset, 0, members_));
    Empty(members_);
  };
  for (size_t done = 0; done < change.count; done += kPieceItems) {
    const size_t count = std::min<size_t>(kPieceItems, change.count - done);
    for (const std::string_view item : list.Range(change.offset + done, count)) {
      PackItem(members_, item);
      if (members_.size() > kChunkBytes) push();
    }
  }
  if (!members_.empty()) push();
  if (change.value.empty()) return;
  const size_t added = CountMembers(ValueType::kList, change.value);
  PushEdit(database, SpliceOf(entry, change.offset, added, {}));
}

// As if the items were removed one at a time.
void UndoLog::SaveEqualItems(uint32_t database, const Entry& entry, const Change& change) {
  const ListView list(entry.payload());
  const std::string_view unwanted = PackedReader(change.value).Item();
  size_t removed = 0;
  size_t index = change.offset;
  // Reaching an index takes time too, so the pieces grow.
  for (size_t piece = 16; removed < change.count && index < list.size(); piece += piece / 4) {
    for (const std::string_view item : list.Range(index, std::min(piece, list.size() - index))) {
      if (removed < change.count && item == unwanted) {
        PushEdit(database, SpliceOf(entry, index - removed++, 0, change.value));
      }
      ++index;
    }
  }
}

UndoLog::Parts& UndoLog::SaveFlush(uint32_t database, size_t stripes) {
  saved_entries_.clear();
  Parts& parts = flushed_.emplace_back(stripes);
  PushChange(Kind::kFlush, database, {});
  bytes_ += stripes * sizeof(void*);
  return parts;
}

void UndoLog::SaveSwap(uint32_t first, uint32_t second) {
  saved_entries_.clear();
  PushChange(Kind::kSwap, first, {.offset = second});
}

void UndoLog::SaveWatchedWrite(KeyId key) {
  PushChange(Kind::kWatchedWrite, key.database, {.offset = key.hash});
}

void UndoLog::SaveAction(size_t bytes, std::function<void()> undo) {
  actions_.push_back(std::move(undo));
  bytes_ += sizeof undo + bytes;
}

void UndoLog::RunActions() {
  for (; !actions_.empty(); actions_.pop_back()) actions_.back()();
}

std::optional<UndoLog::Step> UndoLog::Pop() {
  while (chunks_.size() > 1 && chunks_.back().empty()) chunks_.pop_back();
  if (chunks_.empty() || chunks_.back().empty()) return std::nullopt;
  ByteBuffer& chunk = chunks_.back();
  Trailer trailer;
  std::memcpy(&trailer, chunk.data() + chunk.size() - sizeof trailer, sizeof trailer);
  chunk.Truncate(chunk.size() - sizeof trailer - trailer.bytes);
  const char* bytes = chunk.data() + chunk.size();
  Step step{static_cast<Kind>(trailer.kind), static_cast<uint32_t>(trailer.database), nullptr, {}};
  if (step.kind == Kind::kEntry || step.kind == Kind::kSameObject) {
    step.entry = reinterpret_cast<const Entry*>(bytes);
    step.change.key = step.entry->key();
    if (step.kind == Kind::kEntry && step.entry->boxed()) --kept_objects_;
  } else if (step.kind == Kind::kMissing) {
    uint32_t size = 0;
    std::memcpy(&size, bytes, sizeof size);
    step.change.key = {bytes + sizeof size, size};
  } else {
    step.change = ReadChange(bytes);
  }
  return step;
}

UndoLog::Parts UndoLog::TakeParts() {
  Parts parts = std::move(flushed_.back());
  flushed_.pop_back();
  return parts;
}

void UndoLog::Clear(Reclaimer& reclaimer) {
  if (std::exchange(bytes_, 0) == 0) return;
  while (kept_objects_ > 0) {
    const Step step = Pop().value_or(Step{});
    if (step.kind == Kind::kEntry && step.entry->boxed()) {
      reclaimer.Add(ObjectRef::Adopt(step.entry->object()));
    }
  }
  for (Parts& parts : std::exchange(flushed_, {})) {
    for (std::unique_ptr<DatabasePart>& part : parts) {
      if (part != nullptr) reclaimer.Add(std::move(part));
    }
  }
  chunks_.resize(chunks_.empty() || chunks_.front().capacity() > kChunkBytes ? 0 : 1);
  for (ByteBuffer& chunk : chunks_) chunk.Clear();
  actions_ = std::vector<std::function<void()>>();
  shared_objects_.clear();
  saved_entries_.clear();
  Empty(members_);
  Empty(names_);
}

}  // namespace lapse
