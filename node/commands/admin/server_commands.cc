#include <spdlog/spdlog.h>

#include <array>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/commands/admin/families.h"
#include "node/config/rewrite.h"
#include "node/core/connected_client.h"
#include "node/exec/call.h"

namespace lapse {
namespace {

void Echo(Call& call) { call.ReplyBulk(call.arguments[1]); }

void Ping(Call& call) {
  if (call.arguments.size() > 2) return call.FailArity();
  const ConnectedClient* client = call.session.client;
  // Its client takes all that comes for a message.
  if (client != nullptr && client->subscriber != nullptr && !call.reply.resp3()) {
    call.reply.Array(2);
    call.reply.Bulk("pong");
    return call.reply.Bulk(call.arguments.size() == 2 ? call.arguments[1] : "");
  }
  if (call.arguments.size() == 2) return Echo(call);
  call.reply.Status("PONG");
}

void Auth(Call& call) {
  if (call.arguments.size() > 3) return call.Fail(kSyntaxError);
  const bool names_user = call.arguments.size() == 3;
  if (!names_user && !call.core.port(call.session.sentinel).password.is_set()) {
    return call.Fail(
        "ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?");
  }
  const std::string_view user = names_user ? call.arguments[1] : kDefaultUser;
  if (!call.core.AcceptsLogin(user, call.arguments.back(), call.session.sentinel)) {
    return call.Fail(kWrongPassword);
  }
  call.session.logged_in = true;
  call.reply.Ok();
}

void Select(Call& call) {
  const std::optional<uint32_t> database = call.DatabaseAt(1);
  if (!database) return;
  call.session.database = *database;
  call.reply.Ok();
}

void Quit(Call& call) {
  call.session.closing = true;
  call.reply.Ok();
}

void Time(Call& call) {
  constexpr int64_t kMicrosPerSecond = 1'000'000;
  const int64_t now_us =
      call.inside ? call.transaction->now_ms() * 1000 : call.core.deadline_clock().UnixMicros();
  call.reply.Array(2);
  call.reply.Bulk(absl::StrCat(now_us / kMicrosPerSecond));
  call.reply.Bulk(absl::StrCat(now_us % kMicrosPerSecond));
}

void ConfigGet(const Call& call) {
  const OptionPairs matches = MatchOptions(call.core.options(), call.arguments.subspan(2));
  size_t bytes = 0;
  for (const auto& [name, value] : matches) bytes += name.size() + value.size();
  if (!call.CheckArraySize(2 * matches.size(), bytes)) return;
  call.reply.Map(matches.size());
  for (const auto& [name, value] : matches) {
    call.reply.Bulk(name);
    call.reply.Bulk(value);
  }
}

void ConfigSet(const Call& call) {
  if (call.arguments.size() % 2 != 0) return call.Fail(kSyntaxError);
  OptionPairs changes;
  for (size_t i = 2; i < call.arguments.size(); i += 2) {
    changes.emplace_back(call.arguments[i], call.arguments[i + 1]);
  }
  const absl::Status status = call.core.config().Set(changes);
  if (!status.ok()) return call.Fail(absl::StrCat("ERR ", status.message()));
  call.reply.Ok();
}

void ConfigRewrite(const Call& call) {
  if (call.core.options().config_file.empty()) {
    return call.Fail("ERR The server is running without a config file");
  }
  Node& node = NodeOf(call);
  const std::optional<absl::Status> status = call.Await(node.chores(), [&node] {
    return node.roles().file().RewriteConfig([&] { return RewriteConfigFile(node.options()); });
  });
  if (!status) return;
  if (!status->ok()) {
    const std::string cause = Printable(MessageOf(*status));
    spdlog::warn("CONFIG REWRITE failed: {}", cause);
    return call.Fail("ERR Rewriting config file: " + cause);
  }
  call.reply.Ok();
}

void ConfigResetStat(const Call& call) {
  call.core.counters().Reset();
  call.core.store().ResetCounters();
  call.core.applier().relay().ResetDropped();
  NodeOf(call).scripts().ResetStoppedScripts();
  call.reply.Ok();
}

constexpr auto kConfigSubcommands = std::to_array<Subcommand>({
    {"get", 3, SIZE_MAX, ConfigGet, "pattern...: returns the options that match, with values."},
    {"set", 4, SIZE_MAX, ConfigSet, "name value...: changes all the options or none."},
    {"rewrite", 2, 2, ConfigRewrite, "writes the options to the file, and keeps its other lines."},
    {"resetstat", 2, 2, ConfigResetStat, "sets the counters of INFO to zero."},
});

void Shutdown(Call& call) {
  bool save = false;
  bool no_save = false;
  bool force = false;
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    if (call.Is(i, "save")) {
      save = true;
    } else if (call.Is(i, "nosave")) {
      no_save = true;
    } else if (call.Is(i, "force")) {
      force = true;
    } else if (call.Is(i, "abort") && call.arguments.size() == 2) {
      return call.Fail("ERR No shutdown in progress.");
    } else if (!call.Is(i, "now")) {
      return call.Fail(kSyntaxError);
    }
  }
  if (save && no_save) return call.Fail(kSyntaxError);
  absl::Status kept = call.core.log().Flush();
  if (save && !call.core.options().append_only) {
    kept = absl::FailedPreconditionError("SAVE was asked for, and appendonly is no");
  }
  if (!kept.ok() && !force) {
    spdlog::warn("Refusing SHUTDOWN without FORCE: {}", MessageOf(kept));
    return call.Fail("ERR Errors trying to SHUTDOWN. Check logs.");
  }
  // As in Redis, the answer is that the connection closes.
  call.session.awaiting_exit = true;
  call.core.hooks().shut_down();
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kServerCommands = std::to_array<Command>({
    {"ping", -1, kRead, kNone, Ping, "[message]", "Answers PONG once the node has loaded.",
     kWhileSubscribed | kFast, Command::Group::kConnection},
    {"echo", 2, kAlways, kNone, Echo, "message", "Returns the message.", kFast,
     Command::Group::kConnection},
    {"auth", -2, kBeforeLogin, kNone, Auth, "[default] password", "Logs the connection in.",
     kNoScript | kFast | kWhileBusy, Command::Group::kConnection},
    {"select", 2, kAlways, kNone, Select, "database", "Chooses the connection's database.",
     kFast | kWhileBusy, Command::Group::kConnection},
    {"quit", -1, kBeforeLogin, kNone, Quit, "", "Closes the connection.",
     kNoScript | kNotQueued | kWhileSubscribed | kFast | kWhileBusy, Command::Group::kConnection},
    {"time", 1, kAlways, kNone, Time, "",
     "Returns the time by which deadlines are judged, as Unix seconds and microseconds.", kFast},
    {"info", -1, kAlways, kNone, Info, "[section...]", "Reports the node's state.",
     kRunsLast | kDangerous | kWhileBusy},
    {"config", -2, kAlways, kNone, BySubcommand,
     "GET pattern...|SET name value...|REWRITE|RESETSTAT|HELP",
     "Reads, changes or saves options, or resets INFO's counters.", kNoScript | kRunsLast | kAdmin,
     Command::Group::kServer, kConfigSubcommands},
    {"shutdown", -1, kAlways, kNone, Shutdown, "[SAVE|NOSAVE] [NOW] [FORCE]",
     "Syncs the log and exits. Without FORCE it refuses if the log cannot be written.",
     kNoScript | kNoMulti | kAdmin | kWhileBusy},
});

}  // namespace

std::span<const Command> ServerCommands() { return kServerCommands; }

}  // namespace lapse
