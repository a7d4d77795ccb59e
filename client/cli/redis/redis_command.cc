#include "client/cli/redis/redis_command.h"

#include <hiredis/hiredis.h>

#include "common/check.h"

namespace lapse::cli {

std::string Encode(const RedisCommand& command) {
  std::vector<const char*> words;
  std::vector<size_t> sizes;
  for (const std::string& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* bytes = nullptr;
  const auto size = redisFormatCommandArgv(&bytes, std::ssize(words), words.data(), sizes.data());
  LAPSE_CHECK(size > 0);
  std::string request(bytes, size);
  redisFreeCommand(bytes);
  return request;
}

}  // namespace lapse::cli
