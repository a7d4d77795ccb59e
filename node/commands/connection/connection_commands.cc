#include <array>
#include <optional>

#include "absl/strings/str_cat.h"
#include "node/commands/connection/connections.h"
#include "node/commands/connection/families.h"
#include "node/core/core.h"
#include "node/core/redis_version.h"

namespace lapse {
namespace {

// Where HELLO's options have their values, or 0.
struct HelloOptions {
  size_t user = 0;
  size_t name = 0;
};

std::optional<uint8_t> ProtocolOf(const Call& call) {
  if (call.arguments.size() == 1) return call.session.protocol;
  const std::optional<int64_t> version =
      call.IntegerAt(1, INT64_MIN, "ERR Protocol version is not an integer or out of range");
  if (!version) return std::nullopt;
  if (version != 2 && version != 3) return call.Refuse("NOPROTO unsupported protocol version");
  return *version;
}

std::optional<HelloOptions> HelloOptionsOf(const Call& call) {
  HelloOptions options;
  for (size_t i = 2; i < call.arguments.size(); ++i) {
    const size_t left = call.arguments.size() - 1 - i;
    if (call.Is(i, "auth") && left >= 2) {
      options.user = i + 1;
      i += 2;
    } else if (call.Is(i, "setname") && left >= 1) {
      options.name = ++i;
      if (!CheckClientName(call, i)) return std::nullopt;
    } else {
      return call.Refuse(absl::StrCat("ERR Syntax error in HELLO option '", call.Excerpt(i), "'"));
    }
  }
  return options;
}

void Greet(const Call& call, const ConnectedClient& client) {
  Reply& reply = call.reply;
  const auto field = [&](std::string_view name) -> Reply& {
    reply.Bulk(name);
    return reply;
  };
  reply.Map(call.session.sentinel ? 6 : 7);
  // Clients choose what to send by these two.
  field("server").Bulk("redis");
  field("version").Bulk(kRedisVersion);
  field("proto").Integer(call.session.protocol);
  field("id").Count(client.id);
  field("mode").Bulk(call.session.sentinel ? "sentinel" : "standalone");
  if (!call.session.sentinel) field("role").Bulk(call.core.is_primary() ? "master" : "replica");
  field("modules").Array(0);
}

void Hello(Call& call) {
  ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  const std::optional<uint8_t> protocol = ProtocolOf(call);
  if (!protocol) return;
  const std::optional<HelloOptions> options = HelloOptionsOf(call);
  if (!options) return;
  if (const size_t user = options->user; user != 0) {
    if (!call.core.AcceptsLogin(call.arguments[user], call.arguments[user + 1],
                                call.session.sentinel)) {
      return call.Fail(kWrongPassword);
    }
    call.session.logged_in = true;
  }
  if (call.core.LocksOut(call.session)) {
    return call.Fail(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "<proto> AUTH <user> <pass> option can be used to authenticate the client and select the "
        "RESP protocol version at the same time");
  }
  if (options->name != 0) {
    client->SetName(&ConnectedClient::Names::name, call.arguments[options->name]);
  }
  call.session.protocol = *protocol;
  Greet(call, *client);
}

void Reset(Call& call) {
  ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  EndSubscriptions(call);
  // The library's name stays, as it is still true.
  client->SetName(&ConnectedClient::Names::name, "");
  client->replies = ConnectedClient::Replies::kOn;
  client->SetNoEvict(false);
  // Earlier replies may still wait for the log.
  call.session = {.logged_in = !call.core.port(call.session.sentinel).password.is_set(),
                  .sentinel = call.session.sentinel,
                  .reply_room = call.session.sentinel ? call.session.reply_room : SIZE_MAX,
                  .barrier = call.session.barrier,
                  .memory = call.session.memory,
                  .client = client};
  call.reply.Status("RESET");
}

void ChooseReads(Call& call) {
  call.session.accepts_replica = call.command.name == "readonly" && !call.session.stateless;
  call.reply.Ok();
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kConnectionCommands = std::to_array<Command>({
    {"hello", -1, kBeforeLogin, kNone, Hello, "[protocol [AUTH user password] [SETNAME name]]",
     "Chooses RESP2 or RESP3, and describes the node.", kNoScript | kNoMulti | kFast | kWhileBusy},
    {"reset", 1, kBeforeLogin, kNone, Reset, "", "Makes the connection as it was when new.",
     kNoScript | kNotQueued | kWhileSubscribed | kFast | kWhileBusy},
    {"readonly", 1, kAlways, kNone, ChooseReads, "",
     "Lets the connection read from a primary that has lost its lease. A replica needs no asking.",
     kFast | kWhileBusy},
    {"readwrite", 1, kAlways, kNone, ChooseReads, "", "Undoes READONLY.", kFast | kWhileBusy},
});

}  // namespace

std::span<const Command> ConnectionCommands() { return kConnectionCommands; }

}  // namespace lapse
