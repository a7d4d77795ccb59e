#include "client/cli/bench/report.h"

#include <array>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/cli/terminal/json.h"

namespace lapse::cli::bench {
namespace {

struct Percentile {
  const char* label;
  const char* field;
  double share;
};
constexpr std::array<Percentile, 4> kPercentiles = {{{"p50", "p50_ms", 0.5},
                                                     {"p99", "p99_ms", 0.99},
                                                     {"p99.9", "p999_ms", 0.999},
                                                     {"max", "max_ms", 1}}};

const char* NameOf(Protocol protocol) {
  if (protocol == Protocol::kGrpc) return "grpc";
  return protocol == Protocol::kResp ? "resp" : "memcached";
}

double PerSecond(const Run& run) {
  if (run.latencies().empty()) return 0;
  return static_cast<double>(run.tally().counts().requests()) /
         absl::ToDoubleSeconds(run.elapsed());
}

}  // namespace

std::string ReportAsJson(const std::string& address, Protocol protocol, const Run& run) {
  const Counts& counts = run.tally().counts();
  Fields fields = {{"address", address},
                   {"protocol", NameOf(protocol)},
                   {"requests", counts.requests()},
                   {"seconds", absl::ToDoubleSeconds(run.elapsed())},
                   {"requests_per_second", PerSecond(run)},
                   {"hits", counts.hits},
                   {"misses", counts.misses},
                   {"sets", counts.sets},
                   {"errors", counts.errors}};
  for (const Percentile& each : kPercentiles) {
    Scalar& value = fields.emplace_back(each.field, std::nullopt).second;
    if (run.latencies().empty()) continue;
    value = absl::ToDoubleMilliseconds(run.latencies().Quantile(each.share));
  }
  return FieldsAsJson(fields);
}

std::string ReportAsText(const std::string& address, Protocol protocol, const Run& run) {
  const Counts& counts = run.tally().counts();
  const int64_t gets = counts.hits + counts.misses;
  std::string text =
      absl::StrFormat("Server    %s (%s)\nRequests  %d in %.2f s, %.0f a second\nGET       %d",
                      address, NameOf(protocol), counts.requests(),
                      absl::ToDoubleSeconds(run.elapsed()), PerSecond(run), gets);
  if (gets > 0) {
    absl::StrAppendFormat(&text, ", %.2f%% hits",
                          100 * static_cast<double>(counts.hits) / static_cast<double>(gets));
  }
  absl::StrAppendFormat(&text, "\nSET       %d\nErrors    %d\n", counts.sets, counts.errors);
  if (run.latencies().empty()) return text;
  const char* before = "Latency   ";
  for (const Percentile& each : kPercentiles) {
    absl::StrAppendFormat(&text, "%s%s %.3f ms", std::exchange(before, ", "), each.label,
                          absl::ToDoubleMilliseconds(run.latencies().Quantile(each.share)));
  }
  return text + "\n";
}

}  // namespace lapse::cli::bench
