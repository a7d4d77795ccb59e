#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

// The `authorization` header, with which gRPC calls log in as HTTP requests do.
namespace lapse {

inline constexpr const char* kAuthorizationHeader = "authorization";

// The value that gives `password`, whatever its bytes.
std::string AuthorizationFor(std::string_view password);

// UNAUTHENTICATED, with a message that begins NOAUTH or WRONGPASS, unless `header` gives a user and
// a password that `accepts` takes.
absl::Status CheckAuthorization(
    std::optional<std::string_view> header,
    absl::FunctionRef<bool(std::string_view, std::string_view)> accepts);

}  // namespace lapse
