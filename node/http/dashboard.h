#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lapse {

struct Page {
  std::string content_type;
  std::string body;
};

// The pages that a node serves besides its metrics and health checks. Thread-safe.
class Dashboard {
 public:
  // Empty if there is no such page.
  static std::optional<Page> Get(std::string_view /*path*/) { return std::nullopt; }
};

}  // namespace lapse
