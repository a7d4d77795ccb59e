// Reading a config file and flags, and writing the file back.
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/lab/os/temp_dir.h"
#include "node/config/foreign_options.h"
#include "node/config/option_table.h"
#include "node/config/rewrite.h"
#include "node/config/startup.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using Flags = std::vector<std::string>;

std::string Get(const Options& options, const std::string& name) {
  return FindOption(name)->value.format(options);
}

// Each test runs in a directory of its own, where its file is lapse.conf.
class RedisConfTest : public testing::Test {
 protected:
  RedisConfTest() { fs::current_path(dir_.path()); }
  ~RedisConfTest() override { fs::current_path(first_dir_); }

  static void Write(const fs::path& path, const std::string& text) {
    fs::create_directories(fs::absolute(path).parent_path());
    std::ofstream(path, std::ios::binary) << text;
  }
  static std::string Text(const fs::path& path = "lapse.conf") {
    std::ostringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
  }

  absl::StatusOr<Options> Read(const std::string& text, Flags flags = {}) {
    Write("lapse.conf", text);
    flags.insert(flags.begin(), "lapse.conf");
    return ReadStartupOptions(flags, &warnings_);
  }
  std::string ErrorOf(const std::string& text, const Flags& flags = {}) {
    return std::string(Read(text, flags).status().message());
  }
  std::vector<std::string> WarningsOf(const std::string& text) {
    EXPECT_OK(Read(text));
    return warnings_;
  }

  // Starts from `text`, then does what CONFIG SET and CONFIG REWRITE do. Returns the new text.
  std::string Rewrite(const std::string& text, const OptionPairs& changes,
                      const Flags& flags = {}) {
    Options options = ValueOf(Read(text, flags));
    EXPECT_OK(ChangeOptions(changes, options));
    EXPECT_OK(RewriteConfigFile(options));
    std::string rewritten = Text();
    const std::vector<std::string_view> all = {"*"};
    EXPECT_EQ(MatchOptions(ValueOf(Read(rewritten)), all), MatchOptions(options, all));
    EXPECT_OK(RewriteConfigFile(options));
    EXPECT_EQ(Text(), rewritten) << "A second rewrite changed the file.";
    return rewritten;
  }

 private:
  const fs::path first_dir_ = fs::current_path();
  const lab::TempDir dir_ = ValueOf(lab::TempDir::Create());
  std::vector<std::string> warnings_;
};

TEST_F(RedisConfTest, LinesReadAsRedisReadsThem) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"\xEF\xBB\xBFhz 20", "hz", "20"},
      {"# it's a note\r\n\r\n \tHZ\t \"20\" \r\n", "hz", "20"},
      {"hz 20\nhz 30\n#hz 40", "hz", "30"},
      {"MaxMemory 100MB", "maxmemory", "104857600"},
      {"maxmemory '100m'", "maxmemory", "100000000"},
      {"maxmemory-policy AllKeys-LRU", "maxmemory-policy", "allkeys-lru"},
      {R"(logfile "a b\x41\t")", "logfile", "a bA\t"},
      {R"(logfile 'it\'s \n')", "logfile", R"(it's \n)"},
      {"logfile a#b", "logfile", "a#b"},
      {"bind 127.0.0.1\t-::1", "bind", "127.0.0.1 -::1"},
      {"SLAVEOF localhost 7000", "replicaof", "localhost 7000"},
      {"slaveof localhost 7000\nreplicaof NO ONE", "replicaof", ""},
      {"slave-lazy-flush no", "replica-lazy-flush", "no"},
      {"save 900 1\nsave \"300 10\" 60 0", "save", "900 1 300 10 60 0"},
      {"save 900 1\nsave ''\nsave 60 5", "save", "60 5"},
  };
  for (const auto& [text, name, value] : cases) {
    EXPECT_EQ(Get(ValueOf(Read(text)), name), value) << text;
  }
}

TEST_F(RedisConfTest, FlagsOverrideTheFileInEachOfTheirForms) {
  for (const Flags& flags : {Flags{"--hz", "30"}, Flags{"--HZ=30"}, Flags{"--hz 30"}}) {
    EXPECT_EQ(ValueOf(Read("hz 20", flags)).hz, 30) << flags[0];
  }
  EXPECT_EQ(ValueOf(Read("save 900 1", {"--save", "--hz", "30"})).save_rules, "");
  EXPECT_EQ(ValueOf(Read("")).config_file, fs::current_path() / "lapse.conf");
}

TEST_F(RedisConfTest, IncludeIsReadInPlaceAndFromTheDirSetSoFar) {
  Write("more.conf", "hz 20");
  Write("d[1]/more.conf", "hz 30");
  Write("d[1]/conf.d/b.conf", "hz 50");
  Write("d[1]/conf.d/a.conf", "hz 40");
  const std::pair<const char*, int> cases[] = {
      {"hz 5\nINCLUDE more.conf\ndir d[1]", 20},
      {"include more.conf\nhz 5", 5},
      {"dir d[1]\ninclude more.conf", 30},
      {"dir d[1]\ninclude conf.d/*.conf", 50},
      {"include nothing/*.conf", 10},
  };
  for (const auto& [text, hz] : cases) EXPECT_EQ(ValueOf(Read(text)).hz, hz) << text;
}

TEST_F(RedisConfTest, FaultIsNamedWithItsFileAndLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"maxmemroy 1gb", R"(unknown option "maxmemroy": the nearest is maxmemory,)"},
      {"MAXMEMORY_POLICY noeviction", "the nearest is maxmemory-policy,"},
      {"tcp-keepalve 300", "the nearest is tcp-keepalive,"},
      {"slave-readonly yes", "the nearest is slave-read-only,"},
      {"inclued x", "the nearest is include,"},
      {"maxmemory=1gb", "only blanks may part"},
      {"maxmemory 1 gb", "it takes one value, not 2"},
      {"maxmemory 1.5gb", "must be a memory value"},
      {"maxmemory 17179869185gb", "must be a memory value"},
      {"maxmemory 18446744073709551617", "must be a memory value"},
      {"maxmemory-samples 0", "between 1 and 64"},
      {"port -1", "between 0 and 65535"},
      {"appendonly true", "'yes' or 'no'"},
      {"lazyfree-lazy-expire 1", "'yes' or 'no'"},
      {"save 900", "Invalid save parameters"},
      {"save 0 1", "Invalid save parameters"},
      {"timeout", "it needs a value"},
      {"bind 127.0.0.1 # note", "a comment needs a line of its own"},
      {"include missing.conf", "No such file"},
  };
  for (const auto& [line, cause] : cases) {
    EXPECT_THAT(ErrorOf(std::string("# first\n\n") + line),
                AllOf(StartsWith("lapse.conf line 3, "), HasSubstr(cause)));
  }
  Write("more.conf", "hz 1\nhz x");
  EXPECT_THAT(ErrorOf("include more.conf"), StartsWith(R"(more.conf line 2, "hz x": )"));
  EXPECT_THAT(ErrorOf("include ./*.conf"), HasSubstr("includes itself"));
}

TEST_F(RedisConfTest, UpToTenFaultsAreReportedTogether) {
  const auto lines_of = [](const std::string& text) -> Flags { return absl::StrSplit(text, '\n'); };
  EXPECT_THAT(lines_of(ErrorOf("hz x\nport 1\ncluster-enabled yes", {"--prot", "1"})),
              ElementsAre(HasSubstr("line 1"), HasSubstr("nearest is port"), HasSubstr("line 3")));
  std::string junk;
  for (int i = 0; i < 1000; ++i) junk += "junk\nloadmodule x\n";
  EXPECT_EQ(lines_of(ErrorOf(junk)).size(), 10);
}

TEST_F(RedisConfTest, NoMessageShowsAPassword) {
  for (const char* line :
       {"requirepass hunter2 hunter2", "requirepas hunter2", "requirepass=hunter2",
        "requirepass \"hunter2", "user app on >hunter2", "replicaof grpc://:hunter2@a:1"}) {
    EXPECT_THAT(ErrorOf(line), AllOf(HasSubstr("line 1"), Not(HasSubstr("hunter2"))));
  }
  EXPECT_THAT(ErrorOf("", {"--requirepass=hunter2", "hunter2"}),
              AllOf(HasSubstr("--requirepass"), Not(HasSubstr("hunter2"))));
  EXPECT_THAT(WarningsOf("masterauth-file a\nmasterauth hunter2"),
              ElementsAre("Ignoring masterauth-file, since masterauth is set"));
}

TEST_F(RedisConfTest, BindBeyondLoopbackNeedsAPasswordOrProtectedModeOff) {
  for (const std::string bind : {"bind *", "bind 127.0.0.1 -::*", "bind 127.example"}) {
    EXPECT_THAT(ErrorOf(bind), AllOf(HasSubstr("requirepass"), HasSubstr("protected-mode no")));
    EXPECT_THAT(WarningsOf(bind + "\nrequirepass x"), IsEmpty());
    EXPECT_THAT(WarningsOf(bind + "\nprotected-mode no"), IsEmpty());
  }
  EXPECT_THAT(WarningsOf("bind 127.0.0.2 -::1 localhost"), IsEmpty());
}

TEST_F(RedisConfTest, ProtectedModeHoldsWhileTheNodeRuns) {
  const auto change = [&](const std::string& text, const OptionPairs& changes) {
    Options options = ValueOf(Read(text));
    return ChangeOptions(changes, options).ToString();
  };
  EXPECT_THAT(change("bind *\nrequirepass x", {{"requirepass", ""}}), HasSubstr("beyond loopback"));
  EXPECT_THAT(change("bind *\nprotected-mode no", {{"protected-mode", "yes"}}),
              HasSubstr("beyond loopback"));
  EXPECT_EQ(change("bind *\nrequirepass x", {{"requirepass", ""}, {"protected-mode", "no"}}), "OK");
}

TEST_F(RedisConfTest, NoPathCanBeChangedWhileTheNodeRuns) {
  std::set<std::string> paths;
  for (const Option& option : AllOptions()) {
    if (std::string_view(option.value.syntax) != "PATH") continue;
    paths.insert(option.name);
    Options options;
    EXPECT_THAT(ChangeOptions({{option.name, "a"}}, options).ToString(), HasSubstr("immutable"));
  }
  EXPECT_THAT(paths, testing::IsSupersetOf({"dir", "logfile", "requirepass-file", "tls-key-file"}));
}

TEST_F(RedisConfTest, RedisOptionIsRefusedOnlyWithAValueThatMatters) {
  const std::tuple<std::string, const char*, const char*> cases[] = {
      {"aclfile", "users.acl", "''"},
      {"rdma-port", "6379", "0"},
      {"socket-mark-id", "1", "0"},
      {"cluster-enabled", "YES", "NO"},
      {"replica-read-only", "no", "yes"},
      {"slave-read-only", "no", "yes"},
      {"replica-ignore-maxmemory", "no", "yes"},
      {"import-mode", "yes", "no"},
      {"aof-load-truncated", "no", "yes"},
      {"aof-disable-auto-gc", "yes", "no"},
      {"masteruser", "copier", "default"},
      {"bind-source-addr", "127.0.0.2", "''"},
      {"replica-ignore-disk-write-errors", "yes", "no"},
      {"stop-writes-on-bgsave-error", "no", "yes"},
  };
  for (const auto& [name, matters, harmless] : cases) {
    const std::string refused = name + " " + matters + "\n";
    const std::string ignored = name + " " + harmless + "\n";
    EXPECT_THAT(ErrorOf(ignored + refused), StartsWith("lapse.conf line 2, \"" + name));
    EXPECT_THAT(WarningsOf(refused + ignored), ElementsAre(EndsWith(": " + name)));
    Options options;
    EXPECT_THAT(ChangeOptions({{name, matters}}, options).ToString(), HasSubstr("') - Lapse"));
    EXPECT_OK(ChangeOptions({{name, Get(Options(), name)}}, options));
  }
  EXPECT_OK(Read("slave-read-only no", {"--replica-read-only", "yes"}));
}

TEST_F(RedisConfTest, SomeRedisOptionsAreJudgedWithTheOtherLines) {
  for (const char* refused : {
           "user app on nopass ~* +@all\nuser default on nopass ~* +@all",
           "user default on nopass ~* +@all -flushall",
           "user default on ~* +@all",
           "user default",
           "rename-command FLUSHALL ''",
           "loadmodule json.so",
           "sentinel monitor main localhost 6379 2",
           "user default on >other ~* +@all\nrequirepass x",
           "tls-protocols TLSv1.3\ntls-port 1",
           "tls-ca-cert-dir certs\ntls-port 1",
           "tls-ciphersuites TLS_AES_256_GCM_SHA384\ntls-port 1",
           "tls-auth-clients-user CN\ntls-port 1",
           "tls-auto-reload-interval 60\ntls-port 1",
           "stop-writes-on-bgsave-error no\nappendonly no\nsave 900 1",
           "shutdown-on-sigterm \"now save\"\nappendonly no",
       }) {
    EXPECT_THAT(ErrorOf(refused), AllOf(StartsWith("lapse.conf line 1"), HasSubstr(": Lapse ")));
  }
  for (const char* accepted : {
           "user default on nopass sanitize-payload ~* &* alldbs +@all",
           "user default on >x ~* +@all\nrequirepass x",
           "tls-protocols 'TLSv1.2 TLSv1.3'\ntls-port 1",
           "shutdown-on-sigterm save",
           "stop-writes-on-bgsave-error no\nappendonly yes",
           "tls-ca-cert-dir certs\nrdma-rx-size 700\ncluster-node-timeout 15000",
       }) {
    EXPECT_THAT(WarningsOf(accepted), ElementsAre(StartsWith("Ignoring"))) << accepted;
  }
}

TEST_F(RedisConfTest, WarningsSayWhatARedisUserWouldNotExpect) {
  EXPECT_THAT(WarningsOf("hz 20"), IsEmpty());
  EXPECT_THAT(WarningsOf("TCP-BACKLOG 0\nhz 20\ndaemonize yes\ntcp-backlog 5"),
              ElementsAre(EndsWith(": daemonize, tcp-backlog. Lapse stays in the foreground")));
  EXPECT_THAT(WarningsOf("\r\n"), ElementsAre("lapse.conf is empty"));
  EXPECT_THAT(WarningsOf("bind *\nrequirepass x\ntls-port 1"),
              ElementsAre(HasSubstr("set port 0")));
  EXPECT_THAT(WarningsOf("maxmemory-samples 100"), ElementsAre(HasSubstr("using 64")));
  EXPECT_EQ(ValueOf(Read("maxmemory-samples 100")).eviction_samples, 64);

  Write("data/cache.rdb", "");
  Write("data/appendonlydir/appendonly.aof.manifest", "");
  EXPECT_THAT(WarningsOf("dir data\ndbfilename cache.rdb"),
              ElementsAre(StartsWith("Ignoring"),
                          HasSubstr(R"("data/cache.rdb" and "data/appendonlydir" is not loaded)")));
}

TEST_F(RedisConfTest, SaveRuleTurnsTheLogOnInAnyOrder) {
  for (const char* text : {"save 900 1\nappendonly no", "appendonly no\nsave 900 1", "save ''"}) {
    EXPECT_TRUE(ValueOf(Read(text)).append_only) << text;
    EXPECT_THAT(WarningsOf(text), IsEmpty()) << text;
  }
  for (const char* text : {"appendonly no", "save 900 1\nappendonly no\nsave ''"}) {
    EXPECT_THAT(WarningsOf(text), ElementsAre(StartsWith("Nothing is kept"))) << text;
    Options options = ValueOf(Read(text));
    EXPECT_FALSE(options.append_only) << text;
    EXPECT_THAT(ChangeOptions({{"save", "60 1"}}, options).ToString(), HasSubstr("the log is off"));
  }
}

TEST_F(RedisConfTest, FileThatNamesRedissSnapshotKeepsItsDataUnlessSaveIsEmpty) {
  EXPECT_TRUE(ValueOf(Read("dbfilename dump.rdb\nappendonly no")).append_only);
  EXPECT_EQ(ValueOf(Read("save 9 1\ndbfilename dump.rdb")).save_rules, "9 1");
  EXPECT_FALSE(ValueOf(Read("save ''\ndbfilename dump.rdb\nappendonly no")).append_only);
  EXPECT_FALSE(ValueOf(Read("dbfilename dump.rdb\nappendonly no", {"--save", ""})).append_only);
  EXPECT_FALSE(ValueOf(Read(Rewrite("appendonly no\n", {{"dbfilename", "a.rdb"}}))).append_only);
}

TEST_F(RedisConfTest, OptionThatChangesNothingIsCheckedShownAndSaved) {
  const std::string text = "hash-max-ziplist-entries 64\ndaemonize yes\n";
  EXPECT_EQ(Get(ValueOf(Read(text)), "hash-max-listpack-entries"), "64");
  EXPECT_EQ(Rewrite(text, {{"hash-max-listpack-entries", "1k"}, {"ActiveDefrag", "YES"}}),
            "hash-max-listpack-entries 1000\ndaemonize yes\n# Generated by CONFIG REWRITE\n"
            "activedefrag yes\n");
  EXPECT_THAT(ErrorOf("activedefrag maybe"), HasSubstr("'yes' or 'no'"));
  EXPECT_THAT(ErrorOf("tcp-backlog many"), HasSubstr("integer"));
}

TEST_F(RedisConfTest, FeatureThatLapseLacksIsNeverShownAsOn) {
  Options options = ValueOf(Read("daemonize yes\nuser default on >x ~* +@all\nrequirepass x"));
  const std::vector<std::string_view> names = {"daemonize", "user"};
  EXPECT_EQ(MatchOptions(options, names), (OptionPairs{{"daemonize", "no"}}));
  EXPECT_THAT(ChangeOptions({{"syslog-enabled", "yes"}}, options).ToString(), HasSubstr("lacks"));
  EXPECT_THAT(ChangeOptions({{"user", "a"}}, options).ToString(), HasSubstr("one user"));
}

TEST(OptionNamesTest, NoNameIsListedTwice) {
  std::set<std::string_view> names;
  const auto add = [&](std::string_view name, std::string_view alias) {
    EXPECT_TRUE(!name.empty() && names.insert(name).second) << name;
    EXPECT_TRUE(alias.empty() || names.insert(alias).second) << alias;
  };
  for (const Option& option : AllOptions()) add(option.name, option.alias);
  for (const ForeignOption& option : AllForeignOptions()) add(option.name, option.alias);
}

TEST_F(RedisConfTest, RewriteChangesOnlyTheLinesThatDiffer) {
  const std::string rest = "# hz 7\n\nMaxMemory 1GB\ntimeout 0\nappendonly no\nsave 9 1\ndir ./\n";
  EXPECT_EQ(Rewrite(rest + "hz 5", {}), rest + "hz 5");
  EXPECT_EQ(Rewrite("hz 4\n\tHZ 5 \n" + rest, {{"hz", "20"}}), "hz 4\n\thz 20 \n" + rest);
  EXPECT_EQ(Rewrite("\xEF\xBB\xBFhz 5\r\n# end", {{"hz", "10"}, {"maxmemory", "1kb"}}),
            "\xEF\xBB\xBFhz 10\r\n# end\r\n# Generated by CONFIG REWRITE\r\nmaxmemory 1024\r\n");
  EXPECT_EQ(Rewrite("", {}, {"--port", "7000"}), "# Generated by CONFIG REWRITE\nport 7000\n");
  EXPECT_EQ(Rewrite("save 9 1\n#\nsave 8 2\n", {{"save", "7 3 6 4"}}), "#\nsave 7 3 6 4\n");
  EXPECT_EQ(Rewrite("appendonly no\nsave 9 1", {{"save", ""}}), "appendonly yes\nsave \"\"");
  EXPECT_EQ(Rewrite("slaveof a 1", {}, {"--replicaof", "no", "one"}), "replicaof \"\"");
  EXPECT_EQ(Rewrite("logfile a", {}, {"--logfile", "é '\"\\\nport 1"}),
            R"(logfile "é '\"\\\x0aport 1")");
}

TEST_F(RedisConfTest, RewriteOverridesAnIncludeAndLeavesItAlone) {
  const std::string included = "hz 30\nsave 9 1\nmaxmemory 1mb\n";
  Write("more.conf", included);
  const std::string kept = "hz 5\ninclude more.conf\n# Generated by CONFIG REWRITE\n";
  const std::string first = Rewrite("hz 5\ninclude more.conf\n", {{"hz", "20"}, {"save", "8 2"}});
  EXPECT_EQ(first, kept + "save \"\"\nsave 8 2\nhz 20\n");
  EXPECT_EQ(Rewrite(first, {{"hz", "21"}, {"save", "7 3"}}), kept + "hz 21\nsave \"\"\nsave 7 3\n");
  EXPECT_EQ(Text("more.conf"), included);

  // In place, the new dir would move the include.
  EXPECT_THAT(Rewrite("dir .\ninclude more.conf\n", {}, {"--dir", "data"}),
              AllOf(StartsWith("dir .\n"), EndsWith("\ndir data\n")));
}

TEST_F(RedisConfTest, RewriteKeepsWhatWasEditedInSinceTheStart) {
  const Options options = ValueOf(Read("hz 5"));
  Write("lapse.conf", "next-years-option 1\nhz 6\nlogfile \"open\n");
  EXPECT_OK(RewriteConfigFile(options));
  EXPECT_EQ(Text(), "next-years-option 1\nhz 5\nlogfile \"open\n");
}

TEST_F(RedisConfTest, RewriteReplacesTheFileBehindALinkAndKeepsItsMode) {
  constexpr auto kMode = static_cast<fs::perms>(0640);
  Write("real/file", "");
  fs::permissions("real/file", kMode);
  fs::create_symlink("real/file", "lapse.conf");
  fs::create_hard_link("real/file", "old");
  EXPECT_EQ(Rewrite("hz 5\n", {{"hz", "20"}}), "hz 20\n");
  EXPECT_TRUE(fs::is_symlink("lapse.conf"));
  EXPECT_EQ(fs::status("real/file").permissions(), kMode);
  EXPECT_EQ(Text("old"), "hz 5\n") << "The file was written in place.";
  EXPECT_EQ(std::distance(fs::directory_iterator("real"), {}), 1);
}

TEST_F(RedisConfTest, RewriteThatCouldNotBeReadBackIsRefused) {
  const std::string full(1 << 20, '#');
  Options options = ValueOf(Read(full));
  options.hz = 20;
  EXPECT_THAT(RewriteConfigFile(options).ToString(), HasSubstr("longer than 1 MiB"));
  EXPECT_TRUE(Text() == full);

  fs::remove("lapse.conf");
  EXPECT_THAT(RewriteConfigFile(options).ToString(), HasSubstr("No such file"));
  ASSERT_EQ(mkfifo("lapse.conf", S_IRUSR | S_IWUSR), 0);
  EXPECT_THAT(RewriteConfigFile(options).ToString(), HasSubstr("not a regular file"));
}

}  // namespace
}  // namespace lapse
