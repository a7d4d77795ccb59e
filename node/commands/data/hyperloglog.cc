#include "node/commands/data/hyperloglog.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

namespace lapse::hyperloglog {
namespace {

constexpr int kIndexBits = 14;
constexpr int kRankBits = 64 - kIndexBits;
constexpr size_t kEncodingOffset = 4;
constexpr char kDense = 0;
constexpr char kRuns = 1;
constexpr size_t kDenseBytes = kHeaderBytes + kRegisters * 6 / 8;
// Redis's default for hll-sparse-max-bytes.
constexpr size_t kMostRunBytes = 3000;
constexpr uint8_t kMostRankInRun = 32;
constexpr size_t kLongestRankRun = 4;
constexpr size_t kLongestShortRun = 64;

// MurmurHash64A with Redis's seed, which the encoding fixes.
uint64_t HashOf(std::string_view bytes) {
  constexpr uint64_t kFactor = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t word) { return word ^ word >> 47; };
  uint64_t hash = 0xadc83b19 ^ bytes.size() * kFactor;
  while (!bytes.empty()) {
    uint64_t word = 0;
    const size_t count = bytes.copy(reinterpret_cast<char*>(&word), sizeof word);
    bytes.remove_prefix(count);
    hash = (hash ^ (count == sizeof word ? fold(word * kFactor) * kFactor : word)) * kFactor;
  }
  return fold(fold(hash) * kFactor);
}

// Four registers share three bytes.
size_t GroupOffset(size_t index) { return kHeaderBytes + index / 4 * 3; }

uint32_t GroupOf(std::string_view dense, size_t index) {
  uint32_t group = 0;
  std::memcpy(&group, dense.data() + GroupOffset(index), 3);
  return group;
}

void SetRegister(std::string& dense, Hit hit) {
  const size_t shift = hit.index % 4 * 6;
  const uint32_t group = (GroupOf(dense, hit.index) & ~(63U << shift)) | uint32_t{hit.rank}
                                                                             << shift;
  std::memcpy(dense.data() + GroupOffset(hit.index), &group, 3);
}

// Registers in a row with one rank: 00llllll or 01llllll llllllll for zeros, else 1rrrrrll.
struct Run {
  uint8_t rank;
  size_t length;
  size_t bytes = 1;
};

Run RunAt(std::string_view value, size_t offset) {
  const auto byte = static_cast<uint8_t>(value[offset]);
  if (byte >= 0x80) return {static_cast<uint8_t>((byte >> 2 & 31) + 1), (byte & 3U) + 1};
  if (byte < 0x40) return {0, byte + 1U};
  // One that is cut short is too long for any value.
  if (offset + 1 == value.size()) return {0, kRegisters + 1};
  return {0, ((byte & 63U) << 8 | static_cast<uint8_t>(value[offset + 1])) + 1, 2};
}

void AppendRun(std::string& runs, uint8_t rank, size_t length) {
  if (length == 0) return;
  if (rank == 0 && length > kLongestShortRun) {
    runs.push_back(static_cast<char>(0x40 | (length - 1) >> 8));
  }
  runs.push_back(
      static_cast<char>(rank == 0 ? length - 1 : 0x80 | (rank - 1U) << 2 | (length - 1)));
}

// As in Redis it looks at five runs, so that both make the same bytes.
void JoinRuns(std::string& value, size_t offset) {
  for (int looks = 0; looks < 5 && offset + 1 < value.size(); ++looks) {
    const Run run = RunAt(value, offset);
    const Run next = run.rank > 0 ? RunAt(value, offset + 1) : run;
    if (run.rank == 0 || next.rank != run.rank || run.length + next.length > kLongestRankRun) {
      offset += run.bytes;
      continue;
    }
    std::string joined;
    AppendRun(joined, run.rank, run.length + next.length);
    value.replace(offset, 2, joined);
  }
}

// These two are from Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog sketches".
double Sigma(double x) {
  if (x == 1) return INFINITY;
  double sum = x;
  for (double weight = 1, before = -1; sum != before; weight *= 2) {
    before = sum;
    x *= x;
    sum += x * weight;
  }
  return sum;
}

double Tau(double x) {
  if (x == 0 || x == 1) return 0;
  double sum = 1 - x;
  for (double weight = 0.5, before = -1; sum != before; weight /= 2) {
    before = sum;
    x = std::sqrt(x);
    sum -= (1 - x) * (1 - x) * weight;
  }
  return sum / 3;
}

}  // namespace

Hit HitOf(std::string_view element) {
  const uint64_t hash = HashOf(element);
  return {
      hash % kRegisters,
      static_cast<uint8_t>(std::countr_zero(hash >> kIndexBits | uint64_t{1} << kRankBits) + 1)};
}

std::string Empty() {
  std::string value = "HYLL";
  value.resize(kHeaderBytes);
  value[kEncodingOffset] = kRuns;
  AppendRun(value, 0, kRegisters);
  return value;
}

bool IsDense(std::string_view value) { return value[kEncodingOffset] == kDense; }

bool IsValid(std::string_view value) {
  if (value.size() < kHeaderBytes || !value.starts_with("HYLL")) return false;
  return IsDense(value) ? value.size() == kDenseBytes : value[kEncodingOffset] == kRuns;
}

bool Covers(std::string_view dense, Hit hit) {
  return (GroupOf(dense, hit.index) >> (hit.index % 4 * 6) & 63) >= hit.rank;
}

std::optional<bool> Raise(std::string& value, Hit hit) {
  if (IsDense(value)) {
    if (Covers(value, hit)) return false;
    SetRegister(value, hit);
    return true;
  }
  size_t first = 0;
  size_t previous = kHeaderBytes;
  for (size_t offset = kHeaderBytes; offset < value.size();) {
    const Run run = RunAt(value, offset);
    if (first + run.length > kRegisters) break;
    if (first + run.length <= hit.index) {
      first += run.length;
      previous = offset;
      offset += run.bytes;
      continue;
    }
    if (run.rank >= hit.rank) return false;
    std::string parts;
    AppendRun(parts, run.rank, hit.index - first);
    AppendRun(parts, hit.rank, 1);
    AppendRun(parts, run.rank, first + run.length - hit.index - 1);
    if (hit.rank > kMostRankInRun ||
        (parts.size() > run.bytes && value.size() + parts.size() - run.bytes > kMostRunBytes)) {
      if (!MakeDense(value)) break;
      SetRegister(value, hit);
    } else {
      value.replace(offset, run.bytes, parts);
      JoinRuns(value, previous);
    }
    return true;
  }
  return std::nullopt;
}

bool MakeDense(std::string& value) {
  if (IsDense(value)) return true;
  Registers registers{};
  if (!MergeInto(value, registers)) return false;
  value.resize(kDenseBytes);
  value[kEncodingOffset] = kDense;
  for (size_t index = 0; index < kRegisters; ++index) SetRegister(value, {index, registers[index]});
  return true;
}

bool MergeInto(std::string_view value, Registers& registers) {
  const auto raise = [&](size_t index, uint32_t rank) {
    registers[index] = std::max(registers[index], static_cast<uint8_t>(rank));
  };
  if (IsDense(value)) {
    for (size_t index = 0; index < kRegisters; index += 4) {
      const uint32_t group = GroupOf(value, index);
      for (size_t i = 0; i < 4; ++i) raise(index + i, group >> (6 * i) & 63);
    }
    return true;
  }
  size_t index = 0;
  for (size_t offset = kHeaderBytes; offset < value.size();) {
    const Run run = RunAt(value, offset);
    if (index + run.length > kRegisters) return false;
    for (size_t i = 0; run.rank > 0 && i < run.length; ++i) raise(index + i, run.rank);
    index += run.length;
    offset += run.bytes;
  }
  return index == kRegisters;
}

uint64_t Estimate(const Registers& registers) {
  constexpr double kCount = kRegisters;
  // Four tables, or each increment would wait for the one before.
  std::array<std::array<uint32_t, 64>, 4> tables{};
  for (size_t index = 0; index < kRegisters; ++index) ++tables[index % 4][registers[index]];
  const auto with_rank = [&](int rank) -> double {
    return tables[0][rank] + tables[1][rank] + tables[2][rank] + tables[3][rank];
  };
  double sum = kCount * Tau(1 - with_rank(kRankBits + 1) / kCount);
  for (int rank = kRankBits; rank > 0; --rank) sum = (sum + with_rank(rank)) / 2;
  sum += kCount * Sigma(with_rank(0) / kCount);
  // Only a forged value comes near the bound.
  return std::llround(std::min(std::numbers::log2e / 2 * kCount * kCount / sum, 9e18));
}

std::optional<uint64_t> SavedCount(std::string_view value) {
  uint64_t count = 0;
  std::memcpy(&count, value.data() + kCountOffset, sizeof count);
  return count <= INT64_MAX ? std::optional(count) : std::nullopt;
}

void DropSavedCount(std::string& value) { value[kHeaderBytes - 1] |= '\x80'; }

}  // namespace lapse::hyperloglog
