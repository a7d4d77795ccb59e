#include "client/cli/bench/tally.h"

#include "absl/strings/str_cat.h"

namespace lapse::cli::bench {
namespace {

// A message may name its key, as MOVED does its slot, so there can be any number.
constexpr size_t kMostMessages = 8;

}  // namespace

void Tally::Count(const Request& request, const Reply& reply) {
  using enum Reply::Kind;
  if (reply.kind == kError) {
    CountError(reply.bytes);
  } else if (request.is_set != (reply.kind == kStored)) {
    CountError("the reply is to another kind of request");
  } else if (reply.kind == kStored) {
    ++counts_.sets;
  } else if (reply.kind == kMiss) {
    ++counts_.misses;
  } else if (values_.IsOf(request.key, reply.bytes)) {
    ++counts_.hits;
  } else {
    CountError("wrong value: not what this --value-size writes to the key");
  }
}

void Tally::CountError(std::string_view message) {
  ++counts_.errors;
  if (errors_.size() >= kMostMessages && !errors_.contains(message)) message = "other errors";
  ++errors_[std::string(message)];
}

absl::Status Tally::Verdict() const {
  if (counts_.errors == 0) return absl::OkStatus();
  std::string text = absl::StrCat(counts_.errors, " of ", counts_.requests(), " requests failed");
  const char* separator = ": ";
  for (const auto& [message, count] : errors_) {
    absl::StrAppend(&text, separator, message, " (", count, ")");
    separator = "; ";
  }
  return absl::FailedPreconditionError(text);
}

}  // namespace lapse::cli::bench
