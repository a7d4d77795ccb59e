#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "node/assembly/node.h"

// The `authorization` header, with which gRPC calls log in as HTTP requests do.
namespace lapse {

inline constexpr const char* kAuthorizationHeader = "authorization";

// The value that gives `password`, whatever its bytes.
std::string AuthorizationFor(std::string_view password);

// UNAUTHENTICATED, with a message that begins NOAUTH or WRONGPASS, unless the node has no password
// or `header` gives it.
absl::Status CheckAuthorization(Node& node, std::optional<std::string_view> header);

}  // namespace lapse
