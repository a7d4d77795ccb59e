#include "client/cli/bench/bench.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <iostream>
#include <memory>

#include "client/cli/bench/report.h"
#include "client/cli/bench/run.h"
#include "client/cli/bench/transport.h"
#include "client/cli/terminal/errors.h"
#include "client/lab/os/interrupt.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli::bench {
namespace {

constexpr size_t kFillBatchBytes = size_t{8} << 10;

void PrepareProcess() {
  // A server that hangs up must give an error.
  std::signal(SIGPIPE, SIG_IGN);
  // Or each wait overruns by 50 µs, which would count as latency.
  prctl(PR_SET_TIMERSLACK, 1);
  // The usual limit allows about 1,000 connections.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

absl::Status Fill(Transport& transport, const Options& options, absl::Duration timeout) {
  const size_t request_bytes = options.data.key_and_value_bytes();
  const Load load{.keys = options.load.keys,
                  .distribution = Distribution::kSequential,
                  .write_percent = 100,
                  .connections = options.load.connections,
                  .depth = static_cast<int64_t>(1 + (kFillBatchBytes / request_bytes)),
                  .requests = options.load.keys};
  Run run(load, options.data, timeout, SystemClock());
  LAPSE_RETURN_IF_ERROR(run.Drive(transport));
  absl::Status verdict = run.tally().Verdict();
  if (verdict.ok()) return verdict;
  return WithAdvice(WithContext(verdict, "cannot write the keys"), "--no-fill skips this step");
}

}  // namespace

absl::Status Bench(const Arguments& arguments) {
  const Options& options = arguments.bench;
  const sdk::ClientOptions& client = arguments.client;
  PrepareProcess();
  LAPSE_ASSIGN_OR_RETURN(const std::unique_ptr<Transport> transport,
                         options.protocol == Protocol::kGrpc
                             ? ConnectOverGrpc(arguments.address, client, options)
                             : ConnectOverText(client, options));
  if (!options.skip_fill) {
    LAPSE_RETURN_IF_ERROR(Fill(*transport, options, client.timeout));
  }

  // So that the report is printed. That catches SIGPIPE too, but a hang-up is no interrupt.
  lab::DeferInterrupts();
  std::signal(SIGPIPE, SIG_IGN);
  Run run(options.load, options.data, client.timeout, SystemClock());
  absl::Status ended = run.Drive(*transport);
  const auto report = arguments.json() ? ReportAsJson : ReportAsText;
  std::cout << report(arguments.address, options.protocol, run);
  absl::Status verdict = run.tally().Verdict();
  if (ended.ok()) return verdict;
  return verdict.ok() ? ended : WithAdvice(ended, verdict.message());
}

}  // namespace lapse::cli::bench
