// `lapse lab stale-read`
#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "client/lab/os/interrupt.h"
#include "client/lab/stale_read.h"
#include "common/check.h"

namespace lapse::cli {
namespace {

using lab::Ending;
using lab::Timeline;
using lab::Trial;

struct Event {
  const char* node;
  std::string text;
};

// By time, and at one time in the order added.
using Events = std::multimap<absl::Duration, Event>;

std::vector<Trial> TrialsFor(const Arguments& arguments) {
  const absl::Duration long_ttl = absl::Hours(1);
  // The new deadline must pass well before the replica learns of it.
  const absl::Duration shorter_ttl =
      absl::Milliseconds(std::max<int64_t>(1, absl::ToInt64Milliseconds(arguments.delay / 5)));
  return {{"serve", Ending::kExpires, arguments.ttl},
          {"hide", Ending::kExpires, arguments.ttl},
          {"hide", Ending::kDeleted, long_ttl},
          {"hide", Ending::kShortened, long_ttl, shorter_ttl}};
}

const char* Describe(Ending ending) {
  if (ending == Ending::kExpires) return "expires";
  return ending == Ending::kDeleted ? "is deleted" : "is shortened";
}

void AddAppended(const Timeline::Record& record, const char* name, const std::string& detail,
                 Events& events) {
  events.insert(
      {record.appended,
       {"primary", absl::StrCat(name, " appended as record ", record.sequence, ": ", detail)}});
}

void AddApplied(const Timeline::Record& record, const char* name, Events& events) {
  events.insert({record.applied, {"replica", absl::StrCat(name, " applied")}});
}

void AddReads(const Timeline::Reads& reads, const char* name, const char* outcome, Events& events) {
  if (reads.count == 0) return;
  events.insert({reads.first, {"replica", absl::StrCat("first ", name, ": ", outcome)}});
  if (reads.count == 1) return;
  events.insert({reads.last, {"replica", "last of " + CountOf(reads.count, name)}});
}

void PrintTimeline(const Trial& trial, const Timeline& timeline) {
  // One poll can see several events, so each cause is added before its effect.
  Events events;
  AddAppended(timeline.write, "write", "TTL " + absl::FormatDuration(trial.ttl), events);
  AddApplied(timeline.write, "write", events);
  if (timeline.shortening.has_value()) {
    AddAppended(*timeline.shortening, "EXPIRE", "TTL " + absl::FormatDuration(trial.shorter_ttl),
                events);
  }
  if (timeline.deadline.has_value()) events.insert({*timeline.deadline, {"primary", "deadline"}});
  AddAppended(timeline.del, "DEL", timeline.deadline.has_value() ? "expired" : "by a client",
              events);
  AddReads(timeline.stale, "stale read", "GET returns the value", events);
  if (timeline.shortening.has_value()) AddApplied(*timeline.shortening, "EXPIRE", events);
  AddReads(timeline.hidden, "hidden read", "GET returns nil, but the key is held", events);
  AddApplied(timeline.del, "DEL", events);

  for (const auto& [time, event] : events) {
    std::cout << absl::StrFormat("%12s  %s  %s\n", FormatMillis(time), event.node, event.text);
  }
  std::cout << "  Stale window: " << FormatMillis(timeline.StaleWindow()) << "\n\n";
}

absl::Status PrintJson(const lab::StaleReadLab& nodes, const std::vector<Trial>& trials) {
  for (const Trial& trial : trials) {
    LAPSE_ASSIGN_OR_RETURN(const Timeline timeline, nodes.Run(trial));
    std::cout << FieldsAsJson(
                     {{"mode", trial.expired_reads},
                      {"the_key", Describe(trial.ending)},
                      {"stale_reads", timeline.stale.count},
                      {"hidden_reads", timeline.hidden.count},
                      {"stale_window_ms", absl::ToDoubleMilliseconds(timeline.StaleWindow())}})
              << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunStaleReadLab(const Arguments& arguments) {
  lab::DeferInterrupts();
  LAPSE_ASSIGN_OR_RETURN(const auto nodes,
                         lab::StaleReadLab::Start(arguments.lapsed, arguments.delay));
  if (arguments.json()) return PrintJson(nodes, TrialsFor(arguments));
  std::cout << "A primary, and a replica that applies each record "
            << absl::FormatDuration(arguments.delay) << " after it arrives.\n"
            << "A read is stale if the replica returns a key that the primary has removed.\n\n";

  std::vector<Row> summary = {{"MODE", "THE KEY", "STALE READS", "HIDDEN READS", "STALE WINDOW"}};
  for (const Trial& trial : TrialsFor(arguments)) {
    std::cout << "replica-expired-reads " << trial.expired_reads << ": the key "
              << Describe(trial.ending) << '\n'
              << std::flush;
    LAPSE_ASSIGN_OR_RETURN(const Timeline timeline, nodes.Run(trial));
    PrintTimeline(trial, timeline);
    summary.push_back({trial.expired_reads, Describe(trial.ending),
                       absl::StrCat(timeline.stale.count), absl::StrCat(timeline.hidden.count),
                       FormatMillis(timeline.StaleWindow())});
  }
  std::cout << FormatTable(summary) << '\n'
            << "A replica can hide a key only by the deadline that it knows. A DEL or an earlier\n"
            << "deadline reaches it through the log, and until then it serves the key.\n";
  return absl::OkStatus();
}

}  // namespace lapse::cli
