#include "node/config/reader.h"

#include <glob.h>

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/check.h"
#include "common/text.h"
#include "common/words.h"
#include "node/config/nearest_name.h"
#include "node/config/option_table.h"
#include "node/config/secrets.h"
#include "node/config/small_file.h"

namespace lapse {
namespace {

constexpr size_t kMaxFiles = 256;
constexpr size_t kLineBytesShown = 120;
constexpr const char* kRedisSaveRules = "3600 1 300 100 60 10000";

bool IsInclude(std::string_view name) { return EqualsIgnoreCase(name, "include"); }

bool IsKnown(std::string_view name) { return IsInclude(name) || FindOption(name) != nullptr; }

bool IsFlag(const std::string& argument) { return argument.starts_with("--"); }

// What comes before the value, also in the styles of other programs' files.
std::string_view NameIn(std::string_view line) {
  return line.substr(0, line.find_first_of(" \t=:", 1));
}

std::string_view OptionIn(std::string_view line_or_flag) {
  return ToStd(absl::StripPrefix(ToAbsl(NameIn(line_or_flag)), "--"));
}

// How many of `arguments` are the first flag and its values.
size_t FlagLength(std::span<const std::string> arguments) {
  auto next = arguments.begin() + 1;
  // A password may begin with two dashes.
  const bool awaits_secret =
      NameIn(arguments[0]) == arguments[0] && IsSecretOption(OptionIn(arguments[0]));
  if (awaits_secret && next != arguments.end() && !IsKnown(OptionIn(*next))) ++next;
  return std::find_if(next, arguments.end(), IsFlag) - arguments.begin();
}

// A line or a flag, for a message. An unknown name may be a misspelt `requirepass`, so its value
// is left out as a secret's is. So is what may be a URL with a password.
std::string ShownLine(std::string_view line) {
  const std::string_view name = OptionIn(line);
  const bool safe =
      IsKnown(name) && !IsSecretOption(name) && line.find('@') == std::string_view::npos;
  return Quoted(safe ? line : NameIn(line), kLineBytesShown);
}

absl::Status UnknownOption(std::string_view word) {
  const std::string_view name = NameIn(word);
  if (IsKnown(name)) {
    return absl::InvalidArgumentError("only blanks may part a name from its value");
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown option ", Quoted(name), ": the nearest is ",
                   ToAbsl(NearestOptionName(name)), ", and lapsed --help lists Lapse's"));
}

std::vector<std::string> PathsMatching(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace

absl::StatusOr<std::string> ReadConfigText(const std::string& path) {
  return ReadSmallFile(path, "the config file");
}

std::vector<std::string> WithoutSecrets(std::span<const std::string> arguments) {
  std::vector<std::string> shown(arguments.begin(), arguments.end());
  for (size_t first = 0, end = 0; first < arguments.size(); first = end) {
    end = first + FlagLength(arguments.subspan(first));
    if (!IsFlag(arguments[first]) || !IsSecretOption(OptionIn(arguments[first]))) continue;
    const size_t kept = NameIn(arguments[first]).size() + 1;
    for (size_t i = first; i < end; ++i) {
      if (i > first) shown[i].clear();
      if (shown[i].size() > kept) shown[i].resize(kept);
      shown[i].resize(arguments[i].size(), '*');
    }
  }
  return shown;
}

std::string_view TrimConfigLine(std::string_view line) {
  return ToStd(absl::StripAsciiWhitespace(absl::StripPrefix(ToAbsl(line), "\xEF\xBB\xBF")));
}

void OptionReader::ReadFile(const std::string& path) { Note(TryFile(path)); }

absl::Status OptionReader::TryFile(const std::string& path) {
  if (std::ranges::find(open_paths_, path) != open_paths_.end()) {
    return absl::InvalidArgumentError(path + " includes itself");
  }
  if (++files_read_ > kMaxFiles) {
    return absl::InvalidArgumentError(absl::StrCat("more than ", kMaxFiles, " files are included"));
  }
  LAPSE_ASSIGN_OR_RETURN(const std::string text, ReadConfigText(path));
  ReadText(path, text);
  return absl::OkStatus();
}

void OptionReader::ReadText(const std::string& path, std::string_view text) {
  if (text.size() > kMaxSmallFileBytes) {
    return Note(absl::InvalidArgumentError(path + " would be longer than 1 MiB"));
  }
  if (text.find('\0') != std::string_view::npos) {
    return Note(
        absl::InvalidArgumentError(path + " holds zero bytes, as UTF-16 does: save it as UTF-8"));
  }
  // An included one may be a placeholder, but this is more likely a copy that failed.
  if (open_paths_.empty() && TrimConfigLine(text).empty()) warnings_.push_back(path + " is empty");
  open_paths_.push_back(path);
  size_t number = 0;
  for (const absl::string_view whole_line : absl::StrSplit(ToAbsl(text), '\n')) {
    ++number;
    if (faults_.size() >= kMaxFaults) break;
    const std::string_view line = TrimConfigLine(ToStd(whole_line));
    // A file whose lines end in CR alone must not pass as one long comment.
    const bool is_comment = line.starts_with('#') && line.find('\r') == std::string_view::npos;
    if (line.empty() || is_comment) continue;
    const std::string origin = absl::StrCat(path, " line ", number, ", ", ShownLine(line));
    Note(WithContext(ReadLine(line, origin), origin));
  }
  open_paths_.pop_back();
}

absl::Status OptionReader::ReadLine(std::string_view line, const std::string& origin) {
  if (line.find('\r') != std::string_view::npos) {
    return absl::InvalidArgumentError("lines must end in LF or CRLF, not in CR alone");
  }
  const std::optional<std::vector<std::string>> words = SplitWords(line);
  if (!words) return absl::InvalidArgumentError("unbalanced quotes");
  // Or `bind 127.0.0.1 # note` would name two more hosts. A password may begin with #.
  const auto is_comment = [](const std::string& word) { return word.starts_with('#'); };
  if (words->size() > 2 && std::ranges::any_of(*words, is_comment) &&
      !IsSecretOption(words->front())) {
    return absl::InvalidArgumentError("a comment needs a line of its own");
  }
  return Apply(*words, origin);
}

void OptionReader::ReadFlags(std::span<const std::string> arguments) {
  while (!arguments.empty() && faults_.size() < kMaxFaults) {
    const size_t count = FlagLength(arguments);
    ReadFlag(arguments.first(count));
    arguments = arguments.subspan(count);
  }
}

void OptionReader::ReadFlag(std::span<const std::string> flag_and_values) {
  const std::string& flag = flag_and_values[0];
  if (!IsFlag(flag)) {
    return Note(absl::InvalidArgumentError("expected an --option, not " + Quoted(flag)));
  }
  const std::string origin = ShownLine(absl::StrJoin(flag_and_values, " "));
  const size_t name_end = std::min(flag.find_first_of("= "), flag.size());
  std::vector<std::string> words{flag.substr(2, name_end - 2)};
  if (flag[name_end] == '=') {
    words.push_back(flag.substr(name_end + 1));
  } else {
    // As Redis does, take "--name value" in one argument, which container files often give.
    const std::optional<std::vector<std::string>> values = SplitWords(flag.substr(name_end));
    if (!values) return Note(absl::InvalidArgumentError(origin + ": unbalanced quotes"));
    words.insert(words.end(), values->begin(), values->end());
  }
  words.insert(words.end(), flag_and_values.begin() + 1, flag_and_values.end());
  // Redis reads a bare --save so, since scripts tend to lose an empty argument.
  if (words.size() == 1 && EqualsIgnoreCase(words[0], "save")) words.emplace_back();
  if (FindOption(words[0]) == FindOption("replicaof")) options_.primary_is_flag = true;
  Note(WithContext(Apply(words, origin), origin));
}

absl::Status OptionReader::Apply(std::span<const std::string> words, const std::string& origin) {
  const std::string& name = words[0];
  const std::span<const std::string> values = words.subspan(1);
  if (!IsKnown(name)) return UnknownOption(name);
  if (values.empty()) return absl::InvalidArgumentError("it needs a value");
  const Option* option = FindOption(name);
  if (const ForeignOption* foreign = FindForeignOption(name)) {
    if (foreign->kind != ForeignOption::Kind::kLines) {
      std::erase_if(foreign_lines_, [&](const auto& line) { return line.option == foreign; });
    }
    LAPSE_RETURN_IF_ERROR(option->value.parse(absl::StrJoin(values, " "), options_));
    foreign_lines_.push_back(
        {foreign, absl::AsciiStrToLower(name), {values.begin(), values.end()}, origin});
    return absl::OkStatus();
  }
  if (values.size() > 1 && (option == nullptr || !option->value.is_list)) {
    return absl::InvalidArgumentError(absl::StrCat("it takes one value, not ", values.size()));
  }
  if (option == nullptr) return Include(values[0]);

  const OptionValue& value = option->value;
  std::string text = absl::StrJoin(values, " ");
  if (value.adds_up && !text.empty()) text = absl::StrCat(value.format(options_), " ", text);
  if (value.cap_at_start && ParseInteger(text).value_or(0) > *value.cap_at_start) {
    text = absl::StrCat(*value.cap_at_start);
    warnings_.push_back(absl::StrCat(origin, ": using ", text, ", the most that it can be"));
  }
  LAPSE_RETURN_IF_ERROR(value.parse(text, options_));
  if (option == FindOption("save")) has_save_line_ = true;
  if (option == FindOption("appendonly")) options_.log_was_asked_for = options_.append_only;
  return absl::OkStatus();
}

absl::Status OptionReader::Include(const std::string& pattern) {
  if (pattern.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError("a path cannot hold a zero byte");
  }
  if (pattern.find_first_of("*?[") == std::string::npos) {
    return TryFile(PathFrom(options_.dir, pattern));
  }
  const std::string literal_dir =
      absl::StrReplaceAll(options_.dir, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  for (const std::string& path : PathsMatching(PathFrom(literal_dir, pattern))) {
    LAPSE_RETURN_IF_ERROR(TryFile(path));
  }
  return absl::OkStatus();
}

void OptionReader::Note(const absl::Status& status) {
  if (!status.ok() && faults_.size() < kMaxFaults) faults_.emplace_back(status.message());
}

Options OptionReader::options() const {
  Options options = options_;
  if (options.grpc_port == 0 && options.resp_port() != 0) {
    options.grpc_port = options.resp_port() + kGrpcPortOffset;
  }
  // Whoever names Redis's snapshot counts on Redis's default of writing it.
  if (!has_save_line_ && options.foreign_values.contains("dbfilename")) {
    options.save_rules = kRedisSaveRules;
  }
  if (!options.save_rules.empty()) options.append_only = true;
  return options;
}

}  // namespace lapse
