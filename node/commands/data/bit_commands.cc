#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/numeric/int128.h"
#include "node/commands/data/families.h"
#include "node/exec/call.h"

// Bit 0 is the highest bit of the first byte.
namespace lapse {
namespace {

constexpr std::string_view kBadOffset = "ERR bit offset is not an integer or out of range";

struct Field {
  uint64_t offset = 0;
  int bits = 1;
  bool is_signed = false;

  size_t first_byte() const { return offset / 8; }
  size_t end_byte() const { return (offset + bits + 7) / 8; }
  // Between the field and the end of its last byte.
  int spare_bits() const { return static_cast<int>(end_byte() * 8 - offset - bits); }
  uint64_t mask() const { return UINT64_MAX >> (64 - bits); }
  int64_t max() const { return static_cast<int64_t>(is_signed ? mask() >> 1 : mask()); }
  int64_t min() const { return is_signed ? -max() - 1 : 0; }

  int64_t Wrap(uint64_t number) const {
    if (!is_signed) return static_cast<int64_t>(number & mask());
    return static_cast<int64_t>(number << (64 - bits)) >> (64 - bits);
  }

  // The bytes that it touches, which read as zeros past the end of `text`.
  absl::uint128 BytesIn(const StringValue& text) const {
    absl::uint128 bytes = 0;
    for (size_t i = first_byte(); i < end_byte(); ++i) {
      bytes = bytes << 8 | (i < text.size() ? static_cast<uint8_t>(text[i]) : 0);
    }
    return bytes;
  }

  int64_t Read(const StringValue& text) const {
    return Wrap(absl::Uint128Low64(BytesIn(text) >> spare_bits()));
  }
};

// Logs only the field's bytes. False if they stay as they are.
bool WriteField(const Call& call, Item& item, const Field& field, int64_t number) {
  const absl::uint128 old = field.BytesIn(item.string());
  absl::uint128 bytes = (old & ~(absl::uint128(field.mask()) << field.spare_bits())) |
                        absl::uint128(number & field.mask()) << field.spare_bits();
  if (bytes == old && field.end_byte() <= item.string().size()) return false;
  std::array<char, 9> patch{};
  const size_t size = field.end_byte() - field.first_byte();
  for (size_t i = size; i-- > 0; bytes >>= 8) patch[i] = static_cast<char>(bytes);
  if (!item) call.transaction->PutString(item, "", kNoDeadline);
  call.transaction->Patch(item, field.first_byte(), {patch.data(), size});
  return true;
}

// With `field_bits`, "#2" means the third field of that width.
std::optional<uint64_t> OffsetAt(const Call& call, size_t index, int field_bits = 0) {
  const std::string_view text = call.arguments[index];
  const bool in_fields = field_bits > 0 && text.starts_with('#');
  const uint64_t unit = in_fields ? field_bits : 1;
  const int64_t count = ParseInteger(text.substr(in_fields ? 1 : 0)).value_or(-1);
  const uint64_t last = call.max_string_bytes() * 8 - 1;
  if (count < 0 || static_cast<uint64_t>(count) > last / unit) return call.Refuse(kBadOffset);
  return count * unit;
}

bool MayGrowTo(const Call& call, const Item& item, size_t bytes) {
  const size_t size = item.string().size();
  return bytes <= size ||
         (call.CheckValueSize(item.key().size() + bytes) && call.CheckNewBytes(bytes - size));
}

void GetBit(Call& call) {
  const std::optional<uint64_t> offset = OffsetAt(call, 2);
  if (!offset) return;
  const Item item = call.Read();
  if (call.Expect(item, ValueType::kString)) call.reply.Integer(Field{*offset}.Read(item.string()));
}

void SetBit(Call& call) {
  const std::optional<uint64_t> offset = OffsetAt(call, 2);
  if (!offset) return;
  const std::string_view bit = call.arguments[3];
  if (bit != "0" && bit != "1") return call.Fail("ERR bit is not an integer or out of range");
  const Field field{*offset};
  Item item = call.FindToWrite();
  if (!call.Expect(item, ValueType::kString) || !MayGrowTo(call, item, field.end_byte())) return;
  call.reply.Integer(field.Read(item.string()));
  if (WriteField(call, item, field, bit == "1" ? 1 : 0)) {
    call.Announce(EventClass::kString, "setbit", item);
  }
}

// Both ends are included, and a negative one counts from the end.
struct Range {
  int64_t start = 0;
  int64_t stop = -1;
  int64_t unit_bits = 8;

  // The first bit, and the one after the last.
  std::pair<int64_t, int64_t> BitsOf(const StringValue& text) const {
    const int64_t length = static_cast<int64_t>(text.size()) * 8 / unit_bits;
    const auto from_front = [length](int64_t index) {
      return index < 0 ? std::max<int64_t>(index + length, 0) : index;
    };
    return {std::min(from_front(start), length) * unit_bits,
            (std::min(from_front(stop), length - 1) + 1) * unit_bits};
  }
};

// These two leave the result as it is if there is no such argument.
bool ParseIndex(const Call& call, size_t index, int64_t& result) {
  if (index >= call.arguments.size()) return true;
  const std::optional<int64_t> number = call.IntegerAt(index);
  result = number.value_or(0);
  return number.has_value();
}

bool ParseUnit(const Call& call, size_t index, int64_t& unit_bits) {
  if (index >= call.arguments.size() || call.Is(index, "byte")) return true;
  unit_bits = 1;
  return call.Is(index, "bit") || call.Deny(kSyntaxError);
}

int BitAt(std::string_view text, int64_t position) {
  return text[position / 8] >> (7 - position % 8) & 1;
}

uint64_t WordAt(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

// Some of the bits of a piece of a string, counted from the piece's start.
struct PieceBits {
  std::string_view bytes;
  int64_t first;
  int64_t end;

  // As many of a string's bits from `from` to before `until` as lie together.
  PieceBits(const StringValue& text, int64_t from, int64_t until)
      : bytes(text.PieceAt(from / 8)),
        first(from % 8),
        end(std::min(first + until - from, static_cast<int64_t>(bytes.size()) * 8)) {}

  int64_t size() const { return end - first; }

  int64_t CountSet() const {
    int64_t count = 0;
    int64_t next = first;
    for (; next < end && next % 8 != 0; ++next) count += BitAt(bytes, next);
    for (; next + 64 <= end; next += 64) count += std::popcount(WordAt(&bytes[next / 8]));
    for (; next < end; ++next) count += BitAt(bytes, next);
    return count;
  }

  // How many come before the first such bit, or else size().
  int64_t CountBefore(int64_t bit) const {
    const uint64_t without_it = bit == 1 ? 0 : UINT64_MAX;
    int64_t next = first;
    while (next < end && BitAt(bytes, next) != bit) {
      const bool skips =
          next % 8 == 0 && next + 64 <= end && WordAt(&bytes[next / 8]) == without_it;
      next += skips ? 64 : 1;
    }
    return next - first;
  }
};

void BitCount(Call& call) {
  if (call.arguments.size() > 5) return call.Fail(kSyntaxError);
  Range range;
  if (!ParseIndex(call, 2, range.start) || !ParseIndex(call, 3, range.stop) ||
      !ParseUnit(call, 4, range.unit_bits)) {
    return;
  }
  const Item item = call.Read();
  if (!call.Expect(item, ValueType::kString)) return;
  if (range.start < 0 && range.start > range.stop) return call.reply.Integer(0);
  const StringValue text = item.string();
  auto [next, end] = range.BitsOf(text);
  int64_t count = 0;
  while (next < end) {
    const PieceBits bits(text, next, end);
    count += bits.CountSet();
    next += bits.size();
  }
  call.reply.Integer(count);
}

void BitPos(Call& call) {
  const std::optional<int64_t> bit = call.IntegerAt(2);
  if (!bit) return;
  if (*bit != 0 && *bit != 1) return call.Fail("ERR The bit argument must be 1 or 0.");
  if (call.arguments.size() > 6) return call.Fail(kSyntaxError);
  Range range;
  if (!ParseIndex(call, 3, range.start) || !ParseUnit(call, 5, range.unit_bits) ||
      !ParseIndex(call, 4, range.stop)) {
    return;
  }
  const Item item = call.Read();
  if (!call.Expect(item, ValueType::kString)) return;
  if (!item) return call.reply.Integer(-*bit);
  const StringValue text = item.string();
  const auto [first, end] = range.BitsOf(text);
  for (int64_t next = first; next < end;) {
    const PieceBits bits(text, next, end);
    const int64_t before = bits.CountBefore(*bit);
    next += before;
    if (before < bits.size()) return call.reply.Integer(next);
  }
  // Unless a stop was given, zeros follow the string.
  call.reply.Integer(*bit == 0 && call.arguments.size() < 5 && first < end ? end : -1);
}

// A shorter source is taken to be padded with zeros.
template <typename Operation>
void Combine(std::string& result, const StringValue& source) {
  const Operation operation;
  char* bytes = result.data();
  for (const std::string_view piece : source.Pieces()) {
    size_t i = 0;
    for (; i + 8 <= piece.size(); i += 8) {
      const uint64_t word = operation(WordAt(bytes + i), WordAt(&piece[i]));
      std::memcpy(bytes + i, &word, sizeof(word));
    }
    for (; i < piece.size(); ++i) bytes[i] = static_cast<char>(operation(bytes[i], piece[i]));
    bytes += piece.size();
  }
  if (operation(1, 0) == 0) std::fill(bytes, result.data() + result.size(), '\0');
}

void BitOp(Call& call) {
  const bool is_not = call.Is(1, "not");
  const bool is_and = call.Is(1, "and");
  void (*combine)(std::string&, const StringValue&) = nullptr;
  if (is_and) combine = Combine<std::bit_and<>>;
  if (call.Is(1, "or")) combine = Combine<std::bit_or<>>;
  if (call.Is(1, "xor") || is_not) combine = Combine<std::bit_xor<>>;
  if (combine == nullptr) return call.Fail(kSyntaxError);
  if (is_not && call.arguments.size() != 4) {
    return call.Fail("ERR BITOP NOT must be called with a single source key.");
  }
  size_t size = 0;
  for (size_t i = 3; i < call.arguments.size(); ++i) {
    const Item source = call.Read(i);
    if (!call.Expect(source, ValueType::kString)) return;
    size = std::max(size, source.string().size());
  }
  if (!call.CheckValueSize(call.arguments[2].size() + size) ||
      !call.CheckNewBytes(size + size * ClientMemory::kCopiesOfAWrite)) {
    return;
  }
  std::string result(size, is_not || is_and ? '\xff' : '\0');
  for (size_t i = 3; i < call.arguments.size(); ++i) {
    combine(result, call.Find(i, Lookup::kPeek).string());
  }
  Item target = call.FindToWrite(2);
  if (size > 0) {
    call.transaction->PutString(target, result, kNoDeadline);
    call.Announce(EventClass::kString, "set", target);
  } else if (target) {
    call.Delete(target);
  }
  call.reply.Count(size);
}

struct FieldStep {
  enum class Action : uint8_t { kGet, kSet, kAdd };
  enum class Overflow : uint8_t { kWrap, kSaturate, kFail };

  Action action = Action::kGet;
  Overflow overflow = Overflow::kWrap;
  Field field;
  int64_t operand = 0;

  // Empty if it overflows and is to fail.
  std::optional<int64_t> NewValue(int64_t old) const {
    absl::int128 exact = operand;
    if (action == Action::kAdd) exact += old;
    // As in Redis, a negative number is too large for an unsigned field, not too small.
    if (action == Action::kSet && !field.is_signed) exact = static_cast<uint64_t>(operand);
    if (overflow != Overflow::kWrap && (exact < field.min() || exact > field.max())) {
      if (overflow == Overflow::kFail) return std::nullopt;
      return exact < 0 ? field.min() : field.max();
    }
    return field.Wrap(absl::Int128Low64(exact));
  }
};

std::optional<Field> FieldAt(const Call& call, size_t index) {
  const std::string_view type = call.arguments[index];
  const bool is_signed = type.starts_with('i');
  const int64_t bits =
      is_signed || type.starts_with('u') ? ParseInteger(type.substr(1)).value_or(0) : 0;
  if (bits < 1 || bits > (is_signed ? 64 : 63)) {
    return call.Refuse(
        "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but "
        "i64 is.");
  }
  const std::optional<uint64_t> offset = OffsetAt(call, index + 1, static_cast<int>(bits));
  if (!offset) return std::nullopt;
  return Field{*offset, static_cast<int>(bits), is_signed};
}

std::optional<FieldStep::Overflow> OverflowAt(const Call& call, size_t index) {
  if (call.Is(index, "wrap")) return FieldStep::Overflow::kWrap;
  if (call.Is(index, "sat")) return FieldStep::Overflow::kSaturate;
  if (call.Is(index, "fail")) return FieldStep::Overflow::kFail;
  return call.Refuse("ERR Invalid OVERFLOW type specified");
}

bool ParseSteps(const Call& call, std::vector<FieldStep>& steps) {
  using enum FieldStep::Action;
  std::optional overflow = FieldStep::Overflow::kWrap;
  for (size_t i = 2; i < call.arguments.size();) {
    const size_t left = call.arguments.size() - i;
    if (call.Is(i, "overflow") && left >= 2) {
      overflow = OverflowAt(call, i + 1);
      if (!overflow) return false;
      i += 2;
      continue;
    }
    FieldStep step{.overflow = *overflow};
    if (call.Is(i, "set")) step.action = kSet;
    if (call.Is(i, "incrby")) step.action = kAdd;
    const size_t words = step.action == kGet ? 3 : 4;
    if (left < words || (step.action == kGet && !call.Is(i, "get"))) return call.Deny(kSyntaxError);
    const std::optional<Field> field = FieldAt(call, i + 1);
    if (!field || (step.action != kGet && !ParseIndex(call, i + 3, step.operand))) return false;
    step.field = *field;
    steps.push_back(step);
    i += words;
  }
  return true;
}

void BitField(Call& call) {
  using enum FieldStep::Action;
  std::vector<FieldStep> steps;
  if (!ParseSteps(call, steps)) return;
  size_t written_end = 0;
  for (const FieldStep& step : steps) {
    if (step.action != kGet) written_end = std::max(written_end, step.field.end_byte());
  }
  if (written_end > 0 && !call.command.writes()) {
    return call.Fail("ERR BITFIELD_RO only supports the GET subcommand");
  }
  Item item = written_end > 0 ? call.FindToWrite() : call.Read();
  if (!call.Expect(item, ValueType::kString) || !MayGrowTo(call, item, written_end) ||
      !call.CheckArraySize(steps.size(), steps.size() * sizeof(int64_t))) {
    return;
  }
  // The string grows even for a step that fails.
  bool changed =
      written_end > item.string().size() && WriteField(call, item, {written_end * 8 - 1}, 0);
  call.reply.Array(steps.size());
  for (const FieldStep& step : steps) {
    const int64_t old = step.field.Read(item.string());
    if (step.action == kGet) {
      call.reply.Integer(old);
    } else if (const std::optional<int64_t> number = step.NewValue(old)) {
      changed |= WriteField(call, item, step.field, *number);
      call.reply.Integer(step.action == kSet ? old : *number);
    } else {
      call.reply.Nil();
    }
  }
  if (changed) call.Announce(EventClass::kString, "setbit", item);
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kBitCommands = std::to_array<Command>({
    {"getbit", 3, kRead, kFirst, GetBit, "key offset",
     "Returns one bit of a string. Bit 0 is the highest of the first byte.", kFast},
    {"setbit", 4, kGrow, kFirst, SetBit, "key offset bit",
     "Writes one bit, padding with zeros, and returns the old one."},
    {"bitcount", -2, kRead, kFirst, BitCount, "key [first [last [BYTE|BIT]]]",
     "Counts the bits that are set."},
    {"bitpos", -3, kRead, kFirst, BitPos, "key bit [first [last [BYTE|BIT]]]",
     "Returns the offset of the first such bit, or -1."},
    {"bitop", -4, kGrow, kSecondAndSources, BitOp, "AND|OR|XOR|NOT target key...",
     "Stores a bitwise combination of strings, and returns its length."},
    {"bitfield", -2, kGrow, kFirst, BitField,
     "key [GET type offset|SET type offset value|INCRBY type offset amount|OVERFLOW mode]...",
     "Reads and writes integers of a type such as `u4` or `i64`. The mode is WRAP, SAT or FAIL."},
    {"bitfield_ro", -2, kRead, kFirst, BitField, "key [GET type offset]...",
     "BITFIELD that only reads.", kFast},
});

}  // namespace

std::span<const Command> BitCommands() { return kBitCommands; }

}  // namespace lapse
