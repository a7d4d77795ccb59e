#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace lapse::cli {

using RedisCommand = std::vector<std::string>;

// As a request in RESP.
inline std::string Encode(const RedisCommand& command) {
  std::string bytes = absl::StrCat("*", command.size(), "\r\n");
  for (const auto& word : command) absl::StrAppend(&bytes, "$", word.size(), "\r\n", word, "\r\n");
  return bytes;
}

}  // namespace lapse::cli
