// The requests of a load: which come next, what their bytes are, and which value a key must have.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/random/zipf_distribution.h"
#include "client/cli/options/bench_options.h"
#include "common/byte_buffer.h"

namespace lapse::cli::bench {

struct Request {
  int64_t key = 0;
  bool is_set = false;
};

// Its sequence depends only on the load's keys, distribution, share of writes and seed.
class RequestSource {
 public:
  explicit RequestSource(const Load& load);

  Request Next();

 private:
  int64_t NextKey();

  const Load load_;
  std::mt19937_64 bits_;
  absl::zipf_distribution<int64_t> power_law_;
  int64_t drawn_ = 0;
};

// A key's value is the last digits of its number, and then padding. So a reply can be checked
// without remembering what was written.
class Values {
 public:
  explicit Values(size_t value_bytes);

  bool IsOf(int64_t key, std::string_view value) const;

 private:
  const size_t digits_;
  const std::string padding_;
};

// Requests differ only in their digits. So a GET and a SET are encoded once, and each request is a
// copy with its own digits put in.
class Encoder {
 public:
  // Makes a SET if there is a value, and otherwise a GET.
  using Format = absl::FunctionRef<std::string(const std::string& key,
                                               const std::optional<std::string>& value)>;

  Encoder(const Data& data, Format format);

  void Append(std::span<const Request> requests, ByteBuffer& out) const;

 private:
  struct RequestTemplate {
    std::string bytes;
    size_t key_at = 0;
    size_t value_at = 0;
    size_t value_digits = 0;
  };

  static RequestTemplate Cut(const Data& data, Format format, bool is_set);

  const RequestTemplate get_;
  const RequestTemplate set_;
};

}  // namespace lapse::cli::bench
