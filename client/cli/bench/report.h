// What `lapse bench` prints of a run.
#pragma once

#include <string>

#include "client/cli/bench/run.h"
#include "client/cli/options/bench_options.h"

namespace lapse::cli::bench {

std::string ReportAsText(const std::string& address, Protocol protocol, const Run& run);
std::string ReportAsJson(const std::string& address, Protocol protocol, const Run& run);

}  // namespace lapse::cli::bench
