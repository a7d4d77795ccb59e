#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/byte_buffer.h"
#include "storage/table/change.h"

// Records in the wire format of log.proto's Batch. They are coded by hand,
// because the generated classes would copy each key and value into a string.
namespace lapse {

struct Record {
  Change change;
  bool joins_previous = false;

  bool operator==(const Record&) const = default;
};

// Adds a record to the Batch at the end of `batch`.
void EncodeRecord(const Record& record, ByteBuffer& batch);

// Replaces `records` with those of `batch`, whose bytes they borrow.
absl::Status DecodeBatch(std::string_view batch, std::vector<Record>& records);

// One line for a person, such as: DEL db=0 "session" reason=expired deadline=...
std::string Describe(const Change& change);

// As 2030-01-02T03:04:05.678Z.
std::string FormatUnixMillis(int64_t unix_ms);

}  // namespace lapse
