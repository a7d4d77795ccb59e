#pragma once

#include <thread>

namespace lapse {

class Node;
struct TlsFiles;

// Starts the thread that makes the Sentinel's calls to other nodes. It asks for their views while
// this node is out of touch with etcd, and has one promoted after SENTINEL FAILOVER.
std::jthread StartSentinelCalls(Node& node, const TlsFiles& tls);

}  // namespace lapse
