#pragma once

#include <string>

#include "node/http/dashboard_survey.h"

namespace lapse {

// What page/cluster.js reads. It holds no key or value, since it is served without a password.
std::string ClusterAsJson(const Survey::Result& cluster);

}  // namespace lapse
