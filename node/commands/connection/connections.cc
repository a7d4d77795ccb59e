#include "node/commands/connection/connections.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lapse {
namespace {

bool DenyOverGrpc(const Call& call, std::string_view remedy) {
  return call.Deny(absl::StrCat("ERR a gRPC call keeps no state: ", ToAbsl(remedy)));
}

}  // namespace

bool CheckStateful(const Call& call, std::string_view remedy) {
  return !call.session.stateless || DenyOverGrpc(call, remedy);
}

ConnectedClient* ConnectionOf(const Call& call) {
  ConnectedClient* client = call.session.client;
  if (client == nullptr) DenyOverGrpc(call, "this command needs a Redis client's connection");
  return client;
}

bool CheckClientName(const Call& call, size_t index, std::string_view what) {
  constexpr size_t kMaxBytes = 1024;
  const std::string_view name = call.arguments[index];
  if (name.size() > kMaxBytes) {
    return call.Deny(
        absl::StrCat("ERR ", ToAbsl(what), " cannot be longer than ", kMaxBytes, " bytes."));
  }
  return std::ranges::all_of(name, absl::ascii_isgraph) ||
         call.Deny(absl::StrCat("ERR ", ToAbsl(what),
                                " cannot contain spaces, newlines or special characters."));
}

}  // namespace lapse
