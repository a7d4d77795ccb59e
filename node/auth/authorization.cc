#include "node/auth/authorization.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/auth/password.h"

namespace lapse {
namespace {

struct Login {
  std::string user;
  std::string password;
};

std::optional<Login> LoginIn(std::string_view header) {
  const size_t blank = header.find(' ');
  if (blank == std::string_view::npos) return std::nullopt;
  const std::string_view scheme = header.substr(0, blank);
  const std::string_view rest = header.substr(blank + 1);
  if (EqualsIgnoreCase(scheme, "bearer")) {
    return Login{std::string(kDefaultUser), std::string(rest)};
  }
  std::string pair;
  if (!EqualsIgnoreCase(scheme, "basic") || !absl::Base64Unescape(ToAbsl(rest), &pair)) {
    return std::nullopt;
  }
  const size_t colon = pair.find(':');
  if (colon == std::string::npos) return std::nullopt;
  // As in the URL redis://:PASSWORD@HOST.
  const std::string user = colon == 0 ? std::string(kDefaultUser) : pair.substr(0, colon);
  return Login{user, pair.substr(colon + 1)};
}

}  // namespace

std::string AuthorizationFor(std::string_view password) {
  return "Basic " + absl::Base64Escape(absl::StrCat(ToAbsl(kDefaultUser), ":", ToAbsl(password)));
}

absl::Status CheckAuthorization(
    std::optional<std::string_view> header,
    absl::FunctionRef<bool(std::string_view, std::string_view)> accepts) {
  if (!header) return absl::UnauthenticatedError(ToAbsl(kNoAuth));
  const std::optional<Login> login = LoginIn(*header);
  if (!login) {
    return absl::UnauthenticatedError(
        "NOAUTH The authorization header must be Bearer PASSWORD, or Basic and then "
        "default:PASSWORD in Base64.");
  }
  if (accepts(login->user, login->password)) return absl::OkStatus();
  return absl::UnauthenticatedError(ToAbsl(kWrongPassword));
}

}  // namespace lapse
