#pragma once

#include <thread>

#include "node/net/listener.h"

namespace lapse {

class Dashboard;
class Node;

// Serves /metrics, /healthz, /readyz and the dashboard, until the thread is stopped. It calls
// Dashboard::Get() from several threads at once.
std::jthread StartHttpServer(Node& node, Dashboard& dashboard, Listener listener);

}  // namespace lapse
