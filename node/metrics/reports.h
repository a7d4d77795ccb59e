#pragma once

#include "absl/time/time.h"
#include "lapse/v1/admin.pb.h"

namespace lapse {

class Node;
class Recorder;

// What the Status RPC answers.
void ReportStatus(Node& node, v1::StatusResponse& response);

// What the Activity RPC answers, and the dashboard shows.
v1::ActivityResponse ReportActivity(Node& node, const Recorder& recorder, absl::Duration span);

}  // namespace lapse
