#include "node/scripts/script_cache.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"

namespace lapse::scripts {

Script* ScriptCache::Use(const Index& index, std::string_view key) {
  const auto found = index.find(key);
  if (found == index.end()) return nullptr;
  List& list = ListOf(*found->second);
  list.splice(list.end(), list, found->second);
  return &*found->second;
}

Script* ScriptCache::FindBySha(std::string_view sha) {
  Sha1Hex lower_case{};
  if (sha.size() != lower_case.size()) return nullptr;
  std::ranges::transform(sha, lower_case.begin(), absl::ascii_tolower);
  return Use(by_sha_, ViewOf(lower_case));
}

Script* ScriptCache::FindByBody(std::string_view body) { return Use(by_body_, body); }

Script& ScriptCache::Add(Script script) {
  List& list = ListOf(script);
  const auto added = list.insert(list.end(), std::move(script));
  by_sha_.emplace(ViewOf(added->sha), added);
  by_body_.emplace(added->body, added);
  memory_bytes_ += added->memory_bytes;
  return *added;
}

void ScriptCache::MarkLoaded(Script& script) {
  if (std::exchange(script.loaded, true)) return;
  loaded_.splice(loaded_.end(), evaluated_, by_body_.at(script.body));
}

void ScriptCache::Trim(size_t max_bytes, const Script& spared,
                       absl::FunctionRef<void(Script&)> on_forget) {
  // As in Valkey. A client that builds a new script for every call takes no more room than this.
  constexpr size_t kMaxEvaluated = 500;
  for (List* list : {&evaluated_, &loaded_}) {
    while ((memory_bytes_ > max_bytes || evaluated_.size() > kMaxEvaluated) && !list->empty() &&
           &list->front() != &spared) {
      Script& oldest = list->front();
      on_forget(oldest);
      // Two texts can be made to have one digest, and then only the first is listed under it.
      const auto listed = by_sha_.find(ViewOf(oldest.sha));
      if (listed != by_sha_.end() && listed->second == list->begin()) by_sha_.erase(listed);
      by_body_.erase(oldest.body);
      memory_bytes_ -= oldest.memory_bytes;
      list->pop_front();
    }
  }
}

void ScriptCache::ForgetFunctions() {
  for (const auto& [body, script] : by_body_) script->function.reset();
}

}  // namespace lapse::scripts
