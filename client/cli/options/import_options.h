// What the command line says of an import.
#pragma once

#include <cstdint>
#include <optional>

#include "client/cli/redis/redis_endpoint.h"

namespace lapse::cli {

struct ImportOptions {
  RedisEndpoint source;
  // Unset means every database.
  std::optional<uint32_t> source_database;
  // Unset means the one with the same number.
  std::optional<uint32_t> target_database;
  bool replace = false;
  bool shard = false;
};

}  // namespace lapse::cli
