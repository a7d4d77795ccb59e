#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "node/config/foreign_options.h"
#include "node/config/options.h"

namespace lapse {

absl::StatusOr<std::string> ReadConfigText(const std::string& path);

// The flags with each password overwritten by as many asterisks, for the process list.
std::vector<std::string> WithoutSecrets(std::span<const std::string> arguments);

// The part of `line` that lies within its byte-order mark, indent and line end.
std::string_view TrimConfigLine(std::string_view line);

// Applies files and flags in Redis's syntax, in the order given. A faulty line is noted and
// skipped, so that one run can report several.
class OptionReader {
 public:
  // It reads no further after this many.
  static constexpr size_t kMaxFaults = 10;

  struct ForeignLine {
    const ForeignOption* option;
    std::string name;  // As it was given, in lower case.
    std::vector<std::string> values;
    std::string origin;  // The file and line, or the flag.
  };

  void ReadFile(const std::string& path);
  // As if the file at `path` held `text`.
  void ReadText(const std::string& path, std::string_view text);
  void ReadFlags(std::span<const std::string> arguments);

  // What has been read, with the options that follow from others filled in.
  Options options() const;
  // Those that no later line overrides.
  const std::vector<ForeignLine>& foreign_lines() const { return foreign_lines_; }
  // Each names its line or flag.
  const std::vector<std::string>& faults() const { return faults_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  absl::Status TryFile(const std::string& path);
  absl::Status ReadLine(std::string_view line, const std::string& origin);
  void ReadFlag(std::span<const std::string> flag_and_values);
  absl::Status Apply(std::span<const std::string> words, const std::string& origin);
  absl::Status Include(const std::string& pattern);
  void Note(const absl::Status& status);

  Options options_;
  std::vector<ForeignLine> foreign_lines_;
  std::vector<std::string> faults_;
  std::vector<std::string> warnings_;
  std::vector<std::string> open_paths_;
  size_t files_read_ = 0;
  bool has_save_line_ = false;
};

}  // namespace lapse
