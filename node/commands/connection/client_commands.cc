#include <array>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/commands/connection/client_filter.h"
#include "node/commands/connection/connections.h"
#include "node/commands/connection/families.h"
#include "node/core/core.h"

namespace lapse {
namespace {

using Names = ConnectedClient::Names;

std::string FlagsOf(const ConnectedClient& client) {
  std::string flags;
  if (client.subscribed()) flags += 'P';
  if (client.queueing) flags += 'x';
  if (client.blocked) flags += 'b';
  if (client.no_evict) flags += 'e';
  if (client.socket.is_unix) flags += 'U';
  return flags.empty() ? "N" : flags;
}

std::string LastCommandOf(const ConnectedClient& client) {
  const Command* command = client.last_command;
  if (command == nullptr) return "NULL";
  const char* subcommand = client.last_subcommand;
  const bool has_one = subcommand != nullptr && client.last_subcommand_of == command;
  return absl::StrCat(ToAbsl(command->name), has_one ? "|" : "", has_one ? subcommand : "");
}

void AddLine(const ConnectedClient& client, absl::Duration now, std::string& text) {
  const auto add = [&](const char* name, const absl::AlphaNum& value) {
    absl::StrAppend(&text, name, "=", value, " ");
  };
  const Names names = client.names();
  const size_t waiting_bytes = client.waiting_bytes;
  add("id", client.id);
  add("addr", client.socket.address);
  add("laddr", client.socket.local_address);
  add("fd", client.socket.descriptor);
  add("name", names.name);
  add("age", client.AgeSeconds(now));
  add("idle", client.IdleSeconds(now));
  add("flags", FlagsOf(client));
  add("db", uint32_t{client.database});
  add("sub", size_t{client.channels});
  add("psub", size_t{client.patterns});
  add("multi", client.queueing ? int64_t{client.queued_commands} : -1);
  add("qbuf", size_t{client.input_bytes});
  // Lapse has no such buffers, but clients fail on a line that lacks them.
  for (const char* name : {"qbuf-free", "argv-mem", "obl", "oll"}) add(name, 0);
  add("omem", client.output_bytes + waiting_bytes);
  add("tot-mem", client.buffer_bytes + waiting_bytes);
  add("cmd", LastCommandOf(client));
  add("user", ToAbsl(kDefaultUser));
  add("resp", static_cast<int>(client.protocol));
  add("lib-name", names.library);
  add("lib-ver", names.library_version);
  add("tot-net-in", uint64_t{client.received_bytes});
  add("tot-net-out", uint64_t{client.sent_bytes});
  add("tot-cmds", uint64_t{client.commands});
  text.back() = '\n';
}

void Id(const Call& call) {
  if (const ConnectedClient* client = ConnectionOf(call)) call.reply.Count(client->id);
}

void ClientInfo(const Call& call) {
  const ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  std::string text;
  AddLine(*client, call.core.clock().Monotonic(), text);
  call.reply.Verbatim(text);
}

void ListClients(const Call& call) {
  ClientFilter filter;
  if (!filter.Read(call)) return;
  const absl::Duration now = call.core.clock().Monotonic();
  std::string text;
  call.core.port(call.session.sentinel).clients.Visit([&](const ConnectedClient& client) {
    if (filter.Matches(client, now)) AddLine(client, now, text);
  });
  if (call.CheckReplySize(text.size())) call.reply.Verbatim(text);
}

void Kill(const Call& call) {
  const bool by_address = call.arguments.size() == 3;
  ClientFilter filter;
  if (by_address) {
    filter.address = call.arguments[2];
  } else {
    filter.skipped = call.session.client;
    if (!filter.Read(call)) return;
  }
  const absl::Duration now = call.core.clock().Monotonic();
  size_t killed = 0;
  call.core.port(call.session.sentinel).clients.Visit([&](ConnectedClient& client) {
    if (!filter.Matches(client, now)) return;
    ++killed;
    if (&client != call.session.client) return client.Kill();
    call.session.closing = true;  // The caller gets its answer first.
  });
  if (!by_address) return call.reply.Count(killed);
  killed > 0 ? call.reply.Ok() : call.Fail("ERR No such client");
}

void Unblock(const Call& call) {
  using enum KeyWaiter::Ending;
  const bool as_error = call.arguments.size() == 4 && call.Is(3, "error");
  if (call.arguments.size() == 4 && !as_error && !call.Is(3, "timeout")) {
    return call.Fail("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
  }
  const std::optional<int64_t> id = call.IntegerAt(2);
  if (!id) return;
  bool unblocked = false;
  call.core.port(call.session.sentinel).clients.Visit([&](ConnectedClient& client) {
    if (std::cmp_equal(client.id, *id)) {
      unblocked = client.Unblock(as_error ? kAsError : kAsTimeout);
    }
  });
  call.reply.Boolean(unblocked);
}

void GetName(const Call& call) {
  const ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  const std::string name = client->names().name;
  name.empty() ? call.reply.Nil() : call.reply.Bulk(name);
}

void SetName(const Call& call) {
  ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr || !CheckClientName(call, 2)) return;
  client->SetName(&Names::name, call.arguments[2]);
  call.reply.Ok();
}

void SetInfo(const Call& call) {
  ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  const bool of_name = call.Is(2, "lib-name");
  if (!of_name && !call.Is(2, "lib-ver")) {
    return call.Fail(absl::StrCat("ERR Unrecognized option '", call.Excerpt(2), "'"));
  }
  if (!CheckClientName(call, 3, call.arguments[2])) return;
  client->SetName(of_name ? &Names::library : &Names::library_version, call.arguments[3]);
  call.reply.Ok();
}

void SetReplies(const Call& call) {
  using enum ConnectedClient::Replies;
  ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  if (call.inside) return call.Fail("ERR Command 'client|reply' not allowed inside a transaction");
  if (call.Is(2, "on") || call.Is(2, "off")) {
    client->replies = call.Is(2, "on") ? kOn : kOff;
  } else if (!call.Is(2, "skip")) {
    return call.Fail(kSyntaxError);
  } else if (client->replies != kOff) {
    client->replies = kSkipNext;
  }
  call.reply.Ok();
}

void SetNoEvict(const Call& call) {
  ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  if (!call.Is(2, "on") && !call.Is(2, "off")) return call.Fail(kSyntaxError);
  client->SetNoEvict(call.Is(2, "on"));
  call.reply.Ok();
}

constexpr auto kClientSubcommands = std::to_array<Subcommand>({
    {"id", 2, 2, Id, "returns the connection's number."},
    {"info", 2, 2, ClientInfo, "describes the connection."},
    {"list", 2, SIZE_MAX, ListClients, "[filter value...]: describes each connection that matches.",
     Command::kAdmin},
    {"kill", 3, SIZE_MAX, Kill, "address|filter value...: closes the connections that match.",
     Command::kAdmin},
    {"unblock", 3, 4, Unblock, "id [TIMEOUT|ERROR]: ends a connection's wait for keys.",
     Command::kAdmin},
    {"getname", 2, 2, GetName, "returns the connection's name."},
    {"setname", 3, 3, SetName, "name: names the connection, for CLIENT LIST and SLOWLOG."},
    {"setinfo", 4, 4, SetInfo, "LIB-NAME|LIB-VER value: says which library the client is."},
    {"reply", 3, 3, SetReplies, "ON|OFF|SKIP: sends all replies, none, or all but the next."},
    {"no-evict", 3, 3, SetNoEvict, "ON|OFF: exempts the connection from maxmemory-clients.",
     Command::kAdmin},
});

void Client(Call& call) {
  // Its thread does so only between turns.
  if (call.session.client != nullptr) call.session.client->Report(call.session);
  call.RunSubcommand();
}

constexpr auto kClientCommands = std::to_array<Command>({
    {"client", -2, Command::Access::kAlways, Command::Keys::kNone, Client,
     "ID|INFO|LIST [filter value...]|KILL filter value...|UNBLOCK id "
     "[TIMEOUT|ERROR]|GETNAME|SETNAME name|SETINFO field "
     "value|REPLY mode|NO-EVICT ON|OFF|HELP",
     "Names, describes or closes the connections of Redis clients.",
     Command::kNoScript | Command::kWhileBusy, Command::Group::kConnection, kClientSubcommands},
});

}  // namespace

std::span<const Command> ClientCommands() { return kClientCommands; }

}  // namespace lapse
