#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/commands/connection/connections.h"
#include "node/commands/connection/families.h"
#include "node/exec/former_primary.h"
#include "node/exec/gate.h"
#include "node/pubsub/broker.h"
#include "node/pubsub/pattern.h"
#include "node/pubsub/subscriber.h"
#include "node/sentinel/sentinel.h"

namespace lapse {
namespace {

bool CheckChannel(const Call& call, std::string_view name) {
  // Each pattern on the node is matched against it.
  constexpr size_t kMaxBytes = size_t{64} << 10;
  return name.size() <= kMaxBytes ||
         call.Deny(absl::StrCat("ERR a channel's name may have at most ", kMaxBytes, " bytes"));
}

// Null if it has failed the call.
std::shared_ptr<const Pattern> Compile(const Call& call, std::string_view text) {
  absl::StatusOr<Pattern> pattern = Pattern::Compile(text);
  if (pattern.ok()) return std::make_shared<const Pattern>(*std::move(pattern));
  call.Fail(absl::StrCat("ERR ", pattern.status().message()));
  return nullptr;
}

void Confirm(const Call& call, std::optional<std::string_view> name, size_t subscriptions) {
  call.reply.Push(3);
  call.reply.Bulk(call.command.name);
  name ? call.reply.Bulk(*name) : call.reply.Nil();
  call.reply.Count(subscriptions);
}

// A channel's pattern is null.
using Subscriptions = absl::flat_hash_map<absl::string_view, std::shared_ptr<const Pattern>>;

// Those of the call's that `subscriber`, which may be null, lacks. It refuses all or none.
std::optional<Subscriptions> NewSubscriptions(const Call& call, Topic topic,
                                              Subscriber* subscriber) {
  Subscriptions added;
  size_t cost = subscriber != nullptr ? subscriber->cost() : 0;
  for (const std::string_view name : call.arguments.subspan(1)) {
    if (subscriber != nullptr && subscriber->Has(topic, name)) continue;
    const auto [place, is_new] = added.try_emplace(ToAbsl(name));
    if (!is_new) continue;
    if (topic == Topic::kPattern) {
      place->second = Compile(call, name);
      if (place->second == nullptr) return std::nullopt;
    } else if (!CheckChannel(call, name)) {
      return std::nullopt;
    }
    cost += Subscriber::CostOf(topic, name);
    if (call.session.sentinel && cost > kSentinelSubscriptionBytes) {
      return call.Refuse("ERR a connection on sentinel-port cannot have so many subscriptions");
    }
    if (cost > call.core.live_options().subscription_bytes) {
      return call.Refuse(
          "ERR the connection's subscriptions would exceed client-subscription-limit");
    }
  }
  return added;
}

// A primary that may have been replaced hears no message but Sentinel's events.
bool WouldHearNothing(const Call& call) {
  return call.core.admission().has_lost_lease() && !call.session.sentinel &&
         !call.session.AsksForReplica() &&
         !std::ranges::all_of(call.arguments.subspan(1), Subscriber::IsEvent);
}

template <Topic kTopic>
void Subscribe(Call& call) {
  ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  if (WouldHearNothing(call)) return call.Fail(kMasterDown);
  std::shared_ptr<Subscriber>& subscriber = client->subscriber;
  const std::optional<Subscriptions> added = NewSubscriptions(call, kTopic, subscriber.get());
  if (!added) return;
  if (subscriber == nullptr) {
    subscriber = std::make_shared<Subscriber>(NodeOf(call).broker(call.session.sentinel),
                                              call.core.journal(), *client);
  }
  for (const std::string_view name : call.arguments.subspan(1)) {
    const auto found = added->find(ToAbsl(name));
    if (found != added->end()) subscriber->Add(name, found->second);
    Confirm(call, name, subscriber->count());
  }
}

// Call it once subscriptions have ended and before that is answered, so that none of their
// messages comes later.
void WriteLastMessages(const Call& call) {
  std::shared_ptr<Subscriber>& subscriber = call.session.client->subscriber;
  subscriber->WriteMessages(SIZE_MAX, call.reply, call.session.barrier);
  // One that has missed a message stays, for its connection to be closed.
  if (subscriber->count() == 0 && !subscriber->overflowed()) subscriber.reset();
}

template <Topic kTopic>
void Unsubscribe(Call& call) {
  const ConnectedClient* client = ConnectionOf(call);
  if (client == nullptr) return;
  Subscriber* subscriber = client->subscriber.get();
  std::vector<std::string_view> names(call.arguments.begin() + 1, call.arguments.end());
  std::vector<std::string> all;
  if (names.empty() && subscriber != nullptr) {
    all = subscriber->Names(kTopic);
    names.assign(all.begin(), all.end());
  }
  if (names.empty()) {
    return Confirm(call, std::nullopt, subscriber != nullptr ? subscriber->count() : 0);
  }
  std::vector<size_t> left(names.size());
  if (subscriber != nullptr) {
    for (size_t i = 0; i < names.size(); ++i) {
      subscriber->Remove(kTopic, names[i]);
      left[i] = subscriber->count();
    }
    WriteLastMessages(call);
  }
  for (size_t i = 0; i < names.size(); ++i) Confirm(call, names[i], left[i]);
}

void Publish(Call& call) {
  if (!CheckChannel(call, call.arguments[1])) return;
  if (call.core.admission().has_lost_lease() || KnewItAsPrimary(call)) {
    DenyAndRedirect(
        call, {v1::ERROR_REASON_READ_ONLY,
               "READONLY This node is no longer the primary, so few would hear the message."});
    return;
  }
  Node& node = NodeOf(call);
  const bool forward = !node.is_replica() && node.applier().relay().has_readers();
  if (!forward && !node.broker().has_subscribers()) return call.reply.Count(0);
  const Log& log = node.log();
  // A transaction may write after it has published.
  const bool follows_write =
      call.inside || !log.HasCommitted(call.session.barrier.written_sequence);
  const auto message =
      std::make_shared<Message>(std::string(call.arguments[1]), std::string(call.arguments[2]),
                                follows_write, log.last_sequence());
  if (!call.inside) return call.reply.Count(node.broker().Publish(message, forward));
  call.gate.atomic_run().Defer(message->bytes(), [&node, message, forward] {
    message->sequence = node.log().last_sequence();
    node.broker().Publish(message, forward);
  });
  call.reply.Count(node.broker().CountReceivers(message->channel));
}

void Channels(const Call& call) {
  std::shared_ptr<const Pattern> pattern;
  if (call.arguments.size() == 3) {
    pattern = Compile(call, call.arguments[2]);
    if (pattern == nullptr) return;
  }
  const std::vector<std::string> all = NodeOf(call).broker().Channels();
  std::vector<std::string_view> names;
  for (const std::string& name : all) {
    if (pattern == nullptr || pattern->Matches(name)) names.push_back(name);
  }
  call.ReplyStrings(names);
}

void CountSubscribers(const Call& call) {
  const Arguments names = call.arguments.subspan(2);
  size_t bytes = 0;
  for (const std::string_view name : names) bytes += name.size();
  if (!call.CheckArraySize(2 * names.size(), bytes)) return;
  call.reply.Array(2 * names.size());
  for (const std::string_view name : names) {
    call.reply.Bulk(name);
    call.reply.Count(NodeOf(call).broker().SubscribersOf(name));
  }
}

void CountPatterns(const Call& call) {
  call.reply.Count(NodeOf(call).broker().Count(Topic::kPattern));
}

constexpr auto kPubSubSubcommands = std::to_array<Subcommand>({
    {"channels", 2, 3, Channels, "[pattern]: returns the channels that have a subscriber."},
    {"numsub", 2, SIZE_MAX, CountSubscribers, "[channel...]: counts the subscribers of each."},
    {"numpat", 2, 2, CountPatterns, "counts the patterns that have a subscriber."},
});

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

// These answer once for each name, which EXEC's one item for each command could not hold.
constexpr int kSubscribing = kNoScript | kNoMulti | kWhileSubscribed;

constexpr auto kPubSubCommands = std::to_array<Command>({
    {"subscribe", -2, kAlways, kNone, Subscribe<Topic::kChannel>, "channel...",
     "Has the channels' messages sent to the connection.", kSubscribing},
    {"psubscribe", -2, kAlways, kNone, Subscribe<Topic::kPattern>, "pattern...",
     "Has the messages of all channels that match sent to the connection.", kSubscribing},
    {"unsubscribe", -1, kAlways, kNone, Unsubscribe<Topic::kChannel>, "[channel...]",
     "Ends the subscriptions to these channels, or to all.", kSubscribing},
    {"punsubscribe", -1, kAlways, kNone, Unsubscribe<Topic::kPattern>, "[pattern...]",
     "Ends the subscriptions to these patterns, or to all.", kSubscribing},
    {"publish", 3, kAlways, kNone, Publish, "channel message",
     "Sends a message to subscribers here and on replicas, and counts those here.", kFast},
    {"pubsub", -2, kAlways, kNone, BySubcommand,
     "CHANNELS [pattern]|NUMSUB [channel...]|NUMPAT|HELP", "Reports this node's subscriptions.", 0,
     Command::Group::kPubSub, kPubSubSubcommands},
});

}  // namespace

void EndSubscriptions(const Call& call) {
  if (call.session.client->subscriber == nullptr) return;
  call.session.client->subscriber->RemoveAll();
  WriteLastMessages(call);
}

std::span<const Command> PubSubCommands() { return kPubSubCommands; }

}  // namespace lapse
