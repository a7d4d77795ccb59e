#pragma once

#include <string>
#include <vector>

namespace lapse::cli {

using RedisCommand = std::vector<std::string>;

// As a request in RESP.
std::string Encode(const RedisCommand& command);

}  // namespace lapse::cli
