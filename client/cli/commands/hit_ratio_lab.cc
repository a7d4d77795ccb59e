// `lapse lab hit-ratio`
#include <algorithm>
#include <cmath>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "client/cli/terminal/progress_bar.h"
#include "client/lab/exact_lru.h"
#include "client/lab/hit_ratio.h"
#include "client/lab/os/interrupt.h"
#include "client/lab/trace.h"
#include "common/check.h"

namespace lapse::cli {
namespace {

constexpr int kBarColumns = 48;
constexpr const char* kExactLru = "exact-lru";

struct Result {
  double capacity_percent = 0;
  lab::Replay replay;
  lab::Score score;
};

// Each capacity's results, with exact LRU first.
using Results = std::vector<Result>;

absl::StatusOr<lab::Trace> TraceFor(const Comparison& comparison) {
  if (comparison.trace.has_value()) return lab::ReadTrace(*comparison.trace);
  return comparison.load == "loop" ? lab::LoopTrace(comparison.keys, comparison.requests)
                                   : lab::PowerLawTrace(comparison.keys, comparison.requests);
}

// Rounded down, to no fewer than a node can be limited to.
size_t KeysIn(const lab::Trace& trace, double percent) {
  constexpr double kRoundingError = 1e-6;
  const double keys = (static_cast<double>(trace.distinct_keys) * percent / 100) + kRoundingError;
  return std::max(lab::kFewestCapacityKeys, static_cast<size_t>(keys));
}

absl::StatusOr<Results> Measure(const Arguments& arguments, const lab::Trace& trace) {
  const Comparison& comparison = arguments.comparison;
  ProgressBar progress(trace.requests.size() * comparison.capacity_percents.size() *
                       comparison.policies.size());
  const auto advance = [&](size_t requests) { progress.Advance(requests); };
  Results results;
  for (const double percent : comparison.capacity_percents) {
    const size_t capacity = KeysIn(trace, percent);
    const int64_t lru_misses = lab::CountLruMisses(trace, capacity);
    results.push_back({percent, {kExactLru, capacity}, {capacity, lru_misses, lru_misses}});
    for (const std::string& policy : comparison.policies) {
      const lab::Replay replay = {policy, capacity, comparison.rate};
      LAPSE_ASSIGN_OR_RETURN(const lab::Score score,
                             lab::MeasureMisses(arguments.lapsed, trace, replay, advance));
      results.push_back({percent, replay, score});
    }
  }
  return results;
}

double HitPercent(int64_t misses, const lab::Trace& trace) {
  return 100 - (100 * static_cast<double>(misses) / static_cast<double>(trace.requests.size()));
}

// A cache that starts empty always misses, so this never divides by zero.
double FewerMissesPercent(const lab::Score& score) {
  return 100 * static_cast<double>(score.lru_misses - score.misses) /
         static_cast<double>(score.lru_misses);
}

void PrintCsv(const Results& results, const lab::Trace& trace) {
  std::cout << "capacity_percent,capacity_keys,policy,held_keys,requests,misses,lru_misses,"
               "fewer_misses_percent\n";
  for (const auto& [percent, replay, score] : results) {
    std::cout << absl::StrFormat("%g,%d,%s,%d,%d,%d,%d,%.2f\n", percent, replay.capacity_keys,
                                 replay.policy, score.held_keys, trace.requests.size(),
                                 score.misses, score.lru_misses, FewerMissesPercent(score));
  }
}

void PrintHitRatioJson(const Results& results, const lab::Trace& trace) {
  for (const auto& [percent, replay, score] : results) {
    std::cout << FieldsAsJson({{"capacity_percent", percent},
                               {"capacity_keys", static_cast<int64_t>(replay.capacity_keys)},
                               {"policy", replay.policy},
                               {"held_keys", static_cast<int64_t>(score.held_keys)},
                               {"requests", std::ssize(trace.requests)},
                               {"misses", score.misses},
                               {"lru_misses", score.lru_misses},
                               {"fewer_misses_percent", FewerMissesPercent(score)}});
  }
}

void PrintPlot(const Results& results, const lab::Trace& trace) {
  const char* gap = "";
  for (const auto& [percent, replay, score] : results) {
    if (replay.policy == kExactLru) {
      std::cout << std::exchange(gap, "\n") << "Hits with room for " << percent
                << "% of the keys\n";
    }
    const double hits = HitPercent(score.misses, trace);
    const std::string bar(std::lround(hits * kBarColumns / 100), '#');
    std::cout << absl::StrFormat("  %-16s |%-*s| %5.1f%%\n", replay.policy, kBarColumns, bar, hits);
  }
  std::cout << '\n';
}

void PrintTable(const Results& results, const lab::Trace& trace) {
  std::vector<Row> rows = {{"ROOM", "POLICY", "KEYS HELD", "HITS", "LRU'S HITS", "FEWER MISSES"}};
  for (const auto& [percent, replay, score] : results) {
    rows.push_back({absl::StrCat(percent, "%"), replay.policy, absl::StrCat(score.held_keys),
                    absl::StrFormat("%.2f%%", HitPercent(score.misses, trace)),
                    absl::StrFormat("%.2f%%", HitPercent(score.lru_misses, trace)),
                    absl::StrFormat("%+.1f%%", FewerMissesPercent(score))});
  }
  std::cout << FormatTable(rows)
            << "\nThe last two columns compare with exact LRU that holds as many keys.\n";
}

}  // namespace

absl::Status RunHitRatioLab(const Arguments& arguments) {
  // Before interrupts are deferred, since a pipe may never end.
  LAPSE_ASSIGN_OR_RETURN(const lab::Trace trace, TraceFor(arguments.comparison));
  lab::DeferInterrupts();
  if (!arguments.comparison.csv && !arguments.json()) {
    std::cout << CountOf(std::ssize(trace.requests), "request") << " for "
              << CountOf(static_cast<int64_t>(trace.distinct_keys), "key")
              << ". Each cache starts empty, and a miss writes the key.\n\n"
              << std::flush;
  }
  LAPSE_ASSIGN_OR_RETURN(const Results results, Measure(arguments, trace));
  if (arguments.comparison.csv) {
    PrintCsv(results, trace);
  } else if (arguments.json()) {
    PrintHitRatioJson(results, trace);
  } else {
    PrintPlot(results, trace);
    PrintTable(results, trace);
  }
  return absl::OkStatus();
}

}  // namespace lapse::cli
