// RESP requests, quoted words, addresses and globs.

#include <fnmatch.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/address.h"
#include "common/glob.h"
#include "common/random.h"
#include "common/words.h"
#include "node/resp/parser.h"

namespace lapse {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using Request = std::vector<std::string>;

constexpr size_t kMaxBulkBytes = 1'000;

struct Parsed {
  std::vector<Request> requests;
  std::string error;

  bool operator==(const Parsed&) const = default;
};

// The first piece has `first_bytes`, and the rest have `later_bytes`.
Parsed Parse(const std::string& stream, size_t first_bytes = SIZE_MAX, size_t later_bytes = 1) {
  Parsed parsed;
  RequestParser parser;
  size_t taken = 0;
  for (size_t arrived = first_bytes;; arrived += later_bytes) {
    // A copy that fits exactly, so that a sanitizer sees a read past it or from an older one.
    const std::string_view pending = std::string_view(stream).substr(0, arrived).substr(taken);
    const std::vector<char> buffer(pending.begin(), pending.end());
    std::string_view input(buffer.data(), buffer.size());
    ParsedArguments arguments;
    RequestParser::Outcome outcome{};
    while ((outcome = parser.Parse(input, kMaxBulkBytes, arguments)) ==
           RequestParser::Outcome::kComplete) {
      parsed.requests.emplace_back(arguments.views.begin(), arguments.views.end());
      arguments.Clear();
    }
    EXPECT_THAT(arguments.views, IsEmpty());
    taken += buffer.size() - input.size();
    if (outcome == RequestParser::Outcome::kMalformed) parsed.error = parser.error();
    if (!parsed.error.empty() || arrived >= stream.size()) return parsed;
  }
}

std::string MixedStream() {
  return "*3\r\n$3\r\nSET\r\n$0\r\n\r\n$7\r\n\r\n\0$1\r\n\r\n"s
         "PING\r\n"
         "*0\r\n*-1\r\n\r\n"
         "  echo \"a b\" 'c'\n"
         "*2\r\n$10\r\n0123456789\r\n$100\r\n" +
         std::string(100, '*') + "\r\n";
}

TEST(RequestParserTest, ReadsTheSameRequestsWhereverTheStreamIsSplit) {
  const std::string stream = MixedStream();
  const std::vector<Request> expected = {
      {"SET", "", "\r\n\0$1\r\n"s},         {"PING"}, {}, {}, {}, {"echo", "a b", "c"},
      {"0123456789", std::string(100, '*')}};
  for (size_t split = 0; split <= stream.size(); ++split) {
    for (const size_t later_bytes : {size_t{1}, stream.size()}) {
      const Parsed parsed = Parse(stream, split, later_bytes);
      ASSERT_EQ(parsed.requests, expected) << split;
      ASSERT_EQ(parsed.error, "");
    }
  }
}

TEST(RequestParserTest, NamesWhatIsMalformedAfterReadingWhatCameBefore) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"*x\r\n", "invalid multibulk length"},
      {"*\r\n", "invalid multibulk length"},
      {"*1\n", "invalid multibulk length"},
      {"*01\r\n", "invalid multibulk length"},
      {"*2147483648\r\n", "invalid multibulk length"},
      {"*" + std::string(30, '1'), "invalid multibulk length"},
      {"*1\r\n:1\r\n", "expected '$', got ':'"},
      {"*1\r\n$-1\r\n", "invalid bulk length"},
      {"*1\r\n$+1\r\n", "invalid bulk length"},
      {"*1\r\n$9223372036854775808\r\n", "invalid bulk length"},
      {"*1\r\n$1001\r\n", "invalid bulk length (above proto-max-bulk-len)"},
      {"*1\r\n$1\r\nab\r\n", "invalid CRLF in request"},
      {"get \"key\r\n", "unbalanced quotes in request"},
  };
  for (const auto& [request, error] : cases) {
    for (const size_t first_bytes : {size_t{1}, SIZE_MAX}) {
      const Parsed parsed = Parse("PING\r\n" + request, first_bytes);
      EXPECT_EQ(parsed.error, error) << request;
      EXPECT_THAT(parsed.requests, ElementsAre(Request{"PING"})) << request;
    }
  }
}

TEST(RequestParserTest, TakesRequestsRightUpToItsLimits) {
  const std::string bulk(kMaxBulkBytes, 'b');
  EXPECT_THAT(Parse("*1\r\n$1000\r\n" + bulk + "\r\n").requests, ElementsAre(Request{bulk}));
  const std::string line(64 << 10, 'i');
  EXPECT_EQ(Parse(line + "\n", 1'000, 1'000).requests.size(), 1);
  EXPECT_EQ(Parse(line + "i\n").error, "too big inline request");
  EXPECT_EQ(Parse(line + "i", 1'000, 1'000).error, "too big inline request");
}

TEST(RequestParserTest, DeclaredSizesCostNoMemory) {
  std::string_view input = "*2147483647\r\n$3\r\nSET\r\n$1000000000\r\nab";
  ParsedArguments arguments;
  EXPECT_EQ(RequestParser().Parse(input, SIZE_MAX, arguments), RequestParser::Outcome::kIncomplete);
  EXPECT_LT(arguments.views.capacity(), 10);
}

TEST(RequestParserTest, DamagedStreamReadsTheSameWholeAsInPieces) {
  constexpr std::string_view kTelling = "*$\r\n-0129\"' \\";
  Random random(1);
  for (int round = 0; round < 2'000; ++round) {
    std::string stream = MixedStream();
    for (int edit = 0; edit < 2; ++edit) {
      stream.replace(random.Below(100), random.Below(2), 1,
                     kTelling[random.Below(kTelling.size())]);
    }
    ASSERT_TRUE(Parse(stream) == Parse(stream, 1, 1 + random.Below(9)))
        << testing::PrintToString(stream);
  }
}

TEST(SplitWordsTest, FollowsRedissQuoting) {
  const std::vector<std::pair<std::string, std::optional<Request>>> cases = {
      {" \t\r", Request{}},
      {"a\t b ", Request{"a", "b"}},
      {R"("" '')", Request{"", ""}},
      {R"("\n\r\t\b\a\\\"\q")", Request{"\n\r\t\b\a\\\"q"}},
      {R"("\x00\xfF\xg1\x4")", Request{"\0\xffxg1x4"s}},
      {R"('\n\'"')", Request{R"(\n'")"}},
      {R"(a"b c" d\n)", Request{"ab c", R"(d\n)"}},
      {R"("a"b)", std::nullopt},
      {R"('a)", std::nullopt},
      {R"("a\")", std::nullopt},
      {R"("a\)", std::nullopt},
  };
  for (const auto& [line, words] : cases) EXPECT_EQ(SplitWords(line), words) << line;
}

TEST(AddressTest, SplitsWhatWasJoined) {
  for (const char* host : {"cache-1.example", "10.0.0.1", "::1", ""}) {
    const std::optional<HostPort> split = SplitHostPort(JoinHostPort(host, 65535));
    ASSERT_TRUE(split.has_value()) << host;
    EXPECT_EQ(split->host, host);
    EXPECT_EQ(split->port, 65535);
  }
}

TEST(AddressTest, NeedsAPort) {
  for (const char* address : {"", "host", "host:", "host:0", "host:65536", "host:1x", "[::1]"}) {
    EXPECT_FALSE(SplitHostPort(address).has_value()) << address;
  }
}

TEST(GlobTest, HasRedissClassesAndEscapes) {
  struct Case {
    std::string pattern;
    std::string match;
    std::string mismatch;
  };
  for (const Case& test : std::vector<Case>{{"", "", "a"},
                                            {"Key", "Key", "key"},
                                            {"h[^e]llo", "hallo", "hello"},
                                            {"[c-a]", "b", "d"},
                                            {"[\\]x]", "]", "\\"},
                                            {"[a\\-c]", "-", "b"},
                                            {"[ab", "b", "[ab"},
                                            {"[^]", "x", ""},
                                            {"a\\", "a\\", "a"},
                                            {"?\0*"s, "a\0b"s, "ab"},
                                            {"[\x01-\xff]", "\x80", "\0"s}}) {
    EXPECT_TRUE(GlobMatches(test.pattern, test.match)) << test.pattern;
    EXPECT_FALSE(GlobMatches(test.pattern, test.mismatch)) << test.pattern;
  }
}

TEST(GlobTest, AgreesWithFnmatchOnTheSyntaxThatTheyShare) {
  const std::vector<std::string> parts = {"a", "b", "*", "*", "?", "[ab]", "[b-c]", "\\*"};
  Random random(1);
  for (int round = 0; round < 50'000; ++round) {
    std::string pattern;
    std::string text;
    for (uint64_t i = random.Below(7); i > 0; --i) pattern += parts[random.Below(parts.size())];
    for (uint64_t i = random.Below(8); i > 0; --i) text += "aabbc*"[random.Below(6)];
    ASSERT_EQ(GlobMatches(pattern, text), fnmatch(pattern.c_str(), text.c_str(), 0) == 0)
        << pattern << " on " << text;
  }
}

// A matcher that backtracks at every star would never finish.
TEST(GlobTest, ManyStarsDoNotMultiplyTheWork) {
  std::string pattern;
  for (int i = 0; i < 200; ++i) pattern += "a*";
  EXPECT_FALSE(GlobMatches(pattern + "b", std::string(5'000, 'a')));
}

}  // namespace
}  // namespace lapse
