#include "node/commands/command.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

// An open-addressed table that ignores case, so that a lookup copies nothing.
class CommandIndex {
 public:
  CommandIndex() {
    size_t count = 0;
    for (const CommandFamily& family : CommandFamilies()) {
      count += family.commands.size();
      LAPSE_CHECK(count <= slots_.size() / 2);
      for (const Command& command : family.commands) slots_[SlotOf(command.name)] = &command;
    }
  }

  const Command* Find(std::string_view name) const {
    return name.size() <= kMaxNameBytes ? slots_[SlotOf(name)] : nullptr;
  }

 private:
  static constexpr size_t kMaxNameBytes = 32;

  static char Lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | ' ') : letter;
  }

  static bool Names(const Command& command, std::string_view name) {
    return std::equal(name.begin(), name.end(), command.name.begin(), command.name.end(),
                      [](char given, char known) { return Lower(given) == known; });
  }

  size_t SlotOf(std::string_view name) const {
    size_t slot = 0;
    for (const char letter : name) slot = slot * 31 + (letter | ' ');
    for (;; ++slot) {
      const Command* command = slots_[slot % slots_.size()];
      if (command == nullptr || Names(*command, name)) return slot % slots_.size();
    }
  }

  std::array<const Command*, 1024> slots_{};
};

}  // namespace

std::span<const CommandFamily> CommandFamilies() {
  static const auto families = std::to_array<CommandFamily>({
      {"Strings", StringCommands()},
      {"Numbers", NumberCommands()},
      {"Deadlines", DeadlineCommands()},
      {"Keys", KeyCommands()},
      {"Server", ServerCommands()},
  });
  return families;
}

const Command* FindCommand(std::string_view name) {
  static const CommandIndex index;
  return index.Find(name);
}

bool Call::Is(size_t index, std::string_view word) const {
  return arguments[index].size() == word.size() && EqualsIgnoreCase(arguments[index], word);
}

void Call::Fail(std::string_view error) const {
  counters.Add(Counter::kErrorReplies);
  reply.Error(error);
}

void Call::FailArity() const {
  Fail(absl::StrCat("ERR wrong number of arguments for '", ToAbsl(command.name), "' command"));
}

std::optional<int64_t> Call::IntegerAt(size_t index) const {
  const std::optional<int64_t> number = ParseInteger(arguments[index]);
  if (!number) Fail(kNotAnInteger);
  return number;
}

bool Call::FailReplySize(size_t bytes) const {
  Fail(absl::StrCat("TOOBIG a reply of ", bytes, " bytes does not fit in grpc-max-message-size"));
  return false;
}

bool Call::ReplyValue(const Item& item) const {
  if (!item) {
    reply.Nil();
    return true;
  }
  const std::string_view value = item.string();
  if (!CheckReplySize(value.size())) return false;
  reply.Bulk(value);
  return true;
}

}  // namespace lapse
