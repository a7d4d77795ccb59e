#pragma once

#include <cstdint>
#include <string_view>

namespace lapse {

// An input's first byte, modulo 8, says how much of the frames after it is put right. Hardly any
// change would get past the checksums by itself.
enum class Mending : uint8_t { kNone, kChecksums, kChecksumsAndCounts };

// Starts a node on files made of `input`: log frames go to the log, and with `has_snapshot` the
// others to a snapshot. Aborts unless a refusal changes nothing, a repair that succeeds lets the
// node start, and what was loaded survives a compaction.
void FuzzFiles(std::string_view input, bool has_snapshot);

}  // namespace lapse
