#include "node/exec/unknown.h"

#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace lapse {
namespace {

constexpr size_t kBytesShown = 128;

struct Lack {
  const char* feature;
  // One that ends in a dot stands for all that begin with it.
  const char* commands;
};

constexpr auto kLacks = std::to_array<Lack>({
    {"geo commands",
     "geoadd geodist geohash geopos georadius georadius_ro georadiusbymember georadiusbymember_ro "
     "geosearch geosearchstore"},
    {"sorting on the server", "sort sort_ro"},
    {"functions", "fcall fcall_ro function"},
    {"modules", "module bf. cf. cms. ft. json. tdigest. topk. ts."},
    {"ACL users", "acl"},
    {"cluster mode",
     "asking cluster clusterscan restore-asking spublish ssubscribe sunsubscribe trimslots"},
    {"vector sets",
     "vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim"},
    {"arrays",
     "arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget "
     "armset arnext arop arring arscan arseek arset"},
    {"deadlines on hash fields",
     "hexpire hexpireat hexpiretime hgetex hpersist hpexpire hpexpireat hpexpiretime hpttl hsetex "
     "httl"},
    {"Redis's serialization format", "dump migrate restore"},
    {"Redis's replication protocol", "psync replconf sync"},
});

// Null if there is none.
const char* FeatureOf(std::string_view name) {
  static const auto features = [] {
    absl::flat_hash_map<absl::string_view, const char*> by_command;
    for (const auto [feature, commands] : kLacks) {
      for (const absl::string_view command : absl::StrSplit(commands, ' ')) {
        by_command[command] = feature;
      }
    }
    return by_command;
  }();
  if (const size_t dot = name.find('.'); dot != name.npos) name = name.substr(0, dot + 1);
  const auto found = features.find(absl::AsciiStrToLower(ToAbsl(name)));
  return found != features.end() ? found->second : nullptr;
}

}  // namespace

// Clients find out what a server can do by how this begins.
std::string UnknownCommand(Arguments arguments) {
  const std::string_view name = arguments[0].substr(0, kBytesShown);
  const std::string start = absl::StrCat("ERR unknown command '", ToAbsl(name), "', ");
  if (const char* feature = FeatureOf(name)) return absl::StrCat(start, "as Lapse lacks ", feature);
  std::string shown;
  for (const std::string_view argument : arguments.subspan(1)) {
    if (shown.size() >= kBytesShown) break;
    absl::StrAppend(&shown, "'", ToAbsl(argument.substr(0, kBytesShown - shown.size())), "' ");
  }
  return absl::StrCat(start, "with args beginning with: ", shown);
}

}  // namespace lapse
