#include "client/lab/exact_lru.h"

#include "common/check.h"

namespace lapse::lab {

ExactLru::ExactLru(size_t distinct_keys, size_t capacity_keys)
    : links_(distinct_keys + 1), end_(static_cast<KeyId>(distinct_keys)), room_(capacity_keys) {
  LAPSE_CHECK(capacity_keys > 0);
  links_[end_] = {.newer = end_, .older = end_};
}

bool ExactLru::Request(KeyId key) {
  const bool hit = Holds(key);
  if (hit) {
    Unlink(key);
  } else if (room_ == 0) {
    Unlink(links_[end_].newer);
  } else {
    --room_;
  }
  const KeyId newest = links_[end_].older;
  links_[key] = {.newer = end_, .older = newest};
  links_[newest].newer = key;
  links_[end_].older = key;
  return hit;
}

void ExactLru::Unlink(KeyId key) {
  const auto [newer, older] = links_[key];
  links_[newer].older = older;
  links_[older].newer = newer;
  links_[key] = {};
}

int64_t CountLruMisses(const Trace& trace, size_t capacity_keys) {
  ExactLru cache(trace.distinct_keys, capacity_keys);
  int64_t misses = 0;
  for (const KeyId key : trace.requests) misses += cache.Request(key) ? 0 : 1;
  return misses;
}

}  // namespace lapse::lab
