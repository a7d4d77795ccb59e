// How the CLI shows replies, times and tables.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "client/cli/terminal/color.h"
#include "lapse/admin.h"
#include "lapse/types.h"

namespace lapse::cli {

// Each line of `text` made Printable, with a newline after it. Whatever a node sends may hold a
// user's bytes, which must not get to steer a terminal.
std::string PrintableLines(std::string_view text);

// Any bytes in double quotes, escaped so that the prompt reads them back.
std::string QuotedInFull(std::string_view bytes);

// A reply for a person, with its type shown and its bytes escaped. Ends in a newline.
std::string FormatReply(const sdk::Value& reply);

// A reply for a script: each string or integer as it is, and a newline after each.
std::string FormatRawReply(const sdk::Value& reply);

const char* NameOfRole(sdk::Role role);

// Such as "12.3 ms".
std::string FormatMillis(absl::Duration duration);

// Such as "1 key" or "2 keys".
std::string CountOf(int64_t count, const char* noun);

using Row = std::vector<std::string>;

// Lines up the cells in columns, and makes them printable. `colors` are those of the first rows.
std::string FormatTable(const std::vector<Row>& rows, const std::vector<Color>& colors = {});

}  // namespace lapse::cli
