#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/topology.h"
#include "lapse/v1/admin.pb.h"

namespace grpc {
class CompletionQueue;
}

namespace lapse {

class Node;
class Recorder;
struct TlsFiles;

// Finds the nodes of this one's cluster by following links, and asks each for its activity. It has
// no thread, so it costs nothing while nobody looks. Not thread-safe.
class Survey {
 public:
  enum class Contact : uint8_t { kAnswering, kAsking, kUnreachable, kRefused };

  struct Member {
    std::string address;
    Contact contact = Contact::kAsking;
    std::string problem;  // For the last two kinds of contact.
    // Its last answer, with ten minutes of samples, or null. Valid until the next Take().
    const v1::ActivityResponse* answer = nullptr;
    absl::Duration age;  // An upper bound on that answer's.
  };

  struct Result {
    // This node is the first. A node may be there under several addresses.
    std::vector<Member> members;
    std::vector<NodeReport> reports;  // One for each member.
    bool truncated = false;
  };

  Survey(Node& node, const Recorder& recorder, const TlsFiles& tls);
  ~Survey();

  // Waits a moment for the nodes that were well the last time, and not at all for the others.
  // Answers that come later count in the next call.
  Result Take();

 private:
  class Peer;

  // Makes `peers_` those that the answers so far lead to.
  Result Walk();
  // Takes in the calls that have ended, after waiting until `deadline` for the first.
  void Collect(absl::Duration deadline);

  Node& node_;
  const Recorder& recorder_;
  const TlsFiles& tls_;
  const std::unique_ptr<grpc::CompletionQueue> calls_;
  v1::ActivityResponse own_;
  std::map<std::string, std::unique_ptr<Peer>> peers_;  // By address.
};

}  // namespace lapse
