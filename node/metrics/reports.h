#pragma once

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "lapse/v1/admin.pb.h"

namespace lapse {

class Node;
class Recorder;

// What the Status RPC answers.
void ReportStatus(Node& node, v1::StatusResponse& response);

// What the Activity RPC answers, and the dashboard shows.
v1::ActivityResponse ReportActivity(Node& node, const Recorder& recorder, absl::Duration span);

// What the node knows of its cluster's elections, and of its own part in them.
v1::Failover ReportFailover(Node& node);

// Why the node should be sent no reads, if so. It waits for no command.
absl::Status CheckReady(Node& node);

// Of this process.
size_t ResidentBytes();

}  // namespace lapse
