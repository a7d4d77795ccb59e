#include "node/grpc/operations/value_reply.h"

#include "common/text.h"
#include "node/exec/error_status.h"

namespace lapse {

void ValueReply::Status(std::string_view text) {
  Next().set_status(text.data(), text.size());
  // Every result has room for a word such as OK, but a script's may be long.
  if (text.size() > kItemBytes) bytes_ += text.size();
}

void ValueReply::Typed(const TypedError& error) {
  if (open_.empty()) {
    status_ = StatusOfError(error);
    return;
  }
  v1::Value& value = Next();
  value.set_error(Printable(error.text));
  bytes_ += value.error().size();
}

void ValueReply::Bulk(std::string_view bytes) {
  Next().mutable_bulk()->assign(bytes);
  bytes_ += bytes.size();
}

void ValueReply::JoinedBulk(std::span<const std::string_view> pieces, size_t bytes) {
  std::string& joined = *Next().mutable_bulk();
  joined.reserve(bytes);
  for (const std::string_view piece : pieces) joined += piece;
  bytes_ += bytes;
}

v1::Value& ValueReply::Next() {
  if (open_.empty()) return root_;
  v1::Value& value = *open_.back().list->add_values();
  if (--open_.back().items_left == 0) open_.pop_back();
  return value;
}

void ValueReply::Open(v1::ValueList& list, size_t items) {
  bytes_ += items * kItemBytes;
  if (items > 0) open_.push_back({&list, items});
}

}  // namespace lapse
