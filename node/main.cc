#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/check.h"
#include "node/config/option_table.h"
#include "node/config/reader.h"
#include "node/config/startup.h"
#include "node/core/random_seed.h"
#include "node/serve.h"
#include "replication/tools/backup.h"
#include "replication/tools/dump.h"
#include "replication/tools/repair.h"

// jemalloc reads this. Freed pages go back to the system promptly, also when
// the node is idle. With one arena, any thread can fill the holes that another has left.
extern "C" {
const char* malloc_conf =
    "narenas:1,background_thread:true,max_background_threads:1,dirty_decay_ms:100";
}

namespace lapse {
namespace {

// Makes `path` if it is missing, but not its parents, which may be a disk that is not mounted.
absl::StatusOr<std::unique_ptr<Disk>> OpenTarget(const std::string& path) {
  std::error_code error;
  const bool made = std::filesystem::create_directory(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot create dir " + path);
  if (made) {
    LAPSE_ASSIGN_OR_RETURN(const auto parent, OpenDirectory(path + "/.."));
    LAPSE_RETURN_IF_ERROR(parent->Sync());
  }
  return OpenDirectory(path);
}

absl::Status RunBackup(const std::string& dir, const std::string& target_dir) {
  LAPSE_ASSIGN_OR_RETURN(const auto source, OpenDirectory(dir));
  LAPSE_ASSIGN_OR_RETURN(const auto target, OpenTarget(target_dir));
  LAPSE_ASSIGN_OR_RETURN(const Backup backup, BackUp(*source, *target));
  std::cout << "Copied and checked " << backup.bytes << " bytes, up to record "
            << backup.last_sequence << ". To restore, start lapsed with --dir " << target->path()
            << "\n";
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<File>> OpenToRead(const std::filesystem::path& path) {
  LAPSE_ASSIGN_OR_RETURN(const auto disk, OpenDirectory(("." / path).parent_path()));
  return disk->Open(path.filename(), Disk::Mode::kRead);
}

absl::Status RunRestore(const std::string& path, const std::string& target_dir) {
  LAPSE_ASSIGN_OR_RETURN(const auto file, OpenToRead(path));
  LAPSE_ASSIGN_OR_RETURN(const auto target, OpenTarget(target_dir));
  LAPSE_RETURN_IF_ERROR(Restore(*file, *target, RandomSeed(), RandomSeed()));
  std::cout << "Restored. To serve the data, start lapsed with --dir " << target->path() << "\n";
  return absl::OkStatus();
}

absl::Status RunDump(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    LAPSE_ASSIGN_OR_RETURN(const auto disk, OpenDirectory(path));
    return DumpLog(*disk, std::cout);
  }
  LAPSE_ASSIGN_OR_RETURN(const auto file, OpenToRead(path));
  return DumpLogFile(*file, std::cout);
}

absl::Status Run(const std::vector<std::string>& arguments) {
  const std::string first = arguments.empty() ? "" : arguments[0];
  if (first == "--help" || first == "-h") {
    std::cout << Usage();
    return absl::OkStatus();
  }
  if (first == "--version" || first == "-v") {
    std::cout << "lapsed " LAPSE_VERSION "\n";
    return absl::OkStatus();
  }
  if (first == "--dump-log") {
    if (arguments.size() == 2) return RunDump(arguments[1]);
    return absl::InvalidArgumentError("--dump-log takes one directory or log file");
  }
  // A file that may grow no further must be an error, not the end of the process.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  if (first == "--repair-log") {
    if (arguments.size() != 2) {
      return absl::InvalidArgumentError("--repair-log takes one directory");
    }
    LAPSE_ASSIGN_OR_RETURN(const auto disk, OpenDirectory(arguments[1]));
    return RepairLog(*disk, kMaxDatabases, std::cout);
  }
  if (first == "--backup") {
    if (arguments.size() == 3) return RunBackup(arguments[1], arguments[2]);
    return absl::InvalidArgumentError("--backup takes a node's directory and a target directory");
  }
  if (first == "--restore") {
    if (arguments.size() == 3) return RunRestore(arguments[1], arguments[2]);
    return absl::InvalidArgumentError("--restore takes a set-aside file and a target directory");
  }
  std::vector<std::string> warnings;
  LAPSE_ASSIGN_OR_RETURN(const Options options, ReadStartupOptions(arguments, &warnings));
  return Serve(options, warnings);
}

}  // namespace
}  // namespace lapse

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  // Every user of the machine can read these.
  char** shown = argv + 1;
  for (const std::string& argument : lapse::WithoutSecrets(arguments)) {
    std::ranges::copy(argument, *shown++);
  }
  const absl::Status status = lapse::Run(arguments);
  if (status.ok()) return EXIT_SUCCESS;
  for (const absl::string_view line : absl::StrSplit(status.message(), '\n')) {
    std::cerr << "lapsed: " << line << "\n";
  }
  return EXIT_FAILURE;
}
