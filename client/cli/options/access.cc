#include "client/cli/options/access.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "client/cli/cluster/cluster.h"
#include "common/check.h"
#include "common/descriptor.h"
#include "common/text.h"
#include "lapse/client.h"
#include "lapse/url.h"

namespace lapse::cli {
namespace {

constexpr size_t kLongestPasswordFileBytes = 8192;
constexpr absl::Duration kLongestProbe = absl::Seconds(2);

absl::StatusOr<std::string> ReadPasswordFile(const std::string& path) {
  const std::string name = "the password file " + Quoted(path, path.size());
  std::ifstream file(path, std::ios::binary);
  std::string text(kLongestPasswordFileBytes + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) return SystemError("read", name);
  text.resize(file.gcount());

  const auto fault = [&](const char* what) { return absl::InvalidArgumentError(name + what); };
  if (text.size() > kLongestPasswordFileBytes) return fault(" is larger than 8 KiB");
  if (text.find('\0') != std::string::npos) {
    return fault(" holds zero bytes, as UTF-16 does; save it as UTF-8");
  }
  std::string password(absl::StripPrefix(text, "\xef\xbb\xbf"));
  password.erase(password.find_last_not_of("\r\n") + 1);
  if (password.empty()) return fault(" is empty");
  if (password.find_first_of("\r\n") != std::string::npos) return fault(" has more than one line");
  return password;
}

absl::StatusOr<std::string> ChoosePassword(const AccessOptions& access, std::string from_url) {
  if (access.password.has_value()) return *access.password;
  if (access.ask_password) return AskForPassword();
  if (access.password_file.has_value()) return ReadPasswordFile(*access.password_file);
  if (!from_url.empty()) return from_url;
  return std::string(absl::NullSafeStringView(std::getenv("LAPSE_PASSWORD")));
}

void ChooseTls(const AccessOptions& access, std::optional<sdk::TlsOptions>& tls) {
  if (access.tls && !tls.has_value()) tls.emplace();
  for (const auto file :
       {&sdk::TlsOptions::ca_file, &sdk::TlsOptions::cert_file, &sdk::TlsOptions::key_file}) {
    if ((access.tls_files.*file).empty()) continue;
    if (!tls.has_value()) tls.emplace();
    (*tls).*file = access.tls_files.*file;
  }
}

std::string ChooseNode(const std::vector<std::string>& addresses, sdk::ClientOptions options) {
  if (addresses.size() == 1) return addresses.front();
  options.timeout = std::min(options.timeout, kLongestProbe);
  // A node that refuses the password has more to tell than one that is dead.
  const auto rank = [](const absl::StatusOr<sdk::NodeStatus>& node) {
    const bool primary = node.ok() && node->role == sdk::Role::kPrimary;
    return std::tuple(primary, primary ? node->position.epoch_number : 0, node.ok(),
                      absl::IsUnauthenticated(node.status()));
  };
  std::vector<Member> members;
  members.reserve(addresses.size());
  for (const std::string& address : addresses) members.push_back(AskForStatus(address, options));
  return std::ranges::max(members, {}, [&](const Member& each) { return rank(each.status); })
      .address;
}

}  // namespace

absl::StatusOr<std::string> ResolveAccess(const AccessOptions& access,
                                          sdk::ClientOptions& options) {
  LAPSE_ASSIGN_OR_RETURN(const sdk::Url url, sdk::ParseUrl(access.url));
  options = url.Over(std::move(options));
  options.database = access.database.value_or(options.database);
  options.timeout = access.timeout.value_or(options.timeout);
  ChooseTls(access, options.credentials.tls);
  // This checks the certificates before a person is asked anything, and does not connect.
  LAPSE_RETURN_IF_ERROR(sdk::Client::ConnectToNode(url.addresses.front(), options).status());
  LAPSE_ASSIGN_OR_RETURN(options.credentials.password,
                         ChoosePassword(access, options.credentials.password));
  return ChooseNode(url.addresses, options);
}

absl::StatusOr<std::string> AskForPassword() {
  // Without a terminal, OpenSSL would take a line that is meant for something else.
  if (!std::ifstream("/dev/tty")) {
    return absl::FailedPreconditionError(
        "there is no terminal to ask for the password on; use --password-file or LAPSE_PASSWORD");
  }
  std::array<char, kLongestPasswordFileBytes + 1> line{};
  if (EVP_read_pw_string(line.data(), line.size() - 1, "Password: ", /*verify=*/0) != 0) {
    return absl::CancelledError("no password was given");
  }
  return std::string(line.data());
}

}  // namespace lapse::cli
