#include "node/config/secrets.h"

#include <climits>
#include <cstdlib>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/check.h"
#include "common/text.h"
#include "node/config/foreign_options.h"
#include "node/config/option_table.h"
#include "node/config/small_file.h"

namespace lapse {
namespace {

// In Base64 it must fit gRPC's 8 KiB of metadata.
constexpr size_t kMaxSecretBytes = 4096;

// Drops what an editor or `echo` adds. Blanks may be part of a password.
absl::StatusOr<std::string> SecretIn(absl::string_view text) {
  text = absl::StripPrefix(text, "\xEF\xBB\xBF");
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  if (text.empty()) return absl::InvalidArgumentError("it is empty");
  if (text.find('\0') != absl::string_view::npos) {
    return absl::InvalidArgumentError("it holds zero bytes, as UTF-16 does: save it as UTF-8");
  }
  if (text.find_first_of("\r\n") != absl::string_view::npos) {
    return absl::InvalidArgumentError("it holds more than one line");
  }
  LAPSE_RETURN_IF_ERROR(CheckSecret(ToStd(text)));
  return std::string(text);
}

absl::Status FindSecret(const std::string& name, const std::string& dir, Secret& secret,
                        std::vector<std::string>& warnings) {
  const std::string variable =
      "LAPSE_" + absl::StrReplaceAll(absl::AsciiStrToUpper(name), {{"-", "_"}});
  const char* inherited = secure_getenv(variable.c_str());
  std::string text = inherited == nullptr ? "" : inherited;
  if (secret.file.empty() && text.empty()) return absl::OkStatus();

  std::string source = secret.file.empty() ? variable : name + "-file";
  if (!secret.given.empty()) {
    warnings.push_back(absl::StrCat("Ignoring ", source, ", since ", name, " is set"));
    return absl::OkStatus();
  }
  if (!secret.file.empty()) {
    const std::string path = PathFrom(dir, secret.file);
    LAPSE_ASSIGN_OR_RETURN(text, ReadSmallFile(path, source));
    absl::StrAppend(&source, " ", Quoted(path, PATH_MAX));
  }
  const absl::StatusOr<std::string> found = SecretIn(text);
  if (!found.ok()) return WithContext(found.status(), source);
  secret.found = *found;
  return absl::OkStatus();
}

}  // namespace

bool IsSecretOption(std::string_view name) {
  const Option* option = FindOption(name);
  return (option != nullptr && option->value.secret != nullptr) || IsSecretForeignOption(name);
}

absl::Status CheckSecret(std::string_view secret) {
  if (secret.size() > kMaxSecretBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a password is at most ", kMaxSecretBytes, " bytes"));
  }
  // Or a tool that copies options from node to node would set a password that everyone knows.
  if (secret == kHiddenSecret) {
    return absl::InvalidArgumentError("that is what CONFIG GET shows in place of a password");
  }
  return absl::OkStatus();
}

absl::Status FindSecrets(Options& options, std::vector<std::string>& warnings) {
  for (const Option& option : AllOptions()) {
    if (option.value.secret == nullptr) continue;
    LAPSE_RETURN_IF_ERROR(
        FindSecret(option.name, options.dir, options.*option.value.secret, warnings));
  }
  return absl::OkStatus();
}

}  // namespace lapse
