#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/check.h"
#include "node/options/startup.h"
#include "node/serve.h"
#include "replication/dump.h"

// jemalloc reads this. Freed pages go back to the system promptly, also when
// the node is idle.
extern "C" {
const char* malloc_conf = "background_thread:true,max_background_threads:1,dirty_decay_ms:100";
}

namespace lapse {
namespace {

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
    if (arguments.size() != 2) return absl::InvalidArgumentError("--dump-log takes one directory");
    LAPSE_ASSIGN_OR_RETURN(const auto disk, OpenDirectory(arguments[1]));
    return DumpLog(*disk, std::cout);
  }
  std::vector<std::string> warnings;
  LAPSE_ASSIGN_OR_RETURN(const Options options, ReadStartupOptions(arguments, &warnings));
  return Serve(options, warnings);
}

}  // namespace
}  // namespace lapse

int main(int argc, char** argv) {
  const absl::Status status = lapse::Run({argv + 1, argv + argc});
  if (status.ok()) return EXIT_SUCCESS;
  for (const absl::string_view line : absl::StrSplit(status.message(), '\n')) {
    std::cerr << "lapsed: " << line << "\n";
  }
  return EXIT_FAILURE;
}
