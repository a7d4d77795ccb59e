#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/glob.h"
#include "common/text.h"
#include "node/commands/admin/sentinel_port_commands.h"
#include "node/commands/connection/connections.h"
#include "node/commands/connection/syntax.h"
#include "node/exec/call.h"

// COMMAND, which tells clients what the table of commands says.
namespace lapse {
namespace {

// Redis's names for a family: in COMMAND DOCS, and as a category.
struct Group {
  std::span<const Command> (*commands)();
  std::string_view name;
  std::string_view category;
};

constexpr auto kGroups = std::to_array<Group>({
    {StringCommands, "string", "@string"},
    {NumberCommands, "string", "@string"},
    {BitCommands, "bitmap", "@bitmap"},
    {DeadlineCommands, "generic", "@keyspace"},
    {KeyCommands, "generic", "@keyspace"},
    {ValueCommands, "generic", "@keyspace"},
    {HashCommands, "hash", "@hash"},
    {ListCommands, "list", "@list"},
    {SetCommands, "set", "@set"},
    {SortedSetCommands, "sorted-set", "@sortedset"},
    {RangeCommands, "sorted-set", "@sortedset"},
    {AlgebraCommands, "set", "@set"},
    {TransactionCommands, "transactions", "@transaction"},
    {ScriptCommands, "scripting", "@scripting"},
    {PubSubCommands, "pubsub", "@pubsub"},
    {ConnectionCommands, "connection", "@connection"},
    {ClientCommands, "connection", "@connection"},
});

Group GroupOf(const Command& command) {
  if (command.name.starts_with('z')) return {nullptr, "sorted-set", "@sortedset"};
  for (const Group& group : kGroups) {
    if (std::ranges::count(group.commands(), command.name, &Command::name) > 0) return group;
  }
  return {nullptr, "server", ""};
}

// Where the keys are among the arguments: in a range, after their number, or both.
struct KeyPlaces {
  int first = 0;
  int last = 0;  // A negative one counts from the end.
  int step = 0;
  int count_index = 0;

  bool any() const { return first > 0 || count_index > 0; }
};

bool IsScript(const Command& command) { return command.name.starts_with("eval"); }

KeyPlaces KeyPlacesOf(const Command& command) {
  using enum Command::Keys;
  switch (command.keys) {
    case kFirst:
      return {1, 1, 1};
    case kSecond:
      return {2, 2, 1};
    case kFirstTwo:
      return {1, 2, 1};
    case kAll:
      return {1, -1, 1};
    case kAllButFirst:
      return {2, -1, 1};
    case kPairs:
      return {1, -1, 2};
    case kCounted:
      return {.count_index = 1};
    case kFirstAndCounted:
      return {1, 1, 1, 2};
    case kNone:
    case kKeyspace:
      break;
  }
  return {.count_index = IsScript(command) ? 2 : 0};
}

bool OnlyReads(const Command& command) {
  return command.access == Command::Access::kRead && command.keys != Command::Keys::kNone &&
         !command.Has(Command::kMayWrite | Command::kNotQueued);
}

// Words, each with whether it applies.
using Labels = std::vector<std::pair<std::string_view, bool>>;

void ReplyLabels(Reply& reply, const Labels& labels) {
  reply.Set(std::ranges::count(labels, true, &Labels::value_type::second));
  for (const auto& [word, applies] : labels) {
    if (applies) reply.Status(word);
  }
}

Labels FlagsOf(const Command& command) {
  using enum Command::Access;
  return {{"write", command.writes()},
          {"readonly", OnlyReads(command)},
          {"denyoom", command.access == kGrow},
          {"noscript", command.Has(Command::kNoScript | Command::kRunsLast)},
          {"loading", command.access <= kAlways},
          {"stale", command.access <= kAlways},
          {"no_auth", command.access == kBeforeLogin},
          {"no_multi", command.Has(Command::kNoMulti)},
          {"no_mandatory_keys", IsScript(command)},
          {"movablekeys", KeyPlacesOf(command).count_index > 0}};
}

Labels CategoriesOf(const Command& command) {
  const std::string_view category = GroupOf(command).category;
  return {{"@write", command.writes()},
          {"@read", OnlyReads(command) && !IsScript(command)},
          {category, !category.empty()}};
}

// The table does not say which of a write's keys are only read, so all count as written.
Labels KeyFlagsOf(const Command& command) {
  const bool writes = command.writes() || command.Has(Command::kMayWrite);
  return {{"RO", !writes}, {"RW", writes}, {"access", true}, {"update", writes}};
}

void ReplyField(Reply& reply, std::string_view name, std::string_view value) {
  reply.Bulk(name);
  reply.Bulk(value);
}

void ReplySearch(Reply& reply, std::string_view name, std::string_view type,
                 std::initializer_list<std::pair<std::string_view, int>> numbers) {
  reply.Bulk(name);
  reply.Map(2);
  ReplyField(reply, "type", type);
  reply.Bulk("spec");
  reply.Map(numbers.size());
  for (const auto& [field, number] : numbers) {
    reply.Bulk(field);
    reply.Integer(number);
  }
}

void ReplyKeySpecifications(Reply& reply, const Command& command, const KeyPlaces& keys) {
  const auto begin_at = [&](int index) {
    reply.Map(3);
    reply.Bulk("flags");
    ReplyLabels(reply, KeyFlagsOf(command));
    ReplySearch(reply, "begin_search", "index", {{"index", index}});
  };
  reply.Set((keys.first > 0) + (keys.count_index > 0));
  if (keys.first > 0) {
    begin_at(keys.first);
    const int last = keys.last < 0 ? keys.last : keys.last - keys.first;
    ReplySearch(reply, "find_keys", "range",
                {{"lastkey", last}, {"keystep", keys.step}, {"limit", 0}});
  }
  if (keys.count_index > 0) {
    begin_at(keys.count_index);
    ReplySearch(reply, "find_keys", "keynum", {{"keynumidx", 0}, {"firstkey", 1}, {"keystep", 1}});
  }
}

void ReplyInfo(Reply& reply, const Command& command) {
  const KeyPlaces keys = KeyPlacesOf(command);
  reply.Array(10);
  reply.Bulk(command.name);
  reply.Integer(command.arity);
  ReplyLabels(reply, FlagsOf(command));
  for (const int number : {keys.first, keys.last, keys.step}) reply.Integer(number);
  ReplyLabels(reply, CategoriesOf(command));
  reply.Set(0);  // Tips for a cluster's clients.
  ReplyKeySpecifications(reply, command, keys);
  reply.Set(0);  // Subcommands.
}

std::string_view TypeOf(const SyntaxPart& part) {
  using enum SyntaxPart::Kind;
  if (part.kind == kToken) return "pure-token";
  if (part.kind != kValue) return part.kind == kChoice ? "oneof" : "block";
  return part.word == "key" || part.word == "source" || part.word == "target" ? "key" : "string";
}

void ReplyArguments(Reply& reply, std::span<const SyntaxPart> parts) {
  reply.Bulk("arguments");
  reply.Array(parts.size());
  for (const SyntaxPart& part : parts) {
    const bool is_token = part.kind == SyntaxPart::Kind::kToken;
    const bool has_flags = part.optional || part.repeats;
    reply.Map(2 + is_token + has_flags + !part.parts.empty());
    ReplyField(
        reply, "name",
        part.word.empty() ? std::string(TypeOf(part)) : absl::AsciiStrToLower(ToAbsl(part.word)));
    ReplyField(reply, "type", TypeOf(part));
    if (is_token) ReplyField(reply, "token", part.word);
    if (has_flags) {
      reply.Bulk("flags");
      ReplyLabels(reply, {{"optional", part.optional}, {"multiple", part.repeats}});
    }
    if (!part.parts.empty()) ReplyArguments(reply, part.parts);
  }
}

void ReplyDocs(Reply& reply, const Command& command) {
  const std::vector<SyntaxPart> parts = ParseSyntax(command.syntax);
  reply.Bulk(command.name);
  reply.Map(parts.empty() ? 2 : 3);
  ReplyField(reply, "summary", command.summary);
  ReplyField(reply, "group", GroupOf(command).name);
  if (!parts.empty()) ReplyArguments(reply, parts);
}

// All if none is named. An unknown name gives a null.
std::optional<std::vector<const Command*>> NamedCommands(const Call& call) {
  // A short name asks for a long answer.
  constexpr size_t kMaxNames = 1024;
  constexpr size_t kMostBytesEach = 2048;
  if (call.arguments.size() > 2 + kMaxNames) {
    return call.Refuse(absl::StrCat("ERR COMMAND takes at most ", kMaxNames, " names"));
  }
  std::vector<const Command*> commands;
  for (size_t i = 2; i < call.arguments.size(); ++i) {
    commands.push_back(FindCommandFor(call.session, call.arguments[i]));
  }
  if (commands.empty()) {
    for (const Command& command : CommandsFor(call.session)) commands.push_back(&command);
  }
  if (!call.CheckReplySize(commands.size() * kMostBytesEach)) return std::nullopt;
  return commands;
}

void CommandInfo(const Call& call) {
  const auto commands = NamedCommands(call);
  if (!commands) return;
  call.reply.Array(commands->size());
  for (const Command* command : *commands) {
    command != nullptr ? ReplyInfo(call.reply, *command) : call.reply.Nil();
  }
}

void CommandDocs(const Call& call) {
  auto commands = NamedCommands(call);
  if (!commands) return;
  std::erase(*commands, nullptr);
  call.reply.Map(commands->size());
  for (const Command* command : *commands) ReplyDocs(call.reply, *command);
}

void CommandCount(const Call& call) { call.reply.Count(CommandsFor(call.session).size()); }

bool PassesFilter(const Call& call, const Command& command) {
  if (call.arguments.size() == 2) return true;
  const std::string wanted = absl::AsciiStrToLower(call.Excerpt(4));
  if (call.Is(3, "pattern")) return GlobMatches(wanted, command.name);
  return call.Is(3, "aclcat") &&
         std::ranges::count(CategoriesOf(command), Labels::value_type("@" + wanted, true)) > 0;
}

void CommandList(const Call& call) {
  const bool filters = call.arguments.size() == 5 && call.Is(2, "filterby") &&
                       (call.Is(3, "pattern") || call.Is(3, "aclcat") || call.Is(3, "module"));
  if (call.arguments.size() > 2 && !filters) return call.Fail(kSyntaxError);
  std::vector<std::string_view> names;
  for (const Command& command : CommandsFor(call.session)) {
    if (PassesFilter(call, command)) names.push_back(command.name);
  }
  call.ReplyStrings(names);
}

// Empty if their number is wrong.
std::vector<std::string_view> KeysIn(Arguments arguments, const KeyPlaces& places) {
  const int64_t size = std::ssize(arguments);
  std::vector<std::string_view> keys;
  const int64_t last =
      places.last < 0 ? size + places.last : std::min<int64_t>(places.last, size - 1);
  for (int64_t i = places.first; i > 0 && i <= last; i += places.step) keys.push_back(arguments[i]);
  if (places.count_index == 0) return keys;
  const int64_t count = ParseInteger(arguments[places.count_index]).value_or(0);
  if (count < 1 || count >= size - places.count_index) return {};
  const Arguments counted = arguments.subspan(places.count_index + 1, count);
  keys.insert(keys.end(), counted.begin(), counted.end());
  return keys;
}

template <bool kWithFlags>
void CommandGetKeys(const Call& call) {
  const Arguments arguments = call.arguments.subspan(2);
  const Command* command = FindCommandFor(call.session, arguments[0]);
  if (command == nullptr) return call.Fail("ERR Invalid command specified");
  const KeyPlaces places = KeyPlacesOf(*command);
  if (!places.any()) return call.Fail("ERR The command has no key arguments");
  if (!command->Takes(arguments.size())) {
    return call.Fail("ERR Invalid number of arguments specified for command");
  }
  const std::vector<std::string_view> keys = KeysIn(arguments, places);
  if (keys.empty() && !IsScript(*command)) {
    return call.Fail("ERR Invalid arguments specified for command");
  }
  if (!call.CheckStringsSize(keys)) return;
  call.reply.Array(keys.size());
  for (const std::string_view key : keys) {
    if (kWithFlags) call.reply.Array(2);
    call.reply.Bulk(key);
    if (kWithFlags) ReplyLabels(call.reply, KeyFlagsOf(*command));
  }
}

void Describe(Call& call) {
  constexpr auto kSubcommands = std::to_array<Subcommand>({
      {"count", 2, 2, CommandCount, "counts the commands."},
      {"info", 2, SIZE_MAX, CommandInfo, "[name...]: returns arity, flags and the places of keys."},
      {"docs", 2, SIZE_MAX, CommandDocs, "[name...]: returns summaries and arguments."},
      {"list", 2, SIZE_MAX, CommandList,
       "[FILTERBY PATTERN pattern|ACLCAT category]: returns names."},
      {"getkeys", 3, SIZE_MAX, CommandGetKeys<false>,
       "name [argument...]: returns a command's keys."},
      {"getkeysandflags", 3, SIZE_MAX, CommandGetKeys<true>,
       "name [argument...]: adds how each is used."},
  });
  call.arguments.size() == 1 ? CommandInfo(call) : call.RunSubcommand(kSubcommands);
}

constexpr auto kDescribeCommands = std::to_array<Command>({
    {"command", -1, Command::Access::kAlways, Command::Keys::kNone, Describe,
     "[COUNT|INFO [name...]|DOCS [name...]|LIST [FILTERBY filter value]|GETKEYS word...|HELP]",
     "Describes commands: their arity, flags, keys and arguments."},
});

}  // namespace

std::span<const Command> DescribeCommands() { return kDescribeCommands; }

}  // namespace lapse
