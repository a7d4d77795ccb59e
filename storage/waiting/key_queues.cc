#include "storage/waiting/key_queues.h"

#include <new>
#include <utility>

namespace lapse {

std::string KeyQueues::NameOf(uint32_t database, ValueType type, std::string_view key) {
  std::string name(reinterpret_cast<const char*>(&database), sizeof database);
  name.push_back(static_cast<char>(type));
  return name.append(key);
}

KeyQueues::Part& KeyQueues::PartFor(const std::string& name) {
  return parts_[std::hash<std::string>()(name) % parts_.size()];
}

void KeyQueues::Wake(Lines& lines) {
  for (auto& [name, line] : lines) {
    line.signalled = true;
    for (KeyWaiter* waiter : line.waiters) {
      waiter->Wake();
      if (name) break;
    }
  }
}

void KeyQueues::Signal(uint32_t database, ValueType type, std::string_view key) {
  const std::string name = NameOf(database, type, key);
  Part& part = PartFor(name);
  const MutexLock lock(part.mutex);
  if (const auto found = part.keys.find(name); found != part.keys.end()) Wake(found->second);
}

void KeyQueues::NoteEmpty(uint32_t database, ValueType type, std::string_view key) {
  const std::string name = NameOf(database, type, key);
  Part& part = PartFor(name);
  const MutexLock lock(part.mutex);
  if (const auto found = part.keys.find(name); found != part.keys.end()) {
    for (auto& [line_name, line] : found->second) line.signalled = false;
  }
}

void KeyQueues::SignalAll() {
  if (!any()) return;
  for (Part& part : parts_) {
    const MutexLock lock(part.mutex);
    for (auto& [name, lines] : part.keys) Wake(lines);
  }
}

bool KeyQueues::IsFirst(const KeyWaiter* waiter, const Awaited& awaited, std::string_view key) {
  if (!any() || !awaited.line) return true;
  const std::string name = NameOf(awaited.database, awaited.type, key);
  Part& part = PartFor(name);
  const MutexLock lock(part.mutex);
  const auto lines = part.keys.find(name);
  if (lines == part.keys.end()) return true;
  const auto line = lines->second.find(std::optional<std::string>(awaited.line));
  return line == lines->second.end() || line->second.waiters.front() == waiter;
}

KeyQueues::Place KeyQueues::Join(KeyWaiter& waiter, const Awaited& awaited, std::string_view key) {
  std::string name = NameOf(awaited.database, awaited.type, key);
  // Made first, so that no failure leaves an empty line.
  std::list<KeyWaiter*> alone{&waiter};
  const auto in_line = alone.begin();
  Part& part = PartFor(name);
  const MutexLock lock(part.mutex);
  const auto line = part.keys[name].try_emplace(std::optional<std::string>(awaited.line)).first;
  line->second.waiters.splice(line->second.waiters.end(), alone);
  return {std::move(name), line, in_line};
}

void KeyQueues::Leave(const Place& place) {
  Part& part = PartFor(place.key);
  const MutexLock lock(part.mutex);
  auto& [name, line] = *place.line;
  const bool was_first = place.in_line == line.waiters.begin();
  line.waiters.erase(place.in_line);
  if (!line.waiters.empty()) {
    if (was_first && name && line.signalled) line.waiters.front()->Wake();
    return;
  }
  const auto lines = part.keys.find(place.key);
  lines->second.erase(place.line);
  if (lines->second.empty()) part.keys.erase(lines);
}

KeyWaiter::KeyWaiter(KeyQueues& queues, const Awaited& awaited,
                     std::span<const std::string_view> keys)
    : queues_(queues) {
  places_.reserve(keys.size());
  ++queues_.waiters_;
  try {
    for (const std::string_view key : keys) places_.push_back(queues_.Join(*this, awaited, key));
  } catch (const std::bad_alloc&) {
    LeaveAll();
    throw;
  }
}

KeyWaiter::~KeyWaiter() { LeaveAll(); }

void KeyWaiter::LeaveAll() {
  for (const KeyQueues::Place& place : places_) queues_.Leave(place);
  --queues_.waiters_;
}

void KeyWaiter::Listen(std::function<void()> wake) {
  const MutexLock lock(mutex_);
  wake_ = std::move(wake);
  if (std::exchange(missed_, false)) wake_();
}

void KeyWaiter::Wake() {
  const MutexLock lock(mutex_);
  missed_ = !wake_;
  if (wake_) wake_();
}

KeyWaiter::Ending KeyWaiter::End(Ending ending) {
  Ending earlier = Ending::kNone;
  if (!ending_.compare_exchange_strong(earlier, ending)) return earlier;
  if (ending != Ending::kOwn) Wake();
  return ending;
}

}  // namespace lapse
