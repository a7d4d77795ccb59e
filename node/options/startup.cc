#include "node/options/startup.h"

#include <glob.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/check.h"
#include "common/descriptor.h"
#include "common/text.h"
#include "node/options/option_table.h"
#include "node/words.h"

namespace lapse {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;
constexpr size_t kMaxFiles = 256;
constexpr size_t kLineBytesShown = 120;

// Applies files and flags to one Options.
class Reader {
 public:
  absl::Status ReadFile(const std::string& path);
  absl::Status Apply(std::span<const std::string> words);

  Options& options() { return options_; }

 private:
  absl::Status ReadLine(std::string_view line);
  absl::Status Include(const std::string& pattern);

  Options options_;
  std::vector<std::string> open_paths_;
  size_t files_read_ = 0;
};

absl::StatusOr<std::string> ReadText(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) return SystemError("read the config file", Quoted(path, 4096));
  text.resize(file.gcount());
  if (text.size() > kMaxFileBytes) {
    return absl::InvalidArgumentError(path + " is longer than the 1 MiB that a config file may be");
  }
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(path + " holds zero bytes, as UTF-16 does: save it as UTF-8");
  }
  return text;
}

absl::Status Reader::ReadFile(const std::string& path) {
  if (std::find(open_paths_.begin(), open_paths_.end(), path) != open_paths_.end()) {
    return absl::InvalidArgumentError(path + " includes itself");
  }
  if (++files_read_ > kMaxFiles) {
    return absl::InvalidArgumentError(absl::StrCat("more than ", kMaxFiles, " files are included"));
  }
  LAPSE_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  open_paths_.push_back(path);
  size_t number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xEF\xBB\xBF"));
    if (const absl::Status status = ReadLine(ToStd(line)); !status.ok()) {
      return WithContext(
          status, absl::StrCat(path, " line ", number, ", ", Quoted(ToStd(line), kLineBytesShown)));
    }
  }
  open_paths_.pop_back();
  return absl::OkStatus();
}

absl::Status Reader::ReadLine(std::string_view line) {
  // Checked before comments, or a file with such line ends would read as one long comment.
  if (line.find('\r') != std::string_view::npos) {
    return absl::InvalidArgumentError("lines must end in LF or CRLF, not in CR alone");
  }
  if (line.empty() || line.starts_with('#')) return absl::OkStatus();
  const std::optional<std::vector<std::string>> words = SplitWords(line);
  if (!words) return absl::InvalidArgumentError("unbalanced quotes");
  absl::Status status = Apply(*words);
  const auto is_comment = [](const std::string& word) { return word.starts_with('#'); };
  if (std::any_of(words->begin(), words->end(), is_comment) && !status.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(status.message(), " (a comment needs a line of its own)"));
  }
  return status;
}

absl::Status Reader::Apply(std::span<const std::string> words) {
  const bool is_include = EqualsIgnoreCase(words[0], "include");
  const Option* option = FindOption(words[0]);
  if (option == nullptr && !is_include) {
    return absl::InvalidArgumentError(
        absl::StrCat("unknown option ", Quoted(words[0]), ": lapsed --help lists them"));
  }
  const std::span<const std::string> values = words.subspan(1);
  if (values.empty()) return absl::InvalidArgumentError("it needs a value");
  if (values.size() > 1 && (is_include || !option->value.is_list)) {
    return absl::InvalidArgumentError(absl::StrCat("it takes one value, not ", values.size()));
  }
  if (is_include) return Include(values[0]);
  return option->value.parse(absl::StrJoin(values, " "), options_);
}

absl::Status Reader::Include(const std::string& pattern) {
  if (pattern.find_first_of("*?[") == std::string::npos) return ReadFile(pattern);
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): no thread runs yet.
  const std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  for (const std::string& path : paths) {
    LAPSE_RETURN_IF_ERROR(ReadFile(path));
  }
  return absl::OkStatus();
}

absl::Status DeriveGrpcPort(Options& options) {
  if (options.grpc_port == 0) options.grpc_port = options.port + kGrpcPortOffset;
  if (options.grpc_port > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        "grpc-port would be port + 1000 = ", options.grpc_port, ", which is too high: set it"));
  }
  if (options.grpc_port == options.port) {
    return absl::InvalidArgumentError(absl::StrCat("port and grpc-port are both ", options.port));
  }
  return absl::OkStatus();
}

bool IsFlag(const std::string& argument) { return argument.starts_with("--"); }

}  // namespace

absl::StatusOr<Options> ReadStartupOptions(std::span<const std::string> arguments) {
  Reader reader;
  auto next = arguments.begin();
  if (next != arguments.end() && !IsFlag(*next)) {
    LAPSE_RETURN_IF_ERROR(reader.ReadFile(*next++));
  }
  while (next != arguments.end()) {
    if (!IsFlag(*next)) {
      return absl::InvalidArgumentError("expected an --option, not " + Quoted(*next));
    }
    const auto end = std::find_if(next + 1, arguments.end(), IsFlag);
    const std::pair<std::string, std::string> name_and_value =
        absl::StrSplit(next->substr(2), absl::MaxSplits('=', 1));
    std::vector<std::string> words{name_and_value.first};
    if (next->find('=') != std::string::npos) words.push_back(name_and_value.second);
    words.insert(words.end(), next + 1, end);
    LAPSE_RETURN_IF_ERROR(
        WithContext(reader.Apply(words), Quoted(absl::StrJoin(next, end, " "), kLineBytesShown)));
    next = end;
  }
  LAPSE_RETURN_IF_ERROR(DeriveGrpcPort(reader.options()));
  return reader.options();
}

std::string Usage() {
  std::string text =
      "Usage: lapsed [FILE] [--option value...]\n"
      "       lapsed --dump-log DIR\n"
      "       lapsed --help | --version\n\n"
      "FILE has one option on each line, as redis.conf does, and flags override it.\n"
      "A SIZE is bytes, or a number with k, m, g (powers of 1000) or kb, mb, gb (of 1024).\n"
      "CONFIG SET can change the options that are marked *.\n";
  const Options defaults;
  for (const Option& option : AllOptions()) {
    const std::string value =
        option.default_text != nullptr ? option.default_text : option.value.format(defaults);
    absl::StrAppend(&text, "\n--", option.name, " ", option.value.syntax,
                    value.empty() ? "" : " (" + value + ")",
                    option.set == Option::Set::kAnyTime ? " *" : "", "\n    ", option.summary,
                    "\n");
  }
  return text;
}

}  // namespace lapse
