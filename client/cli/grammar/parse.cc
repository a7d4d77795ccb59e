#include "client/cli/grammar/parse.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "absl/strings/str_split.h"
#include "client/cli/bench/bench.h"
#include "client/cli/grammar/completion.h"
#include "client/cli/grammar/grammar.h"
#include "client/cli/options/access.h"
#include "client/cli/shell/command_help.h"
#include "client/cli/shell/command_runner.h"
#include "client/cli/shell/shell.h"
#include "client/cli/terminal/json.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

// CLI11 tells them only in the type's name, as in TEXT:{a,b}.
Words ChoicesOf(const CLI::Option& option) {
  const Words parts = absl::StrSplit(option.get_type_name(), absl::ByAnyChar("{}"));
  return parts.size() == 3 ? Words(absl::StrSplit(parts[1], ',')) : Words();
}

void AddPlaces(const CLI::App& app, const std::string& path, std::vector<Place>& places) {
  Place& place = places.emplace_back(Place{.path = path});
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      for (const std::string& choice : ChoicesOf(*option)) place.words.push_back({choice});
      continue;
    }
    OptionSyntax syntax{.help = option->get_description(),
                        .takes_value = option->get_items_expected_max() > 0,
                        .takes_file = option->get_type_name() == "FILE",
                        .choices = ChoicesOf(*option)};
    for (const std::string& name : option->get_snames()) syntax.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) syntax.names.push_back("--" + name);
    place.options.push_back(std::move(syntax));
  }
  const std::vector<const CLI::App*> children = app.get_subcommands({});
  for (const CLI::App* child : children) {
    place.words.push_back({child->get_name(), child->get_description()});
  }
  for (const CLI::App* child : children) AddPlaces(*child, path + " " + child->get_name(), places);
}

std::vector<Place> PlacesOf(const CLI::App& app) {
  std::vector<Place> places;
  AddPlaces(app, app.get_name(), places);
  std::vector<Suggestion>& words = places.front().words;
  words.push_back({"help", "Show how to write a command"});
  for (const CommandHelp& command : AllCommands()) {
    if (std::ranges::count(words, command.name, &Suggestion::word) != 0) continue;
    words.push_back({command.name, command.summary});
  }
  return places;
}

// `words` are `help` and a topic.
absl::StatusOr<std::string> Help(const CLI::App& app, const Words& words) {
  const CLI::App* topic = &app;
  std::string above;
  for (size_t i = 1; i < words.size(); ++i) {
    const auto named =
        topic->get_subcommands([&](const CLI::App* child) { return child->check_name(words[i]); });
    if (named.empty()) break;
    above += (above.empty() ? "" : " ") + topic->get_name();
    topic = named.front();
  }
  if (topic != &app || words.size() == 1) return topic->help(above);
  return words[1] == "commands" ? ListCommands() : DescribeCommand(words[1]);
}

// A stray word may be a URL, whose password must not be repeated.
std::string Mention(const std::string& word) {
  const size_t at = word.rfind('@');
  return Quoted(at == std::string::npos ? word : "***" + word.substr(at));
}

// Without a value that is joined to it, which may be a password too.
std::string NameOfOption(const std::string& word) {
  return word.substr(0, word.starts_with("--") ? word.find('=') : 2);
}

// CLI11 leaves over all that it does not know, in case it is a command for the node.
absl::Status CheckLeftovers(const CLI::App& app, const Arguments& arguments) {
  const Words& words = arguments.command;
  if (!words.empty() && words.front().starts_with('-')) {
    return absl::InvalidArgumentError("there is no option " + Quoted(NameOfOption(words.front())));
  }
  if (app.get_subcommands().empty()) return absl::OkStatus();
  if (arguments.action == nullptr) {
    const CLI::App& group = *app.get_subcommands().front();
    std::string message = group.get_name() + " takes one of:";
    for (const CLI::App* action : group.get_subcommands({})) message += " " + action->get_name();
    return absl::InvalidArgumentError(message);
  }
  if (words.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("unexpected argument " + Mention(words.front()));
}

// For a command line with no subcommand.
absl::StatusOr<Action> ChooseAction(const Words& command) {
  if (command.empty()) {
    if (isatty(STDIN_FILENO) == 1) return RunPrompt;
    // A script whose variable is empty must not pass for done.
    if (std::ungetc(std::getchar(), stdin) != EOF) return RunScript;
    return absl::InvalidArgumentError("give a command, such as `lapse status`");
  }
  if (command.front().find_first_of(":@") != std::string::npos) {
    return absl::InvalidArgumentError(Mention(command.front()) +
                                      " is not a command; name a node with --url");
  }
  if (!EqualsIgnoreCase(command.front(), "SELECT")) return RunCommand;
  return absl::InvalidArgumentError("SELECT would not outlast the call; use --database");
}

absl::Status Print(std::string text, Arguments& arguments) {
  arguments.action = PrintText;
  arguments.text = std::move(text);
  return absl::OkStatus();
}

absl::Status Interpret(const CLI::App& app, const AccessOptions& access, Arguments& arguments) {
  arguments.command = app.remaining();
  if (!arguments.command.empty() && arguments.command.front() == "help") {
    LAPSE_ASSIGN_OR_RETURN(std::string text, Help(app, arguments.command));
    return Print(std::move(text), arguments);
  }
  LAPSE_RETURN_IF_ERROR(CheckLeftovers(app, arguments));
  if (arguments.last_word_from_input && arguments.command.empty()) {
    return absl::InvalidArgumentError("--stdin needs a command, such as `set KEY`");
  }
  if (arguments.json() && arguments.comparison.csv) {
    return absl::InvalidArgumentError("--json excludes --csv");
  }
  if (app.got_subcommand("completion")) {
    return Print(CompletionScript(arguments.shell, PlacesOf(app)), arguments);
  }
  if (app.got_subcommand("lab")) return absl::OkStatus();  // It has nodes of its own.
  if (app.got_subcommand("bench")) return bench::Resolve(access, arguments);
  if (arguments.action == nullptr) {
    LAPSE_ASSIGN_OR_RETURN(arguments.action, ChooseAction(arguments.command));
  }
  LAPSE_ASSIGN_OR_RETURN(arguments.address, ResolveAccess(access, arguments.client));
  return absl::OkStatus();
}

// Unlike an option's callback, this works after a parse that was cut short.
Style StyleOf(const CLI::App& app) {
  if (app.count("--json") > 0) return Style::kJson;
  return app.count("--raw") > 0 ? Style::kRaw : Style::kText;
}

}  // namespace

absl::Status ParseArguments(int argc, const char* const* argv, Arguments& arguments) {
  AccessOptions access;
  CLI::App app("Calls a Lapse node, steers its replicas, and runs experiments.", "lapse");
  DefineGrammar(app, arguments, access);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return Print(app.help(), arguments);
  } catch (const CLI::CallForVersion& version) {
    return Print(StyleOf(app) == Style::kJson ? FieldsAsJson({{"version", LAPSE_VERSION}})
                                              : std::string(version.what()) + "\n",
                 arguments);
  } catch (const CLI::ParseError& error) {
    arguments.style = StyleOf(app);
    return absl::InvalidArgumentError(error.what());
  }
  arguments.style = StyleOf(app);
  return Interpret(app, access, arguments);
}

}  // namespace lapse::cli
