#include "client/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <limits>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/lab/trace.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/client.h"

namespace lapse::cli {
namespace {

constexpr absl::Duration kMillisecond = absl::Milliseconds(1);
constexpr absl::Duration kLongestLabTime = absl::Minutes(10);
constexpr int64_t kFewestBandKeys = 100;
constexpr int64_t kMostLabKeys = 10'000'000;

constexpr const char* kFooter =
    R"(Any other words are sent to the node as a command. Options go before them.
A TIME is written like 250ms or 1.5s. A bare number counts milliseconds.
Exit codes: 0 done, 1 refused or failed, 2 bad usage, 3 a node is unavailable.

Examples:
  lapse set greeting hello ex 10
  lapse --url 127.0.0.1:7380 get greeting
  lapse --url 127.0.0.1:7380 replica delay 500ms
  lapse --url 127.0.0.1:7380 promote
  lapse lab stale-read)";

CLI::Option* AddTime(CLI::App& app, const std::string& name,
                     const std::function<void(absl::Duration)>& store, absl::Duration least,
                     absl::Duration most, const std::string& help) {
  const auto parse = [=](const std::string& text) {
    absl::Duration time;
    const std::string with_unit = ParseInteger(text).has_value() ? text + "ms" : text;
    if (absl::ParseDuration(with_unit, &time) && least <= time && time <= most) {
      return store(absl::Ceil(time, kMillisecond));
    }
    throw CLI::ValidationError(
        name, absl::StrCat(Quoted(text), " is not a time from ", absl::FormatDuration(least),
                           " to ", absl::FormatDuration(most)));
  };
  return app.add_option_function<std::string>(name, parse, help)->type_name("TIME");
}

CLI::Option* AddTime(CLI::App& app, const std::string& name, absl::Duration& target,
                     absl::Duration least, absl::Duration most, const std::string& help) {
  const auto store = [&target](absl::Duration time) { target = time; };
  return AddTime(app, name, store, least, most, help)->default_str(absl::FormatDuration(target));
}

// CLI11's own conversion would read 010 as octal.
template <typename Integer>
CLI::Option* AddInteger(CLI::App& app, const std::string& name, Integer& target, int64_t least,
                        int64_t most, const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    const std::optional<int64_t> value = ParseInteger(text);
    if (!value.has_value() || *value < least || *value > most) {
      throw CLI::ValidationError(
          name, absl::StrCat(Quoted(text), " is not a number from ", least, " to ", most));
    }
    target = static_cast<Integer>(*value);
  };
  return app.add_option_function<std::string>(name, parse, help)
      ->type_name("N")
      ->default_str(absl::StrCat(target));
}

// Its items are parted by commas, or the option is repeated.
template <typename Item>
void AddList(CLI::App& app, const std::string& name, std::vector<Item>& target,
             Item (*parse_item)(const std::string&), const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    target.clear();
    for (const absl::string_view item : absl::StrSplit(text, ',')) {
      target.push_back(parse_item(std::string(absl::StripAsciiWhitespace(item))));
    }
  };
  app.add_option_function<std::string>(name, parse, help)
      ->join(',')
      ->type_name("LIST")
      ->default_str(absl::StrJoin(target, ","));
}

double ParseCapacity(const std::string& text) {
  double percent = 0;
  if (absl::SimpleAtod(absl::StripSuffix(text, "%"), &percent) && percent > 0 && percent <= 100) {
    return percent;
  }
  throw CLI::ValidationError("--capacity",
                             Quoted(text) + " is not a percentage above 0, up to 100");
}

std::string ParsePolicy(const std::string& text) {
  const std::vector<std::string> policies = Comparison().policies;
  if (std::ranges::find(policies, text) != policies.end()) return text;
  throw CLI::ValidationError("--policy",
                             Quoted(text) + " is not one of " + absl::StrJoin(policies, ", "));
}

CLI::App& AddAction(CLI::App& parent, const std::string& name, Action action, Arguments& arguments,
                    const std::string& help) {
  return *parent.add_subcommand(name, help)->callback([action, &arguments] {
    arguments.action = action;
  });
}

void AddBoundOptions(CLI::App& app, sdk::ReadBound& bound) {
  const auto parse_token = [&bound](const std::string& text) {
    const absl::StatusOr<sdk::Position> position = sdk::ParseToken(text);
    if (!position.ok()) {
      throw CLI::ValidationError("--after", std::string(position.status().message()));
    }
    bound.after = *position;
  };
  app.add_option_function<std::string>("--after", parse_token,
                                       "A read sees the write that gave this token")
      ->type_name("TOKEN");
  AddTime(
      app, "--max-staleness", [&bound](absl::Duration time) { bound.max_staleness = time; },
      absl::ZeroDuration(), absl::Hours(24), "A read sees all that the primary had this long ago");
  AddTime(
      app, "--max-wait", [&bound](absl::Duration time) { bound.max_wait = time; },
      absl::ZeroDuration(), absl::Minutes(1), "How long a replica may take to get that fresh");
}

void AddClusterActions(CLI::App& app, Arguments& arguments) {
  AddAction(app, "status", Action::kStatus, arguments,
            "Show the role, position and lag of each node of the cluster");
  CLI::App& promote = AddAction(app, "promote", Action::kPromote, arguments,
                                "Make the replica at --url the primary, and lose no write");
  AddTime(promote, "--wait", arguments.promote_wait, kMillisecond, absl::Minutes(10),
          "How long the replica may take to catch up, and then the others to follow it");
  CLI::App& verify = AddAction(app, "verify", Action::kVerify, arguments,
                               "Compare each replica with the node that it follows");
  AddTime(verify, "--wait", arguments.verify_wait, kMillisecond, absl::Hours(24),
          "How long each comparison may take");
}

void AddReplicaActions(CLI::App& app, Arguments& arguments) {
  CLI::App& replica = *app.add_subcommand("replica", "Hold back the replica at --url");
  CLI::App& delay = AddAction(replica, "delay", Action::kDelayReplica, arguments,
                              "Apply each record this long after it arrives");
  AddTime(delay, "time", arguments.delay, absl::ZeroDuration(), absl::Hours(24), "0 ends the delay")
      ->default_str("")
      ->required();
  AddAction(replica, "pause", Action::kPauseReplica, arguments, "Stop applying records");
  CLI::App& step = AddAction(replica, "step", Action::kStepReplica, arguments,
                             "Apply the next writes while paused, and print their records");
  AddInteger(step, "count", arguments.steps, 1, std::numeric_limits<uint32_t>::max(),
             "How many writes");
  AddAction(replica, "resume", Action::kResumeReplica, arguments, "Apply records again");
}

void AddComparisonOptions(CLI::App& app, Comparison& comparison) {
  CLI::Option* trace = app.add_option_function<std::string>(
      "--trace", [&comparison](const std::string& path) { comparison.trace = path; },
      "Requests to replay, one key a line; - is standard input");
  trace->type_name("FILE");
  app.add_option("--load", comparison.load, "Requests to make up instead")
      ->type_name("NAME")
      ->check(CLI::IsMember({"power-law", "loop"}))
      ->capture_default_str()
      ->excludes(trace);
  AddInteger(app, "--keys", comparison.keys, 1, kMostLabKeys, "Keys that the load draws on")
      ->excludes(trace);
  AddInteger(app, "--requests", comparison.requests, 1, lab::kMostRequests, "The load's length")
      ->excludes(trace);
  AddList(app, "--capacity", comparison.capacity_percents, ParseCapacity,
          "Room in the cache, as percentages of the distinct keys");
  AddList(app, "--policy", comparison.policies, ParsePolicy, "The policies to compare");
  AddInteger(app, "--rate", comparison.rate, 0, lab::kMostRequests,
             "The most requests a second; 0 is no limit");
  app.add_flag("--csv", comparison.csv, "Print only the counts, as CSV");
}

void AddLabs(CLI::App& app, Arguments& arguments) {
  CLI::App& labs = *app.add_subcommand("lab", "Run an experiment on throwaway nodes");

  CLI::App& stale_read = AddAction(labs, "stale-read", Action::kStaleReadLab, arguments,
                                   "Time how long a delayed replica serves a removed key");
  AddTime(stale_read, "--ttl", arguments.ttl, kMillisecond, kLongestLabTime,
          "The TTL of the key that expires");
  AddTime(stale_read, "--delay", arguments.delay, absl::ZeroDuration(), kLongestLabTime,
          "How late the replica applies each record");

  CLI::App& expiry = AddAction(labs, "expiry", Action::kExpiryLab, arguments,
                               "Plot the due keys still held, for each active-expire-mode");
  AddInteger(expiry, "--due", arguments.load.due_keys, 1, kMostLabKeys,
             "Keys that fall due together");
  AddInteger(expiry, "--live", arguments.load.live_keys, 0, kMostLabKeys,
             "Keys whose deadline is far off");
  AddTime(expiry, "--duration", arguments.load.duration, absl::Milliseconds(100), kLongestLabTime,
          "How long to watch after the deadline");

  CLI::App& lru = AddAction(labs, "lru", Action::kLruLab, arguments,
                            "Draw which keys sampled LRU evicts, beside exact LRU");
  AddInteger(lru, "--keys", arguments.bands.keys, kFewestBandKeys, kMostLabKeys,
             "Keys that fit in the cache");
  lru.add_flag("--reverse", arguments.bands.reverse, "Read the keys newest first");
  lru.add_option("--svg", arguments.svg, "Where to write the picture")
      ->type_name("FILE")
      ->capture_default_str();

  CLI::App& hit_ratio = AddAction(labs, "hit-ratio", Action::kHitRatioLab, arguments,
                                  "Compare the eviction policies with exact LRU");
  AddComparisonOptions(hit_ratio, arguments.comparison);

  for (CLI::App* lab : {&stale_read, &expiry, &lru, &hit_ratio}) {
    lab->add_option("--lapsed", arguments.lapsed, "The server (default: beside lapse, or on PATH)")
        ->type_name("FILE");
  }
}

void Define(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", "lapse " LAPSE_VERSION, "Print the version and exit");
  app.add_option("-u,--url", arguments.url, "The node, with its gRPC port")
      ->type_name("URL")
      ->envname("LAPSE_URL")
      ->capture_default_str();
  AddInteger(app, "-n,--database", arguments.client.database, 0,
             std::numeric_limits<int32_t>::max(), "The database of a command's keys");
  AddTime(app, "--timeout", arguments.client.timeout, kMillisecond, absl::Hours(24),
          "How long each call may take");
  app.add_flag("--raw", arguments.raw, "Print a reply's bytes as they are, for a script");
  app.add_flag("--token", arguments.print_token, "Print the command's token after its reply");
  AddBoundOptions(app, arguments.client.bound);

  // Subcommands inherit what is set before they are added, and not what is set after.
  app.fallthrough()->require_subcommand(0, 1);
  AddClusterActions(app, arguments);
  AddReplicaActions(app, arguments);
  AddLabs(app, arguments);
  app.prefix_command()->footer(kFooter);
}

// CLI11 leaves over all that it does not know, in case it is a command for the node.
absl::Status CheckLeftovers(const CLI::App& app, const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.command;
  if (!words.empty() && words.front().starts_with('-')) {
    return absl::InvalidArgumentError("there is no option " + Quoted(words.front()));
  }
  if (app.get_subcommands().empty()) {
    if (words.empty()) return absl::InvalidArgumentError("give a command, such as `lapse status`");
    if (!EqualsIgnoreCase(words.front(), "SELECT")) return absl::OkStatus();
    return absl::InvalidArgumentError("SELECT would not outlast the call; use --database");
  }
  if (arguments.action == Action::kCommand) {
    const CLI::App& group = *app.get_subcommands().front();
    std::string message = group.get_name() + " takes one of:";
    for (const CLI::App* action : group.get_subcommands({})) message += " " + action->get_name();
    return absl::InvalidArgumentError(message);
  }
  if (words.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("unexpected argument " + Quoted(words.front()));
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Calls a Lapse node, steers its replicas, and runs experiments.", "lapse");
  Define(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return Arguments{.action = Action::kPrint, .text = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return Arguments{.action = Action::kPrint, .text = absl::StrCat(version.what(), "\n")};
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  arguments.command = app.remaining();
  if (!arguments.command.empty() && arguments.command.front() == "help") {
    return Arguments{.action = Action::kPrint, .text = app.help()};
  }
  LAPSE_RETURN_IF_ERROR(CheckLeftovers(app, arguments));
  // This only checks the address: it is a call that connects.
  LAPSE_RETURN_IF_ERROR(sdk::Client::ConnectToNode(arguments.url).status());
  return arguments;
}

}  // namespace lapse::cli
