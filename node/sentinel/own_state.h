#pragma once

#include "lapse/v1/admin.pb.h"

// What a node says of itself, for the Sentinels of its cluster.
namespace lapse {

class Node;
struct Options;

// Sets the fields that are fixed at start.
void DescribeClientPorts(const Options& options, v1::ClusterMember& member);
// Sets the fields that change. It waits for no command.
void DescribeState(Node& node, v1::ClusterMember& member);

// The node's answer to ShareView, but for its header.
v1::ShareViewResponse ShareOwnView(Node& node);

}  // namespace lapse
