#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/glob.h"
#include "common/text.h"
#include "node/commands/connection/families.h"
#include "node/commands/connection/syntax.h"
#include "node/exec/call.h"
#include "node/exec/gate.h"

// COMMAND, which tells clients what the table of commands says.
namespace lapse {
namespace {

// Redis's names for a group: in COMMAND DOCS, and as a category.
struct GroupNames {
  Command::Group group;
  std::string_view name;
  std::string_view category;
};

GroupNames GroupOf(const Command& command) {
  using Group = Command::Group;
  static constexpr auto kGroups = std::to_array<GroupNames>({
      {Group::kString, "string", "@string"},
      {Group::kBitmap, "bitmap", "@bitmap"},
      {Group::kGeneric, "generic", "@keyspace"},
      {Group::kHash, "hash", "@hash"},
      {Group::kList, "list", "@list"},
      {Group::kSet, "set", "@set"},
      {Group::kSortedSet, "sorted-set", "@sortedset"},
      {Group::kStream, "stream", "@stream"},
      {Group::kHyperLogLog, "hyperloglog", "@hyperloglog"},
      {Group::kTransactions, "transactions", "@transaction"},
      {Group::kScripting, "scripting", "@scripting"},
      {Group::kPubSub, "pubsub", "@pubsub"},
      {Group::kConnection, "connection", "@connection"},
      {Group::kServer, "server", ""},
  });
  return *std::ranges::find(kGroups, command.group, &GroupNames::group);
}

// A subcommand, as a row of its own.
Command RowOf(Command command, const Subcommand& subcommand) {
  const int least = static_cast<int>(subcommand.least_arguments);
  command.arity = subcommand.most_arguments > subcommand.least_arguments ? -least : least;
  command.flags |= subcommand.flags;
  command.subcommands = {};
  return command;
}

bool OnlyReads(const Command& command) {
  return command.access == Command::Access::kRead && command.keys != Command::Keys::kNone &&
         !command.Has(Command::kMayWrite);
}

bool IsCounted(const KeySpec& spec) { return spec.count == KeySpec::kCounted; }

bool IsMovable(const KeySpec& spec) {
  return IsCounted(spec) || spec.count == KeySpec::kAfterStreams;
}

// From the spec's first key, or from the end if it is negative.
int LastKeyOf(const KeySpec& spec) {
  if (spec.count == KeySpec::kAllButLast) return -2;
  return spec.count < 0 ? -1 : spec.count - 1;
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
          {"blocking", command.Has(Command::kBlocking)},
          {"loading", command.access <= kAlways},
          {"stale", command.access <= kAlways},
          {"no_auth", command.access == kBeforeLogin},
          {"no_multi", command.Has(Command::kNoMulti)},
          {"no_mandatory_keys", command.keys == Command::Keys::kDeclared},
          {"movablekeys", std::ranges::any_of(KeySpecsOf(command), IsMovable)}};
}

Labels CategoriesOf(const Command& command) {
  const std::string_view category = GroupOf(command).category;
  return {{"@write", command.writes()},
          {"@read", OnlyReads(command) && !command.Has(Command::kRunsScript)},
          {category, !category.empty()},
          {"@admin", command.Has(Command::kAdmin)},
          {command.Has(Command::kFast) ? "@fast" : "@slow", true},
          {"@blocking", command.Has(Command::kBlocking)},
          {"@dangerous", command.Has(Command::kAdmin | Command::kDangerous)}};
}

Labels KeyFlagsOf(const Command& command, const KeySpec& spec) {
  const bool writes = command.MayWrite(spec);
  return {{"RO", !writes}, {"RW", writes}, {"access", true}, {"update", writes}};
}

void ReplyField(Reply& reply, std::string_view name, std::string_view value) {
  reply.Bulk(name);
  reply.Bulk(value);
}

void ReplySearch(Reply& reply, std::string_view name, std::string_view type,
                 std::initializer_list<std::pair<std::string_view, int>> numbers,
                 std::string_view keyword = "") {
  reply.Bulk(name);
  reply.Map(2);
  ReplyField(reply, "type", type);
  reply.Bulk("spec");
  reply.Map(numbers.size() + (keyword.empty() ? 0 : 1));
  if (!keyword.empty()) ReplyField(reply, "keyword", keyword);
  for (const auto& [field, number] : numbers) {
    reply.Bulk(field);
    reply.Integer(number);
  }
}

void ReplyKeySpec(Reply& reply, const Command& command, const KeySpec& spec) {
  reply.Map(3);
  reply.Bulk("flags");
  ReplyLabels(reply, KeyFlagsOf(command, spec));
  const bool of_streams = spec.count == KeySpec::kAfterStreams;
  if (of_streams) {
    ReplySearch(reply, "begin_search", "keyword", {{"startfrom", spec.first}}, "STREAMS");
  } else {
    ReplySearch(reply, "begin_search", "index", {{"index", spec.first - IsCounted(spec)}});
  }
  if (IsCounted(spec)) {
    return ReplySearch(reply, "find_keys", "keynum",
                       {{"keynumidx", 0}, {"firstkey", 1}, {"keystep", 1}});
  }
  ReplySearch(
      reply, "find_keys", "range",
      {{"lastkey", LastKeyOf(spec)}, {"keystep", spec.step}, {"limit", of_streams ? 2 : 0}});
}

// The first, the last and the step of the keys that have fixed places, for older clients.
std::array<int, 3> KeyRangeOf(std::span<const KeySpec> specs) {
  if (specs.empty() || IsMovable(specs.front())) return {};
  const KeySpec& last = IsMovable(specs.back()) ? specs.front() : specs.back();
  return {specs.front().first, LastKeyOf(last) + (LastKeyOf(last) < 0 ? 0 : last.first), last.step};
}

void ReplyInfo(Reply& reply, const Command& command, std::string_view name) {
  const std::span<const KeySpec> specs = KeySpecsOf(command);
  reply.Array(10);
  reply.Bulk(name);
  reply.Integer(command.arity);
  ReplyLabels(reply, FlagsOf(command));
  for (const int number : KeyRangeOf(specs)) reply.Integer(number);
  ReplyLabels(reply, CategoriesOf(command));
  reply.Set(0);  // Tips for a cluster's clients.
  reply.Set(specs.size());
  for (const KeySpec& spec : specs) ReplyKeySpec(reply, command, spec);
  reply.Array(command.subcommands.size());
  for (const Subcommand& subcommand : command.subcommands) {
    ReplyInfo(reply, RowOf(command, subcommand), absl::StrCat(ToAbsl(name), "|", subcommand.name));
  }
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
  constexpr size_t kMostBytesEach = 3072;
  if (call.arguments.size() > 2 + kMaxNames) {
    return call.Refuse(absl::StrCat("ERR COMMAND takes at most ", kMaxNames, " names"));
  }
  std::vector<const Command*> commands;
  for (size_t i = 2; i < call.arguments.size(); ++i) {
    commands.push_back(call.gate.commands().Find(call.arguments[i]));
  }
  if (commands.empty()) {
    for (const Command& command : call.gate.commands().rows()) commands.push_back(&command);
  }
  if (!call.CheckReplySize(commands.size() * kMostBytesEach)) return std::nullopt;
  return commands;
}

void CommandInfo(const Call& call) {
  const auto commands = NamedCommands(call);
  if (!commands) return;
  call.reply.Array(commands->size());
  for (const Command* command : *commands) {
    command != nullptr ? ReplyInfo(call.reply, *command, command->name) : call.reply.Nil();
  }
}

void CommandDocs(const Call& call) {
  auto commands = NamedCommands(call);
  if (!commands) return;
  std::erase(*commands, nullptr);
  call.reply.Map(commands->size());
  for (const Command* command : *commands) ReplyDocs(call.reply, *command);
}

void CommandCount(const Call& call) { call.reply.Count(call.gate.commands().rows().size()); }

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
  for (const Command& command : call.gate.commands().rows()) {
    if (PassesFilter(call, command)) names.push_back(command.name);
  }
  call.ReplyStrings(names);
}

template <bool kWithFlags>
void CommandGetKeys(const Call& call) {
  const Arguments arguments = call.arguments.subspan(2);
  const Command* command = call.gate.commands().Find(arguments[0]);
  if (command == nullptr) return call.Fail("ERR Invalid command specified");
  const std::span<const KeySpec> specs = KeySpecsOf(*command);
  if (specs.empty()) return call.Fail("ERR The command has no key arguments");
  if (!command->Takes(arguments.size())) {
    return call.Fail("ERR Invalid number of arguments specified for command");
  }
  if (specs.back().In(arguments).names.empty() && command->keys != Command::Keys::kDeclared) {
    return call.Fail("ERR Invalid arguments specified for command");
  }
  std::vector<std::string_view> keys;
  AppendKeys(*command, arguments, keys);
  if (!call.CheckStringsSize(keys)) return;
  call.reply.Array(keys.size());
  for (const KeySpec& spec : specs) {
    const KeyList run = spec.In(arguments);
    for (size_t i = 0; i < run.names.size(); i += run.step) {
      if (kWithFlags) call.reply.Array(2);
      call.reply.Bulk(run.names[i]);
      if (kWithFlags) ReplyLabels(call.reply, KeyFlagsOf(*command, spec));
    }
  }
}

constexpr auto kCommandSubcommands = std::to_array<Subcommand>({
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

void Describe(Call& call) { call.arguments.size() == 1 ? CommandInfo(call) : call.RunSubcommand(); }

constexpr auto kDescribeCommands = std::to_array<Command>({
    {"command", -1, Command::Access::kAlways, Command::Keys::kNone, Describe,
     "[COUNT|INFO [name...]|DOCS [name...]|LIST [FILTERBY filter value]|GETKEYS word...|HELP]",
     "Describes commands: their arity, flags, keys and arguments.", Command::kWhileBusy,
     Command::Group::kConnection, kCommandSubcommands},
});

}  // namespace

std::span<const Command> DescribeCommands() { return kDescribeCommands; }

}  // namespace lapse
