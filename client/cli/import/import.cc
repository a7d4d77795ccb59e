#include "client/cli/import/import.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/import/report.h"
#include "client/cli/import/source.h"
#include "client/cli/import/target.h"
#include "client/lab/os/interrupt.h"
#include "client/lab/os/stopwatch.h"
#include "common/check.h"

namespace lapse::cli {
namespace {

using KeyCounts = std::map<uint32_t, int64_t>;

constexpr int kTries = 3;
constexpr absl::Duration kHarmlessSkew = absl::Seconds(1);

class Importer {
 public:
  Importer(Source& source, Target& target, ImportReport& report)
      : source_(source), target_(target), report_(report) {}

  absl::Status CopyDatabases(const KeyCounts& databases, std::optional<uint32_t> into) {
    for (const auto& [database, keys] : databases) {
      if (into.value_or(database) >= target_.databases()) {
        report_.AddMissingDatabase(database, keys);
        continue;
      }
      database_ = database;
      target_.Select(into.value_or(database));
      LAPSE_RETURN_IF_ERROR(source_.Select(database));
      while (true) {
        LAPSE_ASSIGN_OR_RETURN(auto page, source_.NextKeys());
        if (!page.has_value()) break;
        LAPSE_RETURN_IF_ERROR(CopyPage(*std::move(page)));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CopyPage(std::vector<Key> keys) {
    LAPSE_RETURN_IF_ERROR(target_.KeepExisting(keys));
    for (int tries = 1; !keys.empty(); ++tries) {
      const absl::Status status = TryToCopy(keys);
      std::vector<Key> again;
      for (Key& key : keys) {
        if (key.outcome == KeyOutcome::kChanging && tries < kTries) {
          again.push_back({.name = std::move(key.name)});
        } else if (key.settled()) {
          report_.Add(database_, key);
        }
      }
      LAPSE_RETURN_IF_ERROR(status);
      keys = std::move(again);
    }
    report_.ShowProgress();
    return absl::OkStatus();
  }

  absl::Status TryToCopy(std::span<Key> keys) {
    LAPSE_RETURN_IF_ERROR(source_.Describe(keys));
    while (!keys.empty()) {
      size_t count = 0;
      for (size_t bytes = 0; count < keys.size(); ++count) {
        bytes += keys[count].bytes;
        if (bytes > Source::kMostWholeBytes) break;
      }
      const std::span<Key> group = keys.first(std::max<size_t>(count, 1));
      keys = keys.subspan(group.size());
      if (count > 0) {
        LAPSE_RETURN_IF_ERROR(source_.ReadWhole(group));
        LAPSE_RETURN_IF_ERROR(target_.Write(group));
      }
      for (Key& key : group) {
        if (!key.settled()) LAPSE_RETURN_IF_ERROR(CopyInPieces(key));
        key.words = std::vector<std::string>();
      }
    }
    return absl::OkStatus();
  }

  absl::Status CopyInPieces(Key& key) {
    Target::Draft draft(target_, key);
    LAPSE_ASSIGN_OR_RETURN(const int64_t length,
                           source_.ReadInPieces(key, [&] { return draft.Append(); }));
    return draft.Finish(length);
  }

  Source& source_;
  Target& target_;
  ImportReport& report_;
  uint32_t database_ = 0;
};

absl::Status CheckSource(const Info& source, const Info& target, const ImportOptions& options) {
  const auto refusal = [&](const char* reason) {
    return absl::FailedPreconditionError("the source " + options.source.address() + reason);
  };
  if (source.Text("run_id") == target.Text("run_id")) return refusal(" is the node at --url");
  if (source.Text("redis_mode") == "sentinel" || source.Text("server_mode") == "sentinel") {
    return refusal(" is a sentinel, which has no keys; give the address of its primary");
  }
  if (source.Number("loading") == 1) {
    return absl::UnavailableError("the source " + options.source.address() + " is still loading");
  }
  if (source.Number("cluster_enabled") == 1 && !options.shard) {
    return refusal(
        " is in cluster mode, and has only its own share of the keys; import each of the cluster's "
        "primaries with --shard");
  }
  return absl::OkStatus();
}

absl::StatusOr<KeyCounts> ChooseDatabases(Source& source, const Target& target,
                                          const ImportOptions& options) {
  LAPSE_ASSIGN_OR_RETURN(KeyCounts databases, source.ListDatabases());
  if (const std::optional<uint32_t> only = options.source_database) {
    LAPSE_RETURN_IF_ERROR(source.Select(*only));
    std::erase_if(databases, [&](const auto& entry) { return entry.first != *only; });
  }
  const std::optional<uint32_t> into = options.target_database;
  if (into.has_value() && *into >= target.databases()) {
    return absl::FailedPreconditionError(absl::StrCat("the node has no database ", *into));
  }
  if (into.has_value() && databases.size() > 1) {
    return absl::FailedPreconditionError(
        absl::StrCat("the source has keys in ", databases.size(),
                     " databases, which would be mixed in database ", *into,
                     "; end the source's URL with /DB, or name no database of the node"));
  }
  return databases;
}

// Zero unless the time between the two readings cannot explain it.
absl::Duration ClockAhead(const Info& source, const Info& target, absl::Duration between) {
  const int64_t source_us = source.Number("server_time_usec");
  const absl::Duration ahead =
      absl::Microseconds(target.Number("server_time_usec")) - absl::Microseconds(source_us);
  if (source_us == 0 || absl::AbsDuration(ahead) < between + kHarmlessSkew) return {};
  return absl::Trunc(ahead, absl::Seconds(1));
}

}  // namespace

absl::Status Import(const Arguments& arguments) {
  const ImportOptions& options = arguments.import;
  // A source that hangs up must give an error.
  std::signal(SIGPIPE, SIG_IGN);
  LAPSE_ASSIGN_OR_RETURN(Target target,
                         Target::Connect(arguments.address, arguments.client, options.replace));
  LAPSE_ASSIGN_OR_RETURN(Source source, Source::Connect(options.source, arguments.client.timeout));
  const lab::Stopwatch watch;
  LAPSE_ASSIGN_OR_RETURN(const Info source_info, source.ReadInfo());
  LAPSE_ASSIGN_OR_RETURN(const Info before, target.ReadInfo());
  const absl::Duration clock_ahead = ClockAhead(source_info, before, watch.Elapsed());
  LAPSE_RETURN_IF_ERROR(CheckSource(source_info, before, options));
  LAPSE_ASSIGN_OR_RETURN(const KeyCounts databases, ChooseDatabases(source, target, options));

  // So that a draft is removed, and the summary printed.
  lab::DeferInterrupts();
  std::signal(SIGPIPE, SIG_IGN);
  int64_t expected_keys = 0;
  for (const auto& [database, keys] : databases) expected_keys += keys;
  ImportReport report(expected_keys, arguments.json());
  absl::Status status =
      Importer(source, target, report).CopyDatabases(databases, options.target_database);
  const bool complete = status.ok();
  const absl::StatusOr<Info> after = complete ? target.ReadInfo() : before;
  status.Update(after.status());
  const int64_t evicted =
      after.value_or(before).Number("evicted_keys") - before.Number("evicted_keys");
  status.Update(report.Finish(complete, evicted, clock_ahead));
  return status;
}

}  // namespace lapse::cli
