#include "client/lab/trace.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/check.h"
#include "common/descriptor.h"
#include "common/random.h"
#include "common/text.h"

namespace lapse::lab {
namespace {

// Even, so that no UTF-16 unit is split.
constexpr size_t kChunkBytes = 1 << 16;
constexpr size_t kLongestLineBytes = 1 << 20;

constexpr const char* kUtf8Mark = "\xef\xbb\xbf";
constexpr std::string_view kLittleEndianMark = "\xff\xfe";
constexpr std::string_view kBigEndianMark = "\xfe\xff";

struct Compression {
  std::string_view signature;
  const char* name;
  const char* unpack;
  size_t offset = 0;
};

constexpr std::array<Compression, 6> kCompressions = {{
    {"\x1f\x8b", "gzip", "gzip -dc"},
    {"\xfd\x37zXZ", "xz", "xz -dc"},
    {"\x28\xb5\x2f\xfd", "zstd", "zstd -dc"},
    {"\x04\x22\x4d\x18", "lz4", "lz4 -dc"},
    {"PK\x03\x04", "zip", "unzip -p"},
    // Its first bytes, "BZh", could as well begin a key.
    {"1AY&SY", "bzip2", "bzip2 -dc", 4},
}};

absl::Status CheckUncompressed(std::string_view start) {
  for (const Compression& format : kCompressions) {
    if (start.substr(std::min(format.offset, start.size())).starts_with(format.signature)) {
      return absl::InvalidArgumentError(absl::StrCat("it is compressed with ", format.name,
                                                     "; unpack it, or pipe `", format.unpack,
                                                     " FILE` into --trace -"));
    }
  }
  return absl::OkStatus();
}

// Keys are only compared, so a unit beyond ASCII may take UTF-8's three-byte form whatever it is.
std::string FromUtf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const int high = static_cast<uint8_t>(bytes[big_endian ? i : i + 1]);
    const int low = static_cast<uint8_t>(bytes[big_endian ? i + 1 : i]);
    const int unit = high << 8 | low;
    if (unit < 0x80) {
      text += static_cast<char>(unit);
      continue;
    }
    text += static_cast<char>(0xe0 | unit >> 12);
    text += static_cast<char>(0x80 | (unit >> 6 & 0x3f));
    text += static_cast<char>(0x80 | (unit & 0x3f));
  }
  return text;
}

template <typename Key>
class TraceBuilder {
 public:
  void Add(const Key& key) {
    trace_.requests.push_back(ids_.try_emplace(key, static_cast<KeyId>(ids_.size())).first->second);
    trace_.distinct_keys = ids_.size();
  }

  size_t size() const { return trace_.requests.size(); }
  Trace Take() { return std::move(trace_); }

 private:
  absl::flat_hash_map<Key, KeyId> ids_;
  Trace trace_;
};

// Takes text in pieces that may end anywhere.
class TraceParser {
 public:
  absl::Status Parse(std::string_view text) {
    for (const char byte : text) {
      if (byte == '\0') return absl::InvalidArgumentError("it is binary, not one key a line");
      if (byte == '\n' || byte == '\r') {
        EndLine();
      } else {
        line_ += byte;
      }
      if (line_.size() > kLongestLineBytes) {
        return absl::InvalidArgumentError("a line is longer than 1 MiB; give one key a line");
      }
    }
    if (std::cmp_less_equal(builder_.size(), kMostRequests)) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("it has over ", kMostRequests, " requests"));
  }

  absl::StatusOr<Trace> Finish() {
    EndLine();
    if (builder_.size() == 0) return absl::InvalidArgumentError("it is empty; give one key a line");
    return builder_.Take();
  }

 private:
  void EndLine() {
    // Files that were joined have a mark at the start of each.
    const absl::string_view key = absl::StripAsciiWhitespace(absl::StripPrefix(line_, kUtf8Mark));
    if (!key.empty()) builder_.Add(std::string(key));
    line_.clear();
  }

  TraceBuilder<std::string> builder_;
  std::string line_;
};

// Short only at the end of the file.
absl::StatusOr<std::string> ReadChunk(std::FILE* file) {
  std::string chunk(kChunkBytes, '\0');
  chunk.resize(std::fread(chunk.data(), 1, chunk.size(), file));
  if (std::ferror(file) != 0) return SystemError("read", "it");
  return chunk;
}

absl::StatusOr<Trace> ParseFile(std::FILE* file) {
  LAPSE_ASSIGN_OR_RETURN(std::string chunk, ReadChunk(file));
  LAPSE_RETURN_IF_ERROR(CheckUncompressed(chunk));
  const bool big_endian = chunk.starts_with(kBigEndianMark);
  const bool utf16 = big_endian || chunk.starts_with(kLittleEndianMark);

  TraceParser parser;
  while (true) {
    LAPSE_RETURN_IF_ERROR(parser.Parse(utf16 ? FromUtf16(chunk, big_endian) : chunk));
    if (chunk.size() < kChunkBytes) return parser.Finish();
    LAPSE_ASSIGN_OR_RETURN(chunk, ReadChunk(file));
  }
}

absl::StatusOr<Trace> ParsePath(const std::string& path) {
  const auto closer = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(closer)> file(std::fopen(path.c_str(), "rbe"), closer);
  if (file == nullptr) return SystemError("open", "it");
  return ParseFile(file.get());
}

}  // namespace

Trace PowerLawTrace(size_t keys, size_t requests) {
  constexpr uint64_t kTopWeight = uint64_t{1} << 48;
  std::vector<uint64_t> weight_up_to(keys);
  uint64_t total = 0;
  for (size_t rank = 0; rank < keys; ++rank) weight_up_to[rank] = total += kTopWeight / (rank + 1);

  Random random(1);
  TraceBuilder<int64_t> builder;
  while (builder.size() < requests) {
    builder.Add(std::ranges::upper_bound(weight_up_to, random.Below(total)) - weight_up_to.begin());
  }
  return builder.Take();
}

Trace LoopTrace(size_t keys, size_t requests) {
  Trace trace{.requests = std::vector<KeyId>(requests), .distinct_keys = std::min(keys, requests)};
  for (size_t i = 0; i < requests; ++i) trace.requests[i] = static_cast<KeyId>(i % keys);
  return trace;
}

absl::StatusOr<Trace> ReadTrace(const std::string& path) {
  const bool piped = path == "-";
  absl::StatusOr<Trace> trace = piped ? ParseFile(stdin) : ParsePath(path);
  if (trace.ok()) return trace;
  return WithContext(trace.status(), piped ? "the trace on standard input" : "the trace " + path);
}

}  // namespace lapse::lab
