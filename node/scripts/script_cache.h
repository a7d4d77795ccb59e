#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/functional/function_ref.h"
#include "node/scripts/declaration.h"
#include "node/scripts/sha1.h"

namespace lapse::scripts {

struct Script {
  std::string body;
  Sha1Hex sha{};
  std::optional<Declaration> declaration;
  // By SCRIPT LOAD, and not only by EVAL.
  bool loaded = false;
  size_t memory_bytes = 0;
  // Where its compiled form is in Lua's registry.
  std::optional<int> function;
};

// Scripts by their digest and by their text. Those that only EVAL brought are forgotten first,
// since their clients have the text at hand. Not thread-safe.
class ScriptCache {
 public:
  // These two count as a use. Null if there is none.
  Script* FindBySha(std::string_view sha);
  Script* FindByBody(std::string_view body);

  // Requires: it is not here yet.
  Script& Add(Script script);
  void MarkLoaded(Script& script);
  // Forgets the least recently used, but never `spared`.
  void Trim(size_t max_bytes, const Script& spared, absl::FunctionRef<void(Script&)> on_forget);
  void ForgetFunctions();

  size_t size() const { return by_body_.size(); }
  size_t memory_bytes() const { return memory_bytes_; }

 private:
  using List = std::list<Script>;
  using Index = std::unordered_map<std::string_view, List::iterator>;

  List& ListOf(const Script& script) { return script.loaded ? loaded_ : evaluated_; }
  Script* Use(const Index& index, std::string_view key);

  // The most recently used comes last.
  List evaluated_;
  List loaded_;
  Index by_sha_;
  Index by_body_;
  size_t memory_bytes_ = 0;
};

}  // namespace lapse::scripts
