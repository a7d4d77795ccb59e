// The C++ SDK's side of the scenarios that use it. It prints one figure a line.
//
//   sdk_load many|lone URL KEYS CALLS
//   sdk_load watch URL KEYS MILLISECONDS
//   sdk_load hold URL WATCHES SECONDS

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <iostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "common/random.h"
#include "common/text.h"
#include "lapse/client.h"

namespace lapse::sdk {
namespace {

// As many as redis-benchmark has with its 50 connections at pipeline 16.
constexpr int kCallsInFlight = 800;

[[noreturn]] void Quit(std::string_view reason) {
  std::cerr << reason << '\n';
  std::quick_exit(1);
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) Quit(result.status().ToString());
  return *std::move(result);
}

// These two are load.py's key() and value().
std::string_view KeyOf(uint64_t index, std::string& buffer) {
  buffer = "key:000000000000";
  for (size_t place = buffer.size(); index > 0; index /= 10) {
    buffer[--place] = static_cast<char>('0' + index % 10);
  }
  return buffer;
}

void CheckValue(uint64_t index, const absl::StatusOr<std::optional<std::string>>& result) {
  if (!result.ok()) Quit(result.status().ToString());
  const std::optional<std::string>& value = *result;
  if (!value || !value->starts_with("v0:")) Quit("a key is missing");
  uint64_t found = UINT64_MAX;
  std::from_chars(value->data() + 3, value->data() + value->size(), found);
  if (found != index) Quit("a key has another's value");
}

// Each answer starts the next call, on the client's thread.
class Chains {
 public:
  Chains(const Client& client, uint64_t keys, int64_t calls)
      : client_(client.Async()), keys_(keys), unstarted_(calls), unanswered_(calls) {}

  void Run() {
    client_.Get("", [this](const auto&) {
      for (int i = 0; i < kCallsInFlight; ++i) StartOne();
    });
    finished_.get_future().wait();
  }

 private:
  void StartOne() {
    if (unstarted_-- <= 0) return;
    const uint64_t index = random_.Below(keys_);
    client_.Get(KeyOf(index, key_), [this, index](const auto& result) {
      CheckValue(index, result);
      if (--unanswered_ == 0) return finished_.set_value();
      StartOne();
    });
  }

  const AsyncClient client_;
  const uint64_t keys_;
  int64_t unstarted_;
  int64_t unanswered_;
  Random random_{1};
  std::string key_;
  std::promise<void> finished_;
};

// The elapsed microseconds a GET.
void Many(std::string_view url, uint64_t keys, int64_t calls) {
  const Client client = Must(Client::Connect(url));
  Chains chains(client, keys, calls);
  const absl::Time start = absl::Now();
  chains.Run();
  std::cout << absl::ToDoubleMicroseconds((absl::Now() - start) / calls) << '\n';
}

// The mean microseconds of a GET with no other under way: batched, and then unary.
void Lone(std::string_view url, uint64_t keys, int64_t calls) {
  constexpr int64_t kTurn = 100;
  std::vector<std::pair<Client, absl::Duration>> ways = {{Must(Client::Connect(url)), {}},
                                                         {Must(Client::ConnectToNode(url)), {}}};
  Random random(1);
  std::string key;
  const int64_t turns = std::max<int64_t>(calls / kTurn, 1);
  // The first turn connects, and does not count.
  for (int64_t turn = 0; turn <= turns; ++turn) {
    for (auto& [client, spent] : ways) {
      const absl::Time start = absl::Now();
      for (int64_t i = 0; i < kTurn; ++i) {
        const uint64_t index = random.Below(keys);
        CheckValue(index, client.Get(KeyOf(index, key)));
      }
      if (turn > 0) spent += absl::Now() - start;
    }
  }
  for (const auto& [client, spent] : ways) {
    std::cout << absl::ToDoubleMicroseconds(spent / (turns * kTurn)) << '\n';
  }
}

// For keys that fall due evenly over `span`, the milliseconds from each deadline to its event.
void Watch(std::string_view url, uint64_t keys, absl::Duration span) {
  const Client client = Must(Client::Connect(url));
  const absl::Time first = absl::Now() + absl::Milliseconds(500);
  Batch batch;
  for (uint64_t index = 0; index < keys; ++index) {
    batch.Set("due:" + std::to_string(index), "v", {.expiry = first + span * index / keys});
  }
  const BatchResults written = Must(client.Run(std::move(batch)));
  Watcher watcher = Must(client.Watch("due:", {.after = written.position()}));
  if (absl::Now() > first) Quit("writing the keys took until after the first was due");
  std::vector<absl::Duration> delays;
  while (delays.size() < keys) {
    const std::optional<Event> event = Must(watcher.Next(absl::Seconds(10)));
    if (!event || event->kind != Event::Kind::kExpired || !event->deadline) {
      Quit("an expiry is missing");
    }
    delays.push_back(absl::Now() - *event->deadline);
  }
  for (const absl::Duration delay : delays) std::cout << absl::ToDoubleMilliseconds(delay) << '\n';
}

// Opens watches that match nothing, prints their number, and holds them for `span`.
void Hold(std::string_view url, uint64_t count, absl::Duration span) {
  const Client client = Must(Client::Connect(url));
  std::vector<Watcher> watchers;
  while (watchers.size() < count) {
    watchers.push_back(Must(client.Watch("idle:" + std::to_string(watchers.size()))));
  }
  std::cout << count << '\n' << std::flush;
  absl::SleepFor(span);
}

void Run(const std::vector<std::string_view>& words) {
  if (words.size() != 4) Quit("usage: sdk_load many|lone|watch|hold URL KEYS AMOUNT");
  const int64_t keys = ParseInteger(words[2]).value_or(0);
  const int64_t amount = ParseInteger(words[3]).value_or(0);
  if (keys <= 0 || amount <= 0) Quit("KEYS and AMOUNT must be positive");
  if (words[0] == "many") return Many(words[1], keys, amount);
  if (words[0] == "lone") return Lone(words[1], keys, amount);
  if (words[0] == "watch") return Watch(words[1], keys, absl::Milliseconds(amount));
  if (words[0] == "hold") return Hold(words[1], keys, absl::Seconds(amount));
  Quit("the mode is not many, lone, watch or hold");
}

}  // namespace
}  // namespace lapse::sdk

int main(int argc, char** argv) { lapse::sdk::Run({argv + 1, argv + argc}); }
