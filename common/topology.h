// Puts what the nodes of a cluster say of their neighbours into one tree.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lapse {

// What is known of the node at one address.
struct Sighting {
  std::string address;
  bool answering = false;
  // The rest is from its last answer, and empty if it has given none.
  std::string run_id;
  std::string upstream;
  std::vector<std::string> replicas;
  std::vector<std::string> departed_replicas;
};

// Indexes are those of the sightings.
struct TreePlace {
  size_t index = 0;
  std::optional<size_t> parent;
  size_t depth = 0;
};

// Each node once, however many addresses it has, and followed by its replicas in the order of
// their addresses. Of a node's sightings the first that answers is kept. A ring is cut anywhere.
std::vector<TreePlace> ArrangeTree(std::span<const Sighting> sightings);

}  // namespace lapse
