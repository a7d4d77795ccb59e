#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "client/lab/os/temp_dir.h"
#include "node/config/option_table.h"
#include "node/config/startup.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using namespace std::string_literals;
using absl::StatusCode;
using testing::HasSubstr;

absl::StatusOr<Options> Read(const Words& arguments) { return ReadStartupOptions(arguments); }

TEST(FlagsTest, ValuesReadBackAsConfigGetShowsThem) {
  struct Case {
    Words flags;
    const char* name;
    const char* shown;
  };
  for (const Case& test : std::vector<Case>{
           {{}, "bind", "127.0.0.1"},
           {{"--PORT=7000"}, "grpc-port", "8000"},
           {{"--port", "0", "--tls-port", "7000"}, "grpc-port", "8000"},
           {{"--tls-port", "7000"}, "tls-replication", "yes"},
           {{"--tls-port", "7000", "--grpc-tls", "no"}, "tls-replication", "no"},
           {{"--requirepass", "--dashes", "--hz", "5"}, "requirepass", "--dashes"},
           {{"--grpc-port", "9000", "--port", "65535"}, "grpc-port", "9000"},
           {{"--hz", "5", "--hz", "9000"}, "hz", "500"},
           {{"--bind", "127.0.0.1", "-::1"}, "bind", "127.0.0.1 -::1"},
           {{"--appendonly", "NO"}, "appendonly", "no"},
           {{"--save", ""}, "save", ""},
           {{"--logfile=a=b c"}, "logfile", "a=b c"},
           {{"--repl-backlog-size", "2k"}, "repl-backlog-size", "2000"},
           {{"--repl-backlog-size", "3GB"}, "repl-backlog-size", "3221225472"},
           {{"--slaveof", "primary.invalid 7000"}, "replicaof", "primary.invalid 7000"},
           {{"--replicaof", "grpc://[::1]:7000/"}, "replicaof", "grpc://[::1]:7000"},
           {{"--replicaof", "a", "1", "--replicaof", "NO", "ONE"}, "replicaof", ""},
       }) {
    EXPECT_EQ(FindOption(test.name)->value.format(ValueOf(Read(test.flags))), test.shown);
  }
}

TEST(FlagsTest, PrimaryIsDialledAThousandAboveItsPortUnlessGrpcIsNamed) {
  EXPECT_EQ(ValueOf(Read({"--replicaof", "a", "7000"})).primary.value().grpc_port, 8000);
  EXPECT_EQ(ValueOf(Read({"--replicaof", "grpc://a:7000"})).primary.value().grpc_port, 7000);
}

TEST(FlagsTest, ErrorNamesTheFlagAndTheCause) {
  const std::vector<std::pair<Words, const char*>> cases = {
      {{"--prot", "1"}, R"("--prot": unknown option "prot")"},
      {{"--"}, R"(unknown option "")"},
      {{"--port"}, R"("--port": it needs a value)"},
      {{"--port", "1", "2"}, "it takes one value, not 2"},
      {{"--port", "65536"}, "between 0 and 65535"},
      {{"--port", "0"}, "port 0 needs a tls-port or a grpc-port"},
      {{"--tls-port", "6379"}, "port and tls-port are both 6379"},
      {{"--port", "12x"}, "couldn't be parsed into an integer"},
      {{"--port", "65000"}, "grpc-port would be port + 1000 = 66000"},
      {{"--port", "7000", "--grpc-port", "7000"}, "port and grpc-port are both 7000"},
      {{"--appendonly", "true"}, "'yes' or 'no'"},
      {{"--active-expire-mode", "lazy"}, "one of the following: exact, sampled, off"},
      {{"--repl-backlog-size", "-1"}, "must be a memory value"},
      {{"--repl-backlog-size", "mb"}, "must be a memory value"},
      {{"--repl-backlog-size", "99999999999gb"}, "must be a memory value"},
      {{"--save", "60"}, "Invalid save parameters"},
      {{"--bind", ""}, "it needs an address"},
      {{"--replicaof", "a:7000"}, "HOST PORT or grpc://HOST:PORT"},
      {{"--replicaof", "a/b", "7000"}, "is not a host name"},
      {{"--replicaof", "a", "65000"}, "between 1 and 64535"},
      {{"--replicaof", "grpc://a:"}, "between 1 and 65535"},
  };
  for (const auto& [flags, error] : cases) {
    EXPECT_THAT(Read(flags).status(), IsError(StatusCode::kInvalidArgument, error));
  }
}

TEST(OptionTableTest, EachOptionIsInTheHelpAndTakesTheValueThatItShows) {
  const Options defaults = ValueOf(Read({}));
  const std::string usage = Usage();
  for (const Option& option : AllOptions()) {
    SCOPED_TRACE(option.name);
    EXPECT_STREQ(FindOption(option.name)->summary, option.summary);
    EXPECT_THAT(usage, HasSubstr("\n--"s + option.name + " "));
    const std::string shown = option.value.format(defaults);
    const absl::StatusOr<Options> again = Read({"--"s + option.name, shown});
    ASSERT_OK(again);
    EXPECT_EQ(option.value.format(*again), shown);
  }
}

class ConfigFileTest : public testing::Test {
 protected:
  std::string PathOf(const std::string& name) const { return dir_.path() / name; }

  std::string Write(const std::string& name, const std::string& text) const {
    std::ofstream(PathOf(name), std::ios::binary) << text;
    return PathOf(name);
  }

  const lab::TempDir dir_ = ValueOf(lab::TempDir::Create());
};

TEST_F(ConfigFileTest, IsReadAsRedisConfIsAndFlagsOverrideIt) {
  const std::string path = Write("lapse.conf",
                                 "\xEF\xBB\xBF# It's saved on Windows.\r\n"
                                 "\r\n"
                                 "\tPort\t7000 \r\n"
                                 "dir \"with blank #1\"\n"
                                 "save \"\"\n"
                                 "hz 20\n"
                                 "databases 4");
  const Options options = ValueOf(Read({path, "--hz", "30"}));
  EXPECT_EQ(options.port, 7000);
  EXPECT_EQ(options.dir, "with blank #1");
  EXPECT_EQ(options.hz, 30);
  EXPECT_EQ(options.databases, 4);
}

TEST_F(ConfigFileTest, IncludedFilesAreReadInPlaceAndInOrder) {
  Write("1.part", "hz 1\nport 1\ndatabases 1\n");
  Write("2.part", "hz 2\n");
  const Options options =
      ValueOf(Read({Write("lapse.conf", "port 9\ninclude '" + PathOf("*.part") + "'\ninclude '" +
                                            PathOf("*.none") + "'\ndatabases 3\n")}));
  EXPECT_EQ(options.port, 1);
  EXPECT_EQ(options.hz, 2);
  EXPECT_EQ(options.databases, 3);
}

TEST_F(ConfigFileTest, ErrorNamesTheFileTheLineAndTheCause) {
  Write("inner.conf", "\nhz many\n");
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"# Fine.\nprot 1\n", R"(lapse.conf line 2, "prot": unknown option)"},
      {"dir \"open\n", "unbalanced quotes"},
      {"port 7000 # Mine.\n", "a comment needs a line of its own"},
      {"# Old.\rport 7000\r", "not in CR alone"},
      {"p\0o\0r\0t\0"s, "save it as UTF-8"},
      {"dir \"a\\x00b\"\n", "a path cannot hold a zero byte"},
      {std::string((1 << 20) + 1, '\n'), "longer than the 1 MiB"},
      {"include '" + PathOf("inner.conf") + "'", R"(inner.conf line 2, "hz many")"},
      {"include '" + PathOf("lapse.conf") + "'", "includes itself"},
  };
  for (const auto& [text, error] : cases) {
    EXPECT_THAT(Read({Write("lapse.conf", text)}).status(),
                IsError(StatusCode::kInvalidArgument, error));
  }
}

TEST_F(ConfigFileTest, OneThatCannotBeReadIsAnError) {
  EXPECT_THAT(Read({PathOf("missing")}).status(),
              IsError(StatusCode::kInvalidArgument, "missing\": No such file"));
  EXPECT_THAT(Read({dir_.path()}).status().ToString(), HasSubstr("Is a directory"));
  EXPECT_THAT(Read({Write("a.conf", ""), "b.conf"}).status(),
              IsError(StatusCode::kInvalidArgument, R"(expected an --option, not "b.conf")"));
}

TEST(ConfigCommandTest, SetChangesAllTheOptionsOrNone) {
  ManualClock clock;
  MemoryNode node(clock, kPrimary);
  const std::vector<std::pair<Words, const char*>> cases = {
      {{"CONFIG", "SET", "hz", "50", "maxclients", "0"}, "'maxclients') - argument must be"},
      {{"CONFIG", "SET", "hz", "50", "port", "7000"}, "can't set immutable config"},
      {{"CONFIG", "SET", "hz", "50", "HZ", "60"}, "duplicate parameter"},
      {{"CONFIG", "SET", "hz", "50", "hertz", "60"}, "Unknown option"},
  };
  for (const auto& [command, error] : cases) {
    EXPECT_THAT(node.Run(command), HasSubstr(error));
    EXPECT_EQ(node.Run({"CONFIG", "GET", "hz"}), "*2 hz 10");
  }
  EXPECT_EQ(node.Run({"CONFIG", "SET", "hz", "50", "maxclients", "7"}), "+OK");
  EXPECT_EQ(node.Run({"CONFIG", "GET", "H?", "hz", "maxcl*"}), "*4 hz 50 maxclients 7");
  EXPECT_EQ(node->live_options().max_clients, 7);
}

}  // namespace
}  // namespace lapse
