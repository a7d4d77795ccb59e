#include "client/cli/grammar/grammar.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/bench/bench.h"
#include "client/cli/commands/actions.h"
#include "client/cli/shell/shell.h"
#include "client/lab/trace.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr absl::Duration kMillisecond = absl::Milliseconds(1);
constexpr absl::Duration kLongestLabTime = absl::Minutes(10);
constexpr int64_t kFewestBandKeys = 100;
constexpr int64_t kMostLabKeys = 10'000'000;

constexpr const char* kMainFooter =
    R"(Any other words are sent to the node as a command. Options go before them.
With no words, commands are read from a prompt or from standard input.
A TIME is written like 250ms or 1.5s. A bare number counts milliseconds.
Exit codes: 0 done, 1 refused or failed, 2 bad usage, 3 a node is unavailable,
4 access denied.

Examples:
  lapse set greeting hello ex 10
  lapse --url 127.0.0.1:7380 get greeting
  lapse --json hgetall user:1
  lapse --url lapses://cache.example --tls-ca ca.crt --askpass status
  lapse watch session:
  lapse help set)";

constexpr const char* kBenchFooter =
    R"(It OVERWRITES the keys made of --prefix and ten digits, and leaves them there.
--url chooses the protocol: lapse:// is the gRPC stream, redis:// is RESP, and
memcached:// is Memcached's text protocol. Ctrl-C ends the run with its report.
Every reply is checked, and the exit code is 1 if any is an error or wrong.

Examples:
  lapse bench --depth 128
  lapse bench --url redis://127.0.0.1:6379 --keys 1000000 --writes 50 --ttl 10m
  lapse bench --url redis://127.0.0.1:6379 --rate 20000 --depth 1 --json)";

// Here and below, an optional `target` has no default to show.
template <typename Target>
CLI::Option* AddTime(CLI::App& app, const std::string& name, Target& target, absl::Duration least,
                     absl::Duration most, const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    absl::Duration time;
    const std::string with_unit = ParseInteger(text).has_value() ? text + "ms" : text;
    if (!absl::ParseDuration(with_unit, &time) || time < least || time > most) {
      throw CLI::ValidationError(
          name, absl::StrCat(Quoted(text), " is not a time from ", absl::FormatDuration(least),
                             " to ", absl::FormatDuration(most)));
    }
    target = absl::Ceil(time, kMillisecond);
  };
  CLI::Option* option = app.add_option_function<std::string>(name, parse, help)->type_name("TIME");
  const std::optional<absl::Duration> preset = target;
  return preset.has_value() ? option->default_str(absl::FormatDuration(*preset)) : option;
}

// CLI11's own conversion would read 010 as octal.
template <typename Target>
CLI::Option* AddInteger(CLI::App& app, const std::string& name, Target& target, int64_t least,
                        int64_t most, const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    const std::optional<int64_t> value = ParseInteger(text);
    if (!value.has_value() || *value < least || *value > most) {
      throw CLI::ValidationError(
          name, absl::StrCat(Quoted(text), " is not a number from ", least, " to ", most));
    }
    target = int64_t{*value};
  };
  CLI::Option* option = app.add_option_function<std::string>(name, parse, help)->type_name("N");
  const std::optional<int64_t> preset = target;
  return preset.has_value() ? option->default_str(absl::StrCat(*preset)) : option;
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

CLI::Option* AddToken(CLI::App& app, const std::string& name,
                      const std::function<void(const sdk::Position&)>& store,
                      const std::string& help) {
  const auto parse = [=](const std::string& text) {
    const absl::StatusOr<sdk::Position> position = sdk::ParseToken(text);
    if (!position.ok()) throw CLI::ValidationError(name, std::string(position.status().message()));
    store(*position);
  };
  return app.add_option_function<std::string>(name, parse, help);
}

std::string Examples(const std::vector<std::string>& lines) {
  return "Examples:\n  " + absl::StrJoin(lines, "\n  ");
}

CLI::App& AddAction(CLI::App& parent, const std::string& name, Action action, Arguments& arguments,
                    const std::string& help, const std::vector<std::string>& examples) {
  return *parent.add_subcommand(name, help)
              ->footer(Examples(examples))
              ->callback([action, &arguments] { arguments.action = action; });
}

void AddAccessOptions(CLI::App& app, AccessOptions& access) {
  app.option_defaults()->group("Connection");
  app.add_option("-u,--url", access.url, "The node, with its gRPC port")
      ->type_name("URL")
      ->envname("LAPSE_URL")
      ->capture_default_str();
  AddInteger(app, "-n,--database", access.database, 0, std::numeric_limits<int32_t>::max(),
             "The database of the keys");
  AddTime(app, "--timeout", access.timeout, kMillisecond, absl::Hours(24),
          "How long each call may take")
      ->default_str(absl::FormatDuration(sdk::ClientOptions().timeout));

  CLI::Option* password = app.add_option("-a,--password", access.password,
                                         "The password. LAPSE_PASSWORD keeps it out of ps");
  CLI::Option* file =
      AddFile(app, "--password-file", access.password_file, "Read the password from a file");
  file->excludes(password);
  app.add_flag("--askpass", access.ask_password, "Ask for the password on the terminal")
      ->excludes(password, file);

  app.add_flag("--tls", access.tls, "Use TLS, as lapses:// and the next three do");
  AddFile(app, "--tls-ca", access.tls_files.ca_file, "The authorities to trust, in PEM");
  AddFile(app, "--tls-cert", access.tls_files.cert_file, "The certificate to show, in PEM");
  AddFile(app, "--tls-key", access.tls_files.key_file, "Its private key, in PEM");
}

void AddInputAndOutputOptions(CLI::App& app, Arguments& arguments) {
  app.option_defaults()->group("Input and output");
  CLI::Option* json =
      app.add_flag("--json")->description("Print results and errors as lines of JSON");
  app.add_flag("--raw")
      ->description("Print a reply's bytes as they are, for a script")
      ->excludes(json);
  app.add_flag("--token", arguments.print_token, "Print the command's token after its reply");
  app.add_flag("-x,--stdin", arguments.last_word_from_input,
               "Take the command's last word from standard input");
}

void AddBoundOptions(CLI::App& app, Arguments& arguments) {
  app.option_defaults()->group("Freshness");
  sdk::ReadBound& bound = arguments.client.bound;
  const auto store = [&](const sdk::Position& position) {
    bound.after = position;
    arguments.after = position;
  };
  AddToken(app, "--after", store, "A read sees the write that gave this token")->type_name("TOKEN");
  AddTime(app, "--max-staleness", bound.max_staleness, absl::ZeroDuration(), absl::Hours(24),
          "A read sees all that the primary had this long ago");
  AddTime(app, "--max-wait", bound.max_wait, absl::ZeroDuration(), absl::Minutes(1),
          "How long a replica may take to get that fresh");
}

void AddWatch(CLI::App& app, Arguments& arguments) {
  CLI::App& watch = AddAction(
      app, "watch", Watch, arguments, "Print each change to the keys that begin with a prefix",
      {"lapse watch session:", "lapse watch --json --count 10 --after 1-5f0c2a9be1d3477c-42"});
  watch.add_option("prefix", arguments.prefix, "Without one, every key");
  AddToken(
      watch, "--after", [&arguments](const sdk::Position& position) { arguments.after = position; },
      "Go on after this change or token, instead of from now")
      ->type_name("POSITION");
  AddInteger(watch, "--count", arguments.most_events, 1, std::numeric_limits<int64_t>::max(),
             "Stop after this many changes");
}

void AddClusterActions(CLI::App& app, Arguments& arguments) {
  AddAction(app, "status", ShowStatus, arguments,
            "Show the role, position and lag of each node of the cluster",
            {"lapse status", "lapse status --json | jq '.nodes[].role'"});
  CLI::App& top = AddAction(app, "top", Top, arguments,
                            "Show the lag, stale reads and load of each node, as they change",
                            {"lapse top", "lapse top --json --interval 10s --count 6"});
  AddTime(top, "--interval", arguments.interval, absl::Milliseconds(100), absl::Hours(1),
          "The time between two views");
  AddInteger(top, "--count", arguments.most_frames, 1, std::numeric_limits<int64_t>::max(),
             "Stop after this many views");
  CLI::App& promote = AddAction(
      app, "promote", Promote, arguments,
      "Make the replica at --url the primary, and lose no write",
      {"lapse --url 127.0.0.1:7380 promote", "lapse --url 127.0.0.1:7380 promote --wait 1m"});
  AddTime(promote, "--wait", arguments.promote_wait, kMillisecond, absl::Minutes(10),
          "How long the replica may take to catch up, and then the others to follow it");
  promote.add_flag("--force", arguments.force,
                   "With etcd and no primary: win now, though another node may have more data. It "
                   "cannot stop a primary that holds promises");
  CLI::App& verify = AddAction(app, "verify", Verify, arguments,
                               "Compare each replica with the node that it follows",
                               {"lapse verify", "lapse verify --json"});
  AddTime(verify, "--wait", arguments.verify_wait, kMillisecond, absl::Hours(24),
          "How long each comparison may take");
}

void AddMemberActions(CLI::App& app, Arguments& arguments) {
  CLI::App& member = *app.add_subcommand("member", "List or remove the members of an etcd cluster");
  member.footer(Examples({"lapse member list", "lapse member remove 127.0.0.1:7381"}));
  AddAction(member, "list", ListMembers, arguments,
            "Show which members are registered, in sync or awaited", {"lapse member list"});
  AddAction(member, "remove", RemoveMember, arguments,
            "Forget a member that has stopped for good, so that no election waits for it",
            {"lapse member remove 127.0.0.1:7381"})
      .add_option("address", arguments.member, "Its gRPC address, as `member list` shows it")
      ->required();
}

void AddReplicaActions(CLI::App& app, Arguments& arguments) {
  CLI::App& replica = *app.add_subcommand("replica", "Hold back the replica at --url");
  replica.footer(Examples({"lapse --url 127.0.0.1:7380 replica delay 500ms",
                           "lapse --url 127.0.0.1:7380 replica pause"}));
  CLI::App& delay = AddAction(replica, "delay", DelayReplica, arguments,
                              "Apply each record this long after it arrives",
                              {"lapse --url 127.0.0.1:7380 replica delay 500ms"});
  AddTime(delay, "time", arguments.delay, absl::ZeroDuration(), absl::Hours(24), "0 ends the delay")
      ->default_str("")
      ->required();
  AddAction(replica, "pause", PauseReplica, arguments, "Stop applying records",
            {"lapse --url 127.0.0.1:7380 replica pause"});
  CLI::App& step = AddAction(replica, "step", StepReplica, arguments,
                             "Apply the next writes while paused, and print their records",
                             {"lapse --url 127.0.0.1:7380 replica step 3"});
  AddInteger(step, "count", arguments.steps, 1, std::numeric_limits<uint32_t>::max(),
             "How many writes");
  AddAction(replica, "resume", ResumeReplica, arguments, "Apply records again",
            {"lapse --url 127.0.0.1:7380 replica resume"});
}

void AddBenchKeyOptions(CLI::App& app, bench::Options& options) {
  using enum bench::Distribution;
  const std::map<std::string, bench::Distribution> distributions = {
      {"uniform", kUniform}, {"power-law", kPowerLaw}, {"sequential", kSequential}};
  bench::Load& load = options.load;
  bench::Data& data = options.data;
  app.add_option("--prefix", data.prefix, "How its keys begin")->capture_default_str();
  AddInteger(app, "--keys", load.keys, 1, bench::kMostKeys, "Keys that the load draws on");
  app.add_option_function<std::string>(
         "--distribution",
         [=, &load](const std::string& name) { load.distribution = distributions.at(name); },
         "How they are drawn")
      ->type_name("NAME")
      ->check(CLI::IsMember(distributions))
      ->default_str("uniform");
  AddInteger(app, "--seed", load.seed, 0, std::numeric_limits<int64_t>::max(),
             "The same seed gives the same requests");
  AddInteger(app, "--writes", load.write_percent, 0, 100,
             "The percentage of SETs; the rest are GETs");
  AddInteger(app, "--value-size", data.value_bytes, 0, bench::kLargestValueBytes,
             "Bytes in a value");
  // Memcached takes a longer one for a date.
  AddTime(app, "--ttl", data.ttl, kMillisecond, absl::Hours(30 * 24), "The TTL of each SET");
  app.add_flag("--no-fill", options.skip_fill, "Do not write every key before the run");
}

void AddBench(CLI::App& app, Arguments& arguments) {
  constexpr int64_t kMostConnections = 50'000;
  constexpr int64_t kDeepestBatch = 100'000;
  constexpr int64_t kHighestRate = 1'000'000'000;
  CLI::App& command = AddAction(app, "bench", bench::Bench, arguments,
                                "Measure a server under GETs and SETs, which overwrite keys", {});
  command.footer(kBenchFooter);
  AddBenchKeyOptions(command, arguments.bench);
  bench::Load& load = arguments.bench.load;
  AddInteger(command, "--connections", load.connections, 1, kMostConnections,
             "Each has one batch under way at a time");
  AddInteger(command, "--depth", load.depth, 1, kDeepestBatch, "Requests in a batch or pipeline");
  CLI::Option* duration = AddTime(command, "--duration", load.duration, kMillisecond,
                                  absl::Hours(24), "How long the run lasts");
  AddInteger(command, "--requests", load.requests, 1, std::numeric_limits<int64_t>::max(),
             "Stop after this many instead")
      ->excludes(duration);
  AddInteger(command, "--rate", load.rate, 1, kHighestRate,
             "Requests a second, timed from when they are due (default: no limit)");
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
  labs.footer(Examples({"lapse lab stale-read", "lapse lab hit-ratio --help"}));

  CLI::App& stale_read = AddAction(labs, "stale-read", RunStaleReadLab, arguments,
                                   "Time how long a delayed replica serves a removed key",
                                   {"lapse lab stale-read --ttl 2s --delay 1s"});
  AddTime(stale_read, "--ttl", arguments.ttl, kMillisecond, kLongestLabTime,
          "The TTL of the key that expires");
  AddTime(stale_read, "--delay", arguments.delay, absl::ZeroDuration(), kLongestLabTime,
          "How late the replica applies each record");

  CLI::App& expiry = AddAction(labs, "expiry", RunExpiryLab, arguments,
                               "Plot the due keys still held, for each active-expire-mode",
                               {"lapse lab expiry --due 10000 --live 500000"});
  AddInteger(expiry, "--due", arguments.load.due_keys, 1, kMostLabKeys,
             "Keys that fall due together");
  AddInteger(expiry, "--live", arguments.load.live_keys, 0, kMostLabKeys,
             "Keys whose deadline is far off");
  AddTime(expiry, "--duration", arguments.load.duration, absl::Milliseconds(100), kLongestLabTime,
          "How long to watch after the deadline");

  CLI::App& lru = AddAction(labs, "lru", RunLruLab, arguments,
                            "Draw which keys sampled LRU evicts, beside exact LRU",
                            {"lapse lab lru --reverse --svg lru.svg"});
  AddInteger(lru, "--keys", arguments.bands.keys, kFewestBandKeys, kMostLabKeys,
             "Keys that fit in the cache");
  lru.add_flag("--reverse", arguments.bands.reverse, "Read the keys newest first");
  AddFile(lru, "--svg", arguments.svg, "Where to write the picture")->capture_default_str();

  CLI::App& hit_ratio = AddAction(labs, "hit-ratio", RunHitRatioLab, arguments,
                                  "Compare the eviction policies with exact LRU",
                                  {"lapse lab hit-ratio --load loop --capacity 50,90",
                                   "lapse lab hit-ratio --trace requests.txt --csv"});
  AddComparisonOptions(hit_ratio, arguments.comparison);

  for (CLI::App* lab : {&stale_read, &expiry, &lru, &hit_ratio}) {
    AddFile(*lab, "--lapsed", arguments.lapsed, "The server (default: beside lapse, or on PATH)");
  }
}

void AddCompletion(CLI::App& app, Arguments& arguments) {
  CLI::App& completion = AddAction(
      app, "completion", PrintText, arguments, "Print the script that completes these words",
      {"source <(lapse completion bash)", "source <(lapse completion zsh)",
       "lapse completion fish | source"});
  completion.add_option("shell", arguments.shell, "The shell")
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->required();
}

}  // namespace

void DefineGrammar(CLI::App& app, Arguments& arguments, AccessOptions& access) {
  app.set_version_flag("--version", "lapse " LAPSE_VERSION, "Print the version and exit");
  // Subcommands inherit what is set before they are added, and not what is set after.
  app.fallthrough()->require_subcommand(0, 1);
  AddWatch(app, arguments);
  AddClusterActions(app, arguments);
  AddMemberActions(app, arguments);
  AddReplicaActions(app, arguments);
  AddImport(app, arguments, access);
  AddBench(app, arguments);
  AddLabs(app, arguments);
  AddCompletion(app, arguments);

  AddAccessOptions(app, access);
  AddInputAndOutputOptions(app, arguments);
  AddBoundOptions(app, arguments);
  app.prefix_command()->footer(kMainFooter);
}

}  // namespace lapse::cli
