#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lapse/v1/log.pb.h"
#include "replication/log/log_skimmer.h"

// Turns the log's records into the events of watch.proto.
namespace lapse {

struct LogEvent {
  // Its first record, with the deadline that its last one left.
  LogSkimmer::Outline record;
  LogSkimmer::Place from;
  uint64_t sequence = 0;  // Of its last record.
  // Its stretch's `removal_bytes` up to `from`.
  int64_t removal_bytes_before = 0;
};

// A part of the log that takes about a millisecond to read.
struct LogStretch {
  std::vector<LogEvent> events;
  LogSkimmer::Place end;
  // The log that keys which expired or were evicted take up in it.
  int64_t removal_bytes = 0;
  // Why it could not be read past `end`. OutOfRange if that part has been trimmed.
  absl::Status status;
};

// Reads from `from`, and at most up to `end_sequence`. It keeps the events that are `wanted`.
LogStretch ReadStretch(const LogFiles& files, const LogSkimmer::Place& from, uint64_t end_sequence,
                       absl::FunctionRef<bool(const LogEvent&)> wanted);

// The bytes of a v1::WatchResponse with nothing but that event. Such bytes can be joined.
std::string EncodeEvent(const LogEvent& event, const v1::History& history);

}  // namespace lapse
