// `lapse lab lru` and `lapse lab hit-ratio`, and the parts they are made of.
#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal/band_picture.h"
#include "client/lab/exact_lru.h"
#include "client/lab/hit_ratio.h"
#include "client/lab/three_bands.h"
#include "client/lab/trace.h"
#include "common/random.h"
#include "tests/client/support.h"
#include "tests/client/throwaway_nodes.h"
#include "tests/support/run_process.h"

namespace lapse::lab {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string AsUtf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\ufeff" + text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

class TraceTest : public ::testing::Test {
 protected:
  absl::StatusOr<Trace> Read(const std::string& contents) const {
    std::ofstream(path_) << contents;
    return ReadTrace(path_);
  }

  const TempDir dir_ = Must(TempDir::Create());
  const std::string path_ = dir_.path() / "trace";
};

TEST_F(TraceTest, IsTheSameHoweverItWasSaved) {
  // In UTF-16, the third key holds the bytes of a line feed and a carriage return.
  const std::u16string wide = u"a\r\nb c\r\n\u0a0d\r\nb c\r\na\r\n";
  const std::vector<std::string> spellings = {"a\nb c\nd\nb c\na\n",
                                              "a\nb c\nd\nb c\na",
                                              "a\r\nb c\r\nd\r\nb c\na",
                                              "a\rb c\rd\rb c\ra\r",
                                              "\ufeffa\nb c\nd\n\ufeffb c\na\n",
                                              "\n a\t\n\nb c \n \r\nd\nb c\na\n\n",
                                              AsUtf16(wide, /*big_endian=*/false),
                                              AsUtf16(wide, /*big_endian=*/true)};
  for (const std::string& contents : spellings) {
    const Trace trace = Must(Read(contents));
    EXPECT_THAT(trace.requests, ElementsAre(0, 1, 2, 1, 0)) << ::testing::PrintToString(contents);
    EXPECT_EQ(trace.distinct_keys, 3);
  }
}

TEST_F(TraceTest, NoKeyIsSplitInALongFile) {
  std::string narrow;
  for (int i = 0; i < 50'000; ++i) absl::StrAppend(&narrow, "key", i % 7, "\r\n");
  for (const std::string& contents : {narrow, AsUtf16({narrow.begin(), narrow.end()}, false)}) {
    EXPECT_TRUE(Must(Read(contents)).requests == LoopTrace(7, 50'000).requests);
  }
}

TEST_F(TraceTest, OneThatCannotBeUsedIsNamedWithTheCause) {
  EXPECT_THAT(ReadTrace(path_).status().ToString(), HasSubstr(path_ + ": cannot open it: No such"));
  EXPECT_THAT(ReadTrace(dir_.path()).status().ToString(), HasSubstr("Is a directory"));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "is empty"},
      {"\ufeff\r\n \n", "is empty"},
      {"\x1f\x8b\x08", "compressed with gzip"},
      {std::string("\xfd\x37zXZ\0", 6), "compressed with xz"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd"},
      {"BZh91AY&SY", "compressed with bzip2"},
      {"PK\x03\x04", "compressed with zip"},
      {std::string("a\nb\0c\n", 6), "binary"},
      {std::string(2 << 20, 'x'), "one key a line"}};
  for (const auto& [contents, cause] : cases) {
    EXPECT_TRUE(Fails(Read(contents), absl::StatusCode::kInvalidArgument, cause)) << cause;
  }
}

TEST(LoadTest, APowerLawFavoursItsTopKeyAsZipfDoes) {
  const Trace trace = PowerLawTrace(4, 25'000);
  std::vector<int> counts(trace.distinct_keys);
  for (const KeyId key : trace.requests) ++counts.at(key);
  std::ranges::sort(counts);
  ASSERT_EQ(counts.size(), 4);
  for (int rank = 1; rank <= 4; ++rank) EXPECT_NEAR(counts[4 - rank], 12'000.0 / rank, 300);
}

TEST(ExactLruTest, AgreesWithAListInOrderOfUse) {
  constexpr size_t kKeys = 12;
  Random random(7);
  for (const size_t capacity : {1, 5, 12}) {
    ExactLru cache(kKeys, capacity);
    std::vector<KeyId> list;
    for (int i = 0; i < 2000; ++i) {
      const auto key = static_cast<KeyId>(random.Below(kKeys));
      ASSERT_EQ(cache.Request(key), std::erase(list, key) == 1) << capacity << " " << i;
      list.push_back(key);
      if (list.size() > capacity) list.erase(list.begin());
    }
  }
}

TEST(BandsTest, ExactLruLosesJustTheHalfReadFirst) {
  for (const BandLoad load : {BandLoad{100, false}, BandLoad{100, true}, BandLoad{101, false}}) {
    EXPECT_THAT(ExactBands(load).CountEvictions(), ElementsAre(50, 0, 0));
  }
}

TEST(BandsTest, BothPicturesPutAnEvictedKeyInItsPlace) {
  Bands bands{std::vector<KeyOutcome>(4000, KeyOutcome::kKept)};
  bands.outcomes.resize(6000, KeyOutcome::kAdded);
  std::fill_n(bands.outcomes.begin(), 21, KeyOutcome::kEvicted);
  std::fill_n(bands.outcomes.begin() + 5990, 7, KeyOutcome::kEvicted);
  EXPECT_THAT(cli::DrawBandsAsText({{"title", bands}}),
              ContainsRegex("title\nread first +\\.\\.#{30}\n.*\nnew +\\+{32}\n"));
  const std::string svg = cli::DrawBandsAsSvg({{"title", bands}});
  for (const char* part : {"\"M0 0.5m0 0h21M0 1.5M", "M0 59.5m90 0h7\"", ">75.0%<", ">25.0%<"}) {
    EXPECT_THAT(svg, HasSubstr(part));
  }
}

// Reading in reverse, so that a node that went by the order of writing would fail.
TEST(BandsTest, MoreSamplesAndAPoolComeCloserToExactLru) {
  const auto share_read_first = [](const Sampling& sampling) {
    return cli::SharesOfEvictions(Must(MeasureBands(kLapsed, {20'000, true}, sampling)))[0];
  };
  const double plain = share_read_first({.samples = 5, .pool = 0});
  EXPECT_GT(plain, 65);
  EXPECT_GT(share_read_first({.samples = 10, .pool = 16}), plain + 8);
}

TEST(HitRatioTest, ANodeHoldsAboutItsCapacityAndIsComparedAtThatSize) {
  const Trace trace = PowerLawTrace(5000, 20'000);
  size_t progress = 0;
  const Score score = Must(MeasureMisses(kLapsed, trace, {"allkeys-adaptive", 500},
                                         [&](size_t requests) { progress += requests; }));
  EXPECT_EQ(progress, 20'000);
  EXPECT_NEAR(score.held_keys, 500, 50);
  EXPECT_EQ(score.lru_misses, CountLruMisses(trace, score.held_keys));
  EXPECT_GT(score.misses, trace.distinct_keys);
  EXPECT_LT(score.misses, score.lru_misses);
}

TEST(HitRatioTest, ATinyCacheIsNotSwallowedByItsTable) {
  for (const size_t capacity : {kFewestCapacityKeys, size_t{10}}) {
    const Score score = Must(MeasureMisses(kLapsed, LoopTrace(1000, 2000),
                                           {"allkeys-adaptive", capacity}, [](size_t) {}));
    EXPECT_NEAR(score.held_keys, capacity, 1 + (capacity / 10.0));
  }
}

class EvictionLabTest : public ThrowawayNodesTest {
 protected:
  const TempDir files_ = Must(TempDir::Create());
};

TEST_F(EvictionLabTest, LruPrintsFourPanelsAndWritesASmallSvg) {
  const std::string path = files_.path() / "lru.svg";
  const std::string output = RunToEnd({kLapse, "lab", "lru", "--keys", "4000", "--svg", path});
  EXPECT_THAT(output, ContainsRegex("\nexact LRU +2000 +100.0% +0.0% +0.0%\n"));
  std::ifstream file(path);
  const std::string svg(std::istreambuf_iterator<char>(file), {});
  EXPECT_LT(svg.size(), 60'000);
  for (const std::string title :
       {"5 samples, no pool", "5 samples, pool of 16", "10 samples, pool of 16"}) {
    EXPECT_THAT(output, ContainsRegex("\n" + title + " +[0-9]+ +[6-9][0-9]\\.[0-9]%"));
    EXPECT_THAT(svg, HasSubstr(">" + title + "<"));
  }
}

TEST_F(EvictionLabTest, LruFailsIfItCannotWriteThePicture) {
  const std::string path = files_.path() / "absent" / "lru.svg";
  const auto lab = Start({kLapse, "lab", "lru", "--keys", "100", "--svg", path});
  EXPECT_EQ(Must(lab->Wait()), 1);
  EXPECT_THAT(lab->standard_error(), HasSubstr("cannot write " + path + ": No such file"));
}

TEST_F(EvictionLabTest, ALoopDefeatsExactLruButNotRandomEviction) {
  const std::string output =
      RunToEnd({kLapse, "lab", "hit-ratio", "--load", "loop", "--keys", "1000", "--requests",
                "10000", "--capacity", "80%", "--capacity", "100", "--policy", "allkeys-random"});
  for (const char* line :
       {"exact-lru +\\| {48}\\| +0.0%\n", "allkeys-random +\\|#{43} {5}\\| +90.0%",
        "\n80% +allkeys-random +[78][0-9]{2} +[4-6][0-9.]+% +0.00% +\\+[4-6]",
        "\n100% +allkeys-random +1000 +90.00% +90.00% +\\+0.0%\n"}) {
    EXPECT_THAT(output, ContainsRegex(line));
  }
}

TEST(HitRatioLabTest, APipedTraceGivesCsvAndNothingElse) {
  const ProcessResult result =
      Must(RunProcess({kLapse, "lab", "hit-ratio", "--trace", "-", "--csv", "--capacity", "100",
                       "--policy", "allkeys-lru,allkeys-lfu", "--rate", "1000"},
                      "a\nb\na\nc\nb\n"));
  EXPECT_EQ(result.standard_output,
            "capacity_percent,capacity_keys,policy,held_keys,requests,misses,lru_misses,"
            "fewer_misses_percent\n"
            "100,3,exact-lru,3,5,3,3,0.00\n"
            "100,3,allkeys-lru,3,5,3,3,0.00\n"
            "100,3,allkeys-lfu,3,5,3,3,0.00\n");
  EXPECT_EQ(result.standard_error, "");
}

TEST(HitRatioLabTest, ATerminalGetsAProgressBarThatIsErased) {
  const std::string line =
      absl::StrCat("'", kLapse, "' lab hit-ratio --requests 100 --capacity 50");
  EXPECT_THAT(
      Must(RunProcess({"script", "--quiet", "--command", line, "/dev/null"})).standard_output,
      ContainsRegex("\r\\[ +\\] +0%\r.*\r\\[=+\\] 100%\r +\rHits"));
}

TEST_F(EvictionLabTest, AnInterruptedReplayCleansUp) {
  const auto lab = Start({kLapse, "lab", "hit-ratio", "--rate", "100"});
  ASSERT_TRUE(WaitUntil([&] { return !std::filesystem::is_empty(temp_.path()); }));
  lab->Signal(SIGINT);
  EXPECT_EQ(Must(lab->Wait()), 128 + SIGINT);
}

}  // namespace
}  // namespace lapse::lab
